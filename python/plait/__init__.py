"""Plait compiles array code into fused kernels. docs/jit.md is the manual."""

from math import e, inf, nan, pi
from typing import TYPE_CHECKING as _TYPE_CHECKING
from typing import Any as _Any

from plait import _core, _dtypes, _namespace
from plait._errors import AxisError, CompileError, LimitError, ScheduleError
from plait._jit import Jitted, jit
from plait._module import Module
from plait._module import Spec as spec

__version__ = "0.1.0"
newaxis = None

_counter = _core.get_function("runtime.counter")


def stats() -> dict[str, int]:
    """This process's counts of compiler runs, disk cache hits, launches and fallbacks."""
    return {name: _counter(name) for name in ("compiles", "cache_hits", "launches", "fallbacks")}


__all__ = [
    "AxisError",
    "CompileError",
    "Jitted",
    "LimitError",
    "Module",
    "ScheduleError",
    "e",
    "inf",
    "jit",
    "nan",
    "newaxis",
    "pi",
    "spec",
    "stats",
]

_derived = _namespace.install() | {name: name for name in _dtypes.NAMES}
globals().update(_derived)
__all__ += _derived

if _TYPE_CHECKING:

    def __getattr__(name: str) -> _Any:
        """The array functions and the dtypes, which come from tables."""
