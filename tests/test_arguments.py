"""The structures and the NumPy layouts that a call accepts."""

import collections
import dataclasses
import types

import numpy as np
import pytest

import plait
from agreement import agrees, assert_same, counting, sample

X, Y = sample((4, 6)), sample((4, 6), seed=1)
Pair = collections.namedtuple("Pair", "a b")


@dataclasses.dataclass(frozen=True)
class Frozen:
    a: object
    b: object


@dataclasses.dataclass(slots=True)
class Slotted:
    a: object
    b: object


@pytest.mark.parametrize("make", [Pair, Frozen, Slotted, types.SimpleNamespace])
def test_records(make):
    function, traces = counting(lambda p: make(a=p.a * p.b, b="done"))
    for a, b in [(X, 2.0), (Y, 3.0)]:
        result = function(make(a=a, b=b))
        assert type(result) is make and result.b == "done"
        assert_same(result.a, a * b)
    assert len(traces) == 1


def test_nested_containers():
    def original(tree):
        return [{"sum": tree["xs"][0] + tree["xs"][1][0], 7: None}, (tree[1, 2.5], 3)]

    function, traces = counting(original)
    for a, b in [(X, Y), (Y, Y)]:
        first, second = result = function({"xs": [a, (b,)], (1, 2.5): "text"})
        assert type(result) is list and first[7] is None and second == ("text", 3)
        assert_same(first["sum"], a + b)
    assert len(traces) == 1


def test_mappings_keep_their_type_and_order():
    ordered = collections.OrderedDict(a=X, b=Y)
    function = plait.jit(lambda d: d, target="interp")
    function(ordered)
    ordered.move_to_end("a")
    result = function(ordered)
    assert type(result) is collections.OrderedDict and list(result) == ["b", "a"]
    assert_same(list(result.values()), [Y, X])


def test_structures_are_told_apart():
    function = plait.jit(lambda *args, **kwargs: repr((args, kwargs)))
    trees = [(), [], {}, ((),), [(), ()], {1: None}, {2: None}, {1.0: None}, {"1": None}]
    trees += [None, "", "a", "a\0", "é" * 2000, int, 1, slice(1), slice(2), ...]
    for tree in trees * 2:
        assert function(tree) == repr(((tree,), {}))
        assert function(key=tree) == repr(((), {"key": tree}))


def test_equal_strings_and_slices_share_a_trace():
    function, traces = counting(lambda x, name, rows: getattr(np, name)(x[rows]))
    for _ in range(2):
        assert_same(function(X, "".join(["ta", "nh"]), slice(1, 3)), np.tanh(X[1:3]))
    assert len(traces) == 1


def test_keywords_in_any_order():
    function = plait.jit(lambda a, b: a - b, target="interp")
    assert_same([function(X, b=Y), function(a=X, b=Y), function(b=Y, a=X)], [X - Y] * 3)


def test_many_arguments_and_results():
    agrees(
        lambda xs: [x * i for i, x in enumerate(xs)], [sample((2, 2), seed=i) for i in range(80)]
    )


def unaligned(x):
    array = np.zeros(x.nbytes + 1, np.uint8)[1:].view(x.dtype).reshape(x.shape)
    array[...] = x
    return array


def field(x):
    records = np.zeros(x.shape, [("flag", "u1"), ("value", x.dtype)])
    records["value"] = x
    return records["value"]


WRITABLE_LAYOUTS = {
    "transposed": lambda x: x.T.copy().T,
    "reversed": lambda x: x[::-1, ::-1].copy()[::-1, ::-1],
    "strided": lambda x: np.repeat(x, 3, 1)[:, ::3],
    "unaligned": unaligned,
    "byte-swapped": lambda x: x.astype(x.dtype.newbyteorder()),
    "field": field,
    "subclass": lambda x: x.copy().view(np.recarray),
}
LAYOUTS = WRITABLE_LAYOUTS | {
    "broadcast": lambda x: np.broadcast_to(x[0], x.shape),
    "windows": lambda x: np.lib.stride_tricks.sliding_window_view(x[0], 3),
    "empty": lambda x: x[:0],
    "0-d": lambda x: x[0, 0, ...],
}
affine = plait.jit(lambda x: x * 2 + 1)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_input_layouts(layout):
    for x in (LAYOUTS[layout](X), LAYOUTS[layout](Y)):
        assert_same(affine(x), x * 2 + 1)


@pytest.mark.parametrize("layout", WRITABLE_LAYOUTS)
def test_output_layouts(layout):
    out = LAYOUTS[layout](Y)
    assert affine(X, out=out) is out
    assert_same(np.array(out, np.float32), X * 2 + 1)


def test_memory_maps(tmp_path):
    np.save(tmp_path / "x.npy", X)
    assert_same(affine(np.load(tmp_path / "x.npy", mmap_mode="r")), X * 2 + 1)


def test_a_result_can_be_made_row_major():
    assert plait.jit(lambda x: plait.ascontiguousarray(x + 1))(X.T).flags.c_contiguous
