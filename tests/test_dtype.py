"""plait.dtype, against ml_dtypes, torch and tvm-ffi; and dtype-likes wherever a dtype is taken."""

import pickle

import ml_dtypes
import numpy as np
import pytest

import plait
from plait.script import tir as T

NARROW = [
    *("float8_e3m4", "float8_e4m3", "float8_e4m3b11fnuz", "float8_e4m3fn", "float8_e4m3fnuz"),
    *("float8_e5m2", "float8_e5m2fnuz", "float8_e8m0fnu"),
    *("float6_e2m3fn", "float6_e3m2fn", "float4_e2m1fn"),
]


class Described:
    """A dtype by protocol alone: mutable, and not even hashable."""

    __hash__ = None

    def __init__(self, code):
        self.code = code

    def __dlpack_data_type__(self):
        return self.code


def test_names_mean_what_they_do_in_tvm_ffi():
    tvm_ffi = pytest.importorskip("tvm_ffi")
    scalars = [*NARROW, "int4", "uint1", "int64", "float16", "bfloat16", "float"]
    names = [*scalars, *(f"{name}x4" for name in scalars), "bool", "handle", "int32xvscalex4"]
    for name in names:
        ours, theirs = plait.dtype(name), tvm_ffi.dtype(name)
        assert (ours.type_code, ours.bits) == (theirs.type_code, theirs.bits)
        assert ours.lanes == theirs.lanes % 65536
        assert "vscale" in name or ours.itemsize == theirs.itemsize
        assert plait.dtype(theirs) == ours


def test_a_dtype_is_its_name():
    vector = plait.dtype("f32").with_lanes(4)
    assert isinstance(vector, str) and vector == "float32x4" and {"float32x4": 1}[vector]
    assert (vector.type_code, vector.bits, vector.lanes, vector.itemsize) == (2, 32, 4, 16)
    assert repr(vector) == "dtype('float32x4')" and f"{vector}" == "float32x4"
    assert type(pickle.loads(pickle.dumps(vector))) is plait.dtype
    assert vector.is_float and not (vector.is_integer or vector.is_bool or vector.is_handle)
    assert plait.dtype("fp4_e2m1fn_x2") == "float4_e2m1fnx2"
    assert plait.dtype("i8") == "int8" and plait.dtype("complex64").bits == 64


def test_every_code_has_a_name_that_gives_it_back():
    for kind in range(256):
        for bits, lanes in ((1, 1), (4, 2), (6, 1), (8, 1), (64, 32767), (255, 32768), (8, 65535)):
            code = kind, bits, lanes
            named = plait.dtype(str(plait.dtype.from_dlpack_data_type(code)))
            assert named.__dlpack_data_type__() == code


def test_the_dtypes_of_numpy_and_ml_dtypes():
    for name in (*NARROW, "bfloat16", "int2", "int4", "uint4"):
        scalar = getattr(ml_dtypes, name)
        limits = ml_dtypes.iinfo(scalar) if "int" in name else ml_dtypes.finfo(scalar)
        assert plait.dtype(scalar) == plait.dtype(np.dtype(scalar)) == name
        assert plait.dtype(scalar).bits == limits.bits
    assert plait.dtype(np.bool_) == "bool" and plait.dtype(np.dtype(">c16")) == "complex128"
    for alien in (np.dtype("U3"), np.dtype(object), np.longdouble, np.dtype("V"), None):
        with pytest.raises(TypeError, match=r"not supported|not a dtype"):
            plait.dtype(alien)


def test_the_dtypes_of_torch():
    torch = pytest.importorskip("torch")
    for name in ("bool", "half", "bfloat16", "cfloat", "float8_e8m0fnu", "float4_e2m1fn_x2"):
        tensor = torch.empty(2, dtype=getattr(torch, name))
        assert plait.dtype(tensor.dtype) == plait.from_dlpack(tensor).dtype
        assert plait.dtype(tensor.dtype).itemsize == tensor.element_size()


@pytest.mark.parametrize("code", [(2, 32), (2, 32, 1, 1), "f32", None, (2, 32.0, 1), ("2", 32, 1)])
def test_a_malformed_tuple(code):
    for take in (plait.dtype.from_dlpack_data_type, lambda code: plait.Tensor(1, Described(code))):
        with pytest.raises(TypeError):
            take(code)


@pytest.mark.parametrize("code", [(256, 8, 1), (-1, 8, 1), (2, 288, 1), (2, 0, 1), (2, 8, 65537)])
def test_a_tuple_out_of_range(code):
    for take in (plait.dtype.from_dlpack_data_type, lambda code: plait.spec(1, Described(code))):
        with pytest.raises(ValueError, match="out of range"):
            take(code)


@pytest.mark.parametrize("text", ["real", "float32x", "int8x0", "int8x40000", "int999", "int8\n"])
def test_a_bad_name(text):
    with pytest.raises(ValueError, match=r"not a dtype|out of range"):
        plait.dtype(text)


@pytest.mark.parametrize(
    "half", [Described((2, 16, 1)), plait.float16, plait.DataType.Half, np.dtype("f2"), np.half]
)
def test_a_dtype_like_is_taken_everywhere(half):
    def function(x, given):
        made = plait.zeros(3, half), np.add(x, x, dtype=half), np.sum(x, dtype=half)
        return x.astype(half), x.astype(given), *made

    x = np.arange(3, dtype="float32")
    assert {each.dtype for each in plait.jit(function, target="interp")(x, half)} == {
        np.dtype("f2")
    }
    assert plait.spec(3, half).dtype == plait.Tensor(3, half).dtype == "float16"
    assert plait.result_type(half, "int8") == "float16" and plait.finfo(half).bits == 16

    @T.prim_func
    def copy(A: T.Buffer((3,), "float32"), B: T.Buffer[(3,), half]):
        for i in range(3):
            B[i] = T.cast(A[i], half)

    got = np.zeros(3, "float16")
    plait.build(copy, "interp")(x, got)
    assert got.tolist() == [0, 1, 2]

    with plait.FusionDefinition() as fd:
        fd.define_scalar(half)
        fd.add_output(fd.ops.cast(fd.define_tensor([-1], dtype=half), half))
    assert fd.execute([1.0, got])[0].dtype == "float16"


def test_plaits_dtypes_still_suit_numpy():
    def function(x, dtype):
        assert x.dtype == plait.float32 == np.dtype("float32") and x.dtype.kind == "f"
        return (x + np.ones(3, plait.float32) + np.finfo(x.dtype).eps).astype(dtype)

    x = np.zeros(3, plait.float32)
    compiled = plait.jit(function, target="interp")
    assert compiled(x, plait.int8).dtype == "int8" and type(plait.int8) is plait.dtype
    same = plait.jit(lambda x, dtype: x.astype(dtype), target="interp")
    assert [same(x, plait.dtype(name)).dtype for name in ("i8", "u8") * 3] == ["int8", "uint8"] * 3
