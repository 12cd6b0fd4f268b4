"""The C extension. Its sources in src/python describe guards, steps, templates and keys."""

from collections.abc import Mapping
from typing import Any, final

import numpy as np

@final
class Object:
    """A graph, module or binding."""

@final
class Value:
    """An array or size in a graph, which it keeps alive."""

@final
class Function:
    def __call__(self, *args: Any) -> Any:
        """Takes None, numbers, strings, arrays, objects and values."""

@final
class Plan:
    def __new__(
        cls,
        binding: Object | None,
        guards: tuple[tuple[Any, Any, Any], ...],
        steps: tuple[tuple[Any, Any, Any], ...],
        captured: tuple[Any, ...],
        # An array is (register,), a float (register, None), an int (register, lowest, highest).
        # A bare register is an array that is written.
        inputs: tuple[tuple[Any, ...] | int, ...],
        # The register of a given output, or the dtype to store a new one as.
        outputs: tuple[int | np.dtype[Any], ...],
        result: Any,
        # New outputs come from this type's exchange table, if it has one, or else from NumPy.
        result_type: type,
        /,
    ) -> Plan: ...
    @property
    def guards(self) -> tuple[tuple[Any, Any, Any], ...]: ...

class Dispatcher:
    def __init__(self, table: Mapping[bytes, list[Any]], /) -> None: ...
    def __call__(self, *args: Any, **kwargs: Any) -> Any: ...

def get_function(name: str, releases_gil: bool = False, /) -> Function: ...
def register(name: str, /) -> None: ...
def describe(array: Any, /) -> tuple[tuple[int, int, int], tuple[int, ...]]: ...
def bind(module: Object, samples: tuple[Any, ...], /) -> Object: ...
def pinned_key(key: bytes, pins: tuple[int, ...], arguments: list[Any], /) -> bytes: ...
def guards_hold(guards: tuple[tuple[Any, Any, Any], ...], /) -> bool: ...
