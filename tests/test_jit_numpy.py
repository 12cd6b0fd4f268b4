"""Plain NumPy, in its less common spellings, means under jit what it means outside."""

import random

import numpy as np
import pytest
from numpy import asarray

import plait
from agreement import agrees, assert_same, counting, sample

X = sample((4, 6))
MASK = sample((4, 6), "bool", seed=1) | np.eye(4, 6, dtype=bool) | np.eye(4, 6, 1, bool)
RNG = np.random.default_rng(0)


@pytest.mark.parametrize("dtype", ["float32", "int8", "uint16"])
def test_reductions_take_initial_and_where(dtype):
    def reduce(x, mask, start):
        return [
            *(f(x, 1, where=mask) for f in (np.sum, np.prod, np.mean, np.any, np.all, np.std)),
            *(f(x, axis=1, initial=start) for f in (np.sum, np.prod, np.max, np.min)),
            *(f(x, initial=2, where=mask[0], keepdims=True) for f in (np.max, np.min)),
            x[:0].max(0, initial=start),
            x.var(1, ddof=1, where=mask),
            np.var(x, axis=1, mean=x.mean(1, keepdims=True)),
            np.maximum.reduce(x, initial=3),
        ]

    agrees(reduce, sample((4, 6), dtype), MASK, 3)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: (np.sum(x, 1, None, None, True), x.max(1, None, True), x.std(0, None, None, 1)),
        lambda x: (np.mean(a=x, axis=0), np.clip(a=x, a_min=0, a_max=1)),
        lambda x: (np.less(x, 1, dtype=bool), np.add(x, 1, dtype="f8", order="C")),
        lambda x: np.divide(1, x, out=np.zeros_like(x, subok=False), where=x > 0),
        lambda x: np.multiply(x, 2, out=np.ones_like(x, "int32"), casting="unsafe"),
        lambda x: (x.astype("f8", casting="safe"), x.reshape(3, 8, order="F"), round(x.max(), 1)),
        lambda x: (np.asarray(x) * 2, asarray(x, "f8"), np.asanyarray(X), np.asarray([1, 2])),
        lambda x: (np.array([x[0], X[1]]), np.array(x[0], ndmin=3), np.ascontiguousarray(x.sum())),
        lambda x: x * np.random.default_rng(7).random(6),
    ],
)
def test_spellings(function):
    agrees(function, X)


def test_order_sets_the_layout_of_a_result():
    copies = plait.jit(lambda x: (x.T.copy(order="C"), np.array(x, order="F")), target="interp")(X)
    assert copies[0].flags.c_contiguous and copies[1].flags.f_contiguous


def test_array_copies_and_asarray_does_not():
    def update(x):
        y = x + 1
        same, copy = np.asarray(y), np.array(y)
        same += 1
        copy += 5
        return y, copy

    agrees(update, X)


@pytest.mark.parametrize("fill", [100, 1000, -1000])
def test_where_treats_a_wide_int_as_numpy_does(fill):
    def choose(x, value):
        return np.where(x > 0, x, value)

    x = sample((4, 6), "int8")
    try:
        choose(x, fill)
    except OverflowError:
        with pytest.raises(OverflowError):
            plait.jit(choose)(x, fill)
    else:
        agrees(choose, x, fill)


@pytest.mark.parametrize(
    "draw",
    [
        lambda: np.random.normal(size=6),
        lambda: np.random.default_rng().random(),
        lambda: RNG.random(6),
        lambda: random.gauss(0, 1),
        random.random,
    ],
)
def test_a_random_draw_is_not_frozen_in_silence(draw):
    with pytest.raises(NotImplementedError, match="pass them as an argument"):
        plait.jit(lambda x: x + draw())(X)


def test_the_array_apis_dtype_functions():
    def function(x):
        xp = x.__array_namespace__()
        assert xp.isdtype(x.dtype, ("integral", "real floating"))
        assert not xp.isdtype(x.dtype, xp.float64) and not xp.can_cast(x, xp.int64)
        wide = xp.result_type(x, xp.int32, 1)
        one = xp.ones(6, dtype=wide, device=x.device)
        return x * xp.finfo(x.dtype).eps + one * xp.iinfo(xp.int8).max

    agrees(function, X)


def test_equal_ranges_share_a_trace():
    function, traces = counting(lambda x, axes: x.sum(tuple(axes)))
    for count in (1, 2, 1, 2):
        assert_same(function(X, range(count)), X.sum(tuple(range(count))))
    assert len(traces) == 2


def test_a_large_result_can_be_frozen_and_thawed():
    result = plait.jit(lambda: plait.zeros(1000), target="interp")()
    result.setflags(write=False)
    result.setflags(write=True)
    assert_same(np.add(result, 1, out=result), np.ones(1000))
