"""Plait's functions called by tvm_ffi, and tvm_ffi's called by Plait."""

import ctypes
import weakref

import numpy as np
import pytest

import plait
from plait.container import Array, Map, Shape
from test_functions import PLAIN, echo, having

tvm_ffi = pytest.importorskip("tvm_ffi")
pytest.importorskip("tvm_ffi.testing")  # it registers the functions below


def theirs(name):
    """One of tvm-ffi's C++ functions, as Plait calls it."""
    function = echo(tvm_ffi.get_global_func(name))
    assert type(function) is plait.Function
    return function


def ours(function):
    """One of Plait's functions, as tvm_ffi calls it."""
    converted = tvm_ffi.get_global_func("testing.echo")(function)
    assert isinstance(converted, tvm_ffi.Function)
    return converted


@pytest.mark.parametrize("value", PLAIN, ids=lambda value: repr(value)[:20])
def test_plain_values_cross_both_ways(value):
    assert repr(theirs("testing.echo")(value)) == repr(value)
    assert ours(echo)(value) == ours(plait.Function(lambda x: x))(value) == value


@pytest.mark.parametrize(
    "value",
    [
        np.int32(3),
        np.float32(0.5),
        np.dtype("uint8"),
        bytearray(b"bytes"),
        having(tvm_ffi_opaque_ptr=64),
        having(cuda_stream=(0, 64), tvm_ffi_opaque_ptr=8),
        having(dlpack_data_type=(4, 16, 2), dlpack_device=(1, 0)),
        having(tvm_ffi_opaque_ptr=8, dlpack_data_type=(2, 32, 1)),
        having(tvm_ffi_int=1, tvm_ffi_float=2.0),
        having(tvm_ffi_float=2.0, tvm_ffi_value=3),
        having(tvm_ffi_value="text"),
    ],
)
def test_both_choose_the_same_protocol(value):
    ours, peers = echo(value), tvm_ffi.get_global_func("testing.echo")(value)
    assert type(ours).__name__ == type(peers).__name__
    assert getattr(ours, "value", ours) == getattr(peers, "value", peers)


def test_their_code_reads_our_containers():
    assert theirs("ffi.ArraySize")([1, 2, 3]) == 3
    assert theirs("ffi.ArrayGetItem")([0, "a long enough string"], 1) == "a long enough string"
    assert theirs("ffi.MapGetItem")({"a long enough key": 1, "k": [2]}, "a long enough key") == 1
    made = ours(plait.Function(lambda: {"shape": Shape([2, 3]), "items": [1.5, b"x"]}))()
    assert isinstance(made, tvm_ffi.Map) and isinstance(made["items"], tvm_ffi.Array)
    assert isinstance(made["shape"], tvm_ffi.Shape) and made["shape"] == (2, 3)
    assert list(made["items"]) == [1.5, b"x"]


def test_we_read_their_containers():
    value = {f"key number {i}": [i, {"inner": None}] for i in range(40)}
    result = echo(tvm_ffi.convert(value))
    assert type(result) is Map and result == value and list(result) == list(value)
    assert type(echo(tvm_ffi.Array([]))) is Array and echo(tvm_ffi.Map({})) == {}
    assert type(echo(tvm_ffi.Shape([2, 3]))) is Shape


def test_their_dtypes_devices_and_convertibles():
    class Convertible(tvm_ffi.ObjectConvertible):
        def asobject(self):
            return tvm_ffi.Array([5])

    assert type(echo(tvm_ffi.dtype("bfloat16"))) is plait.dtype
    assert echo(tvm_ffi.device("cpu", 2)) == plait.cpu(2)
    assert echo(Convertible()) == [5]
    dtype, device = ours(plait.Function(lambda: (plait.dtype("int8x4"), plait.cpu(1))))()
    assert (type(dtype), dtype, device) == (tvm_ffi.dtype, "int8x4", tvm_ffi.device("cpu", 1))
    assert ours(echo)(ctypes.c_void_p(24)).value == 24


def test_tensors_cross_both_ways_without_a_copy():
    x = np.arange(6, dtype=np.float32)
    for tensor, cls in [
        (theirs("testing.echo")(x), plait.Tensor),
        (echo(tvm_ffi.from_dlpack(x)), plait.Tensor),
        (ours(plait.Function(lambda: x))(), tvm_ffi.Tensor),
    ]:
        assert type(tensor) is cls and np.from_dlpack(tensor).ctypes.data == x.ctypes.data


def test_objects_keep_their_identity():
    graph, anything = plait.get_global_func("graph.new")(), object()
    assert echo(tvm_ffi.Array([graph])[0]) == graph
    assert theirs("testing.echo")(anything) is anything
    assert echo(tvm_ffi.Array([anything]))[0] is anything
    assert ours(plait.Function(lambda: anything))() is anything
    mutable = tvm_ffi.List([1])
    echo([mutable])[0].append(2)
    assert list(mutable) == [1, 2]


def test_each_registry_holds_the_others_functions():
    plait.register_global_func("test.size", tvm_ffi.get_global_func("ffi.ArraySize"))
    assert plait.get_global_func("test.size")([0, 0]) == 2
    tvm_ffi.register_global_func("test.plait", plait.get_global_func("runtime.counter"))
    assert tvm_ffi.get_global_func("test.plait")("fallbacks") == plait.stats()["fallbacks"]
    assert theirs("testing.apply")(lambda a, b: a - b, 5, 3) == 2


def test_a_function_lives_as_long_as_either_side_holds_it():
    def one():
        return 1

    held, alive = ours(plait.Function(one)), weakref.ref(one)
    del one
    assert held() == 1
    del held
    assert alive() is None


KINDS = [ValueError, TypeError, KeyError, IndexError, AttributeError, AssertionError, MemoryError]


@pytest.mark.parametrize("kind", [*KINDS, RuntimeError])
def test_errors_cross_both_ways(kind):
    def fail():
        raise kind("the message")

    for call in (
        lambda: theirs("testing.test_raise_error")(kind.__name__, "the message"),
        ours(plait.Function(fail)),
        echo(tvm_ffi.convert(fail)),
    ):
        with pytest.raises(kind) as caught:
            call()
        assert "the message" in caught.value.args[0] and type(caught.value) is kind


def test_errors_carry_their_backtrace_and_an_unknown_kind():
    def deep_inside():
        raise error

    error = ValueError("deep")
    with pytest.raises(ValueError) as caught:
        echo(tvm_ffi.convert(deep_inside))()
    assert "deep_inside" in caught.value.__notes__[0]
    with pytest.raises(ValueError) as caught:
        theirs("testing.apply")(deep_inside)
    assert caught.value is error
    with pytest.raises(RuntimeError, match="OddError: so odd"):
        theirs("testing.test_raise_error")("OddError", "so odd")
    with pytest.raises(TypeError, match="takes 1 argument"):
        ours(echo)()
    as_value = echo(tvm_ffi.convert(IndexError("a value")))
    assert type(as_value) is IndexError and as_value.args == ("a value",)


def test_their_error_comes_out_of_our_timer():
    plait.register_global_func("test.theirs", tvm_ffi.get_global_func("ffi.ArraySize"))
    module = plait.jit(lambda x: -x).build(plait.spec((4,), "float64"))
    with pytest.raises(TypeError, match="ArraySize"):
        module.time_evaluator(module.entry_name, plait.cpu(), f_preproc="test.theirs")(
            np.ones(4), np.ones(4)
        )
