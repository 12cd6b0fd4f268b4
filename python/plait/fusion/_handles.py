"""Tensors, Scalars and Vectors: the names by which a definition refers to its values."""

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, ClassVar, NoReturn

if TYPE_CHECKING:
    from plait.fusion._recording import Recording


class Handle:
    __slots__ = ("_index", "_length", "_recording")
    _letter: ClassVar[str]

    def __init__(self, recording: "Recording", index: int, length: int = 0) -> None:
        self._recording, self._index, self._length = recording, index, length

    @property
    def index(self) -> int:
        """This value's position in its definition, as `fd.inputs()` and `fd.outputs()` give it.

        Tensors, Scalars and Vectors are numbered together from 0, in the order of their creation.
        A shape that is written as a list takes one number for each int, and one for the list.
        """
        return self._index

    @property
    def name(self) -> str:
        """Its name in `repr(fd)` and in a schedule, such as "T3"."""
        return f"{self._letter}{self._index}"

    def _apply(self, op: str, *args: Any) -> Any:
        return self._recording.apply(op, args, {})


class _Arithmetic(Handle):
    __slots__ = ()
    __array_ufunc__ = None  # a NumPy scalar on the left defers to the reflected operator
    __hash__ = object.__hash__

    def __bool__(self) -> NoReturn:
        raise TypeError(f"{self.name} has no value yet to branch on; choose with fd.ops.where")

    # Once the definition is complete, these two tell handles apart.
    def __eq__(self, other: object) -> Any:
        return self._apply("eq", self, other) if self._recording.is_open else self is other

    def __ne__(self, other: object) -> Any:
        return self._apply("ne", self, other) if self._recording.is_open else self is not other


class Tensor(_Arithmetic):
    """A tensor of a FusionDefinition."""

    __slots__ = ()
    _letter = "T"

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return self._length

    def shape(self) -> "Vector":
        """The extents, as a new Vector."""
        return self._apply("shape", self)  # type: ignore[no-any-return]

    def size(self, dim: int) -> "Scalar":
        """The extent of one axis, as a new Scalar."""
        return self._apply("size", self, dim)  # type: ignore[no-any-return]

    def __repr__(self) -> str:
        return f"Tensor(index={self.index}, ndim={self.ndim})"


class Scalar(_Arithmetic):
    """A number of a FusionDefinition."""

    __slots__ = ()
    _letter = "S"

    def __repr__(self) -> str:
        return f"Scalar(index={self.index})"


class Vector(Handle):
    """A list of Int Scalars, such as a shape."""

    __slots__ = ()
    _letter = "V"

    @property
    def size(self) -> int:
        """The number of items."""
        return self._length

    def __len__(self) -> int:
        return self._length

    def __getitem__(self, index: int) -> Scalar:
        return self._apply("at", self, index)  # type: ignore[no-any-return]

    def __iter__(self) -> Iterator[Scalar]:
        return map(self.__getitem__, range(self.size))

    def __repr__(self) -> str:
        return f"Vector(index={self.index}, size={self.size})"


_REFLECTING = {
    "add": "add", "sub": "sub", "mul": "mul", "truediv": "div", "mod": "mod", "pow": "pow",
    "and": "bitwise_and", "or": "bitwise_or", "xor": "bitwise_xor",
    "lshift": "bitwise_left_shift", "rshift": "bitwise_right_shift",
}  # fmt: skip
_OTHERS = {name: name for name in ("lt", "le", "gt", "ge", "neg", "abs")} | {
    "invert": "bitwise_not"
}


def _operator(op: str, order: int) -> Callable[..., Any]:
    return lambda *operands: operands[0]._apply(op, *operands[::order])


for _name, _op in (_REFLECTING | _OTHERS).items():
    setattr(_Arithmetic, f"__{_name}__", _operator(_op, 1))
for _name, _op in _REFLECTING.items():
    setattr(_Arithmetic, f"__r{_name}__", _operator(_op, -1))
