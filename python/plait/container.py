"""The immutable containers that packed functions return. docs/functions.md is the manual."""

import operator
from collections.abc import Iterable, Iterator, Mapping
from typing import Any


class Array(tuple[Any, ...]):
    """What a tuple or a list becomes. It equals either, if the items are equal."""

    __slots__ = ()
    __hash__ = tuple.__hash__

    def __eq__(self, other: object) -> bool:
        return tuple.__eq__(self, tuple(other) if isinstance(other, list) else other)

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __repr__(self) -> str:
        return f"Array({list(self)})"


class Shape(tuple[int, ...]):
    """Extents, which reach C as one block of int64."""

    __slots__ = ()

    def __new__(cls, extents: Iterable[int] = ()) -> "Shape":
        return super().__new__(cls, map(operator.index, extents))

    def __repr__(self) -> str:
        return f"Shape({list(self)})"


class Map(Mapping[Any, Any]):
    """What a dict becomes."""

    __slots__ = ("_items",)

    def __init__(self, items: Mapping[Any, Any] | Iterable[tuple[Any, Any]] = ()) -> None:
        self._items = dict(items)

    def __getitem__(self, key: Any) -> Any:
        return self._items[key]

    def __iter__(self) -> Iterator[Any]:
        return iter(self._items)

    def __len__(self) -> int:
        return len(self._items)

    def __repr__(self) -> str:
        return f"Map({self._items})"
