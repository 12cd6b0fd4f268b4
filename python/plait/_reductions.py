"""Reductions, and the softmaxes and norms, which the core composes from them."""

from typing import Any

import numpy as np

from plait import _dtypes
from plait._array import Traced, as_array, convert, emit, is_constant, operand
from plait._elementwise import add, astype, multiply
from plait._registry import operation
from plait._scalar import pin
from plait._views import normalize_axes


def _axes(x: Traced, axis: Any) -> list[int]:
    # NumPy lets a 0-d array be reduced as if it had one axis.
    is_scalar_axis = x.ndim == 0 and isinstance(axis, int) and axis in (0, -1)
    return [] if is_scalar_axis else normalize_axes(axis, x.ndim)


def _reduce(op: str, x: Traced, dtype: str, axis: Any, keepdims: Any, *settings: Any) -> Traced:
    return emit(op, dtype, convert(x, dtype), *settings, bool(keepdims), *_axes(x, axis))


def _cast(x: Any, dtype: Any, for_integers: str) -> tuple[Traced, str]:
    """The array, and the dtype to reduce it in: `dtype`, or else NumPy's default."""
    x = as_array(x) if dtype is None else astype(x, dtype)
    if dtype is not None or x.dtype_name in _dtypes.FLOATS:
        return x, x.dtype_name
    return x, "uint64" if for_integers == "int64" and x.dtype_name[0] == "u" else for_integers


def _accumulate(op: str, on_bool: str, x: Any, axis: Any, dtype: Any, keepdims: bool) -> Traced:
    x, dtype = _cast(x, dtype, "int64")
    return _reduce(on_bool if dtype == "bool" else op, x, dtype, axis, keepdims)


@operation(is_method=True)
def sum_(x: Any, /, axis: Any = None, dtype: Any = None, *, keepdims: bool = False) -> Traced:
    """The sum. Integers and bools are summed in 64 bits."""
    return _accumulate("sum", "any", x, axis, dtype, keepdims)


@operation(is_method=True)
def prod(x: Any, /, axis: Any = None, dtype: Any = None, *, keepdims: bool = False) -> Traced:
    """The product. Integers and bools are multiplied in 64 bits."""
    return _accumulate("prod", "all", x, axis, dtype, keepdims)


@operation(is_method=True)
def mean(x: Any, /, axis: Any = None, dtype: Any = None, *, keepdims: bool = False) -> Traced:
    """The mean; float64 for integers."""
    return _reduce("mean", *_cast(x, dtype, "float64"), axis, keepdims)


def _declare_plain(op: str, doc: str, *aliases: str) -> None:
    def function(x: Any, /, axis: Any = None, *, keepdims: bool = False) -> Traced:
        x = as_array(x)
        reduced = _reduce(op, x, "bool" if op in ("any", "all") else x.dtype_name, axis, keepdims)
        return Traced(reduced.node, "int64") if op.startswith("arg") else reduced

    function.__name__, function.__doc__ = op, doc
    operation(*aliases, is_method=True)(function)


_declare_plain("max", "The greatest element, or NaN if there is one.", "amax")
_declare_plain("min", "The least element, or NaN if there is one.", "amin")
_declare_plain("argmax", "The position of the first greatest element, or of the first NaN.")
_declare_plain("argmin", "The position of the first least element, or of the first NaN.")
_declare_plain("any", "Whether any element is nonzero.")
_declare_plain("all", "Whether every element is nonzero.")


def _declare_spread(op: str, doc: str) -> None:
    def function(
        x: Any,
        /,
        axis: Any = None,
        dtype: Any = None,
        *,
        ddof: float = 0,
        correction: float | None = None,
        keepdims: bool = False,
    ) -> Traced:
        lost = float(pin(ddof if correction is None else correction))
        return _reduce(op, *_cast(x, dtype, "float64"), axis, keepdims, lost)

    function.__name__, function.__doc__ = op, doc
    operation(is_method=True)(function)


_declare_spread("var", "The variance, over the count less `ddof` or `correction`.")
_declare_spread("std", "The square root of the variance.")

# What ufunc.reduce stands for.
REDUCTIONS = {
    np.add: "sum",
    np.multiply: "prod",
    np.maximum: "max",
    np.minimum: "min",
    np.logical_or: "any",
    np.logical_and: "all",
}


def _along(op: str, x: Any, axis: Any, *settings: Any) -> Traced:
    """One of the core's compositions, in the float dtype that `exp` would give."""
    x = as_array(x)
    dtype = _dtypes.resolve(np.exp, x.dtype_name)[-1]
    return emit(op, dtype, convert(x, dtype), *settings, *_axes(x, axis))


@operation()
def softmax(x: Any, /, axis: Any = -1) -> Traced:
    """exp(x) / sum(exp(x)), computed without overflow."""
    return _along("softmax", x, axis)


@operation()
def log_softmax(x: Any, /, axis: Any = -1) -> Traced:
    """x - logsumexp(x)."""
    return _along("log_softmax", x, axis)


@operation()
def logsumexp(x: Any, /, axis: Any = -1, *, keepdims: bool = False) -> Traced:
    """log(sum(exp(x))), computed without overflow."""
    return _along("logsumexp", x, axis, bool(keepdims))


def _norm(op: str, x: Any, weight: Any, bias: Any, eps: Any, axis: Any) -> Traced:
    y = _along(op, x, axis, float(eps) if is_constant(eps) else convert(operand(eps), "float64"))
    y = y if weight is None else multiply(y, weight)
    return y if bias is None else add(y, bias)


@operation()
def layer_norm(
    x: Any, /, weight: Any = None, bias: Any = None, eps: Any = 1e-5, axis: Any = -1
) -> Traced:
    """(x - mean) / sqrt(var + eps) * weight + bias."""
    return _norm("layer_norm", x, weight, bias, eps, axis)


@operation()
def rms_norm(
    x: Any, /, weight: Any = None, eps: Any = 1e-6, axis: Any = -1, *, bias: Any = None
) -> Traced:
    """x / sqrt(mean(x * x) + eps) * weight + bias."""
    return _norm("rms_norm", x, weight, bias, eps, axis)
