"""Index maps: Python functions on indices, traced into the text that the core parses."""

import ast
import inspect
import operator
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

from plait.script._values import Expr

_OPERATORS = (ast.Add, ast.Sub, ast.Mult, ast.FloorDiv, ast.Mod, ast.USub)
_ARITHMETIC = (ast.Lambda, ast.arguments, ast.arg, ast.Tuple, ast.List, ast.BinOp, ast.UnaryOp)
_PLAIN_NODES = (*_OPERATORS, *_ARITHMETIC, ast.Name, ast.Load, ast.Constant)


def _text_of(index: Any) -> str:
    if isinstance(index, Index):
        return index.text
    if isinstance(index, Expr) and index.op in ("min", "max"):
        return f"{index.op}({', '.join(map(_text_of, index.args))})"
    if isinstance(index, Expr) and index.op in ("+", "-", "*", "//", "%"):
        return f"({f' {index.op} '.join(map(_text_of, index.args))})"
    try:
        return f"({operator.index(index)})"
    except TypeError:
        raise TypeError(
            f"an index map computes with its indices and with integers, not with {index!r}"
        ) from None


def _binary(symbol: str) -> tuple[Callable[..., "Index"], Callable[..., "Index"]]:
    def apply(left: Any, right: Any) -> "Index":
        return Index(f"({_text_of(left)} {symbol} {_text_of(right)})")

    return apply, lambda right, left: apply(left, right)


class Index:
    """What a function is given in place of an index, to find the formula that it computes."""

    def __init__(self, text: str) -> None:
        self.text = text

    __add__, __radd__ = _binary("+")
    __sub__, __rsub__ = _binary("-")
    __mul__, __rmul__ = _binary("*")
    __floordiv__, __rfloordiv__ = _binary("//")
    __mod__, __rmod__ = _binary("%")

    def __neg__(self) -> "Index":
        return Index(f"(0 - {self.text})")

    def _refuse(self, *others: object) -> NoReturn:
        raise TypeError(
            "an index map may use only + - * // %, T.min and T.max on its indices, and cannot "
            "branch on them"
        )

    __bool__ = __index__ = __truediv__ = __rtruediv__ = __pow__ = _refuse
    __eq__ = __ne__ = __lt__ = __le__ = __gt__ = __ge__ = _refuse
    __and__ = __or__ = __xor__ = __lshift__ = __rshift__ = _refuse


def call_on_indices(
    function: Callable[..., Any], count: Callable[[], int]
) -> tuple[list[str], list[Any]]:
    """The names of the function's indices, and its results. `count` says how many indices there
    are, and is asked only if the function takes `*indices`."""
    names: list[str] = []
    for name, parameter in inspect.signature(function).parameters.items():
        if parameter.kind is parameter.VAR_POSITIONAL:
            names += [f"{name}_{i}" for i in range(count() - len(names))]
        elif parameter.default is parameter.empty:
            names.append(name)
    results = function(*map(Index, names))
    return names, list(results) if isinstance(results, Sequence) else [results]


class IndexMap:
    """A map from indices to indices, held as the text of a lambda."""

    __module__ = "plait"

    def __init__(self, text: str) -> None:
        try:
            tree = ast.parse(text.strip(), mode="eval").body
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            tree = None
        if not isinstance(tree, ast.Lambda):
            raise ValueError(f'an index map reads like "lambda i, j: (j, i)", not {text!r:.80}')
        results = tree.body.elts if isinstance(tree.body, (ast.Tuple, ast.List)) else [tree.body]
        tree.body = ast.Tuple(results, ast.Load())
        self.text = ast.unparse(tree)

    @staticmethod
    def from_func(
        mapping_function: Callable[..., Any],
        ndim: int | None = None,
        inverse_index_map: object = None,
        *,
        index_dtype: str = "int64",
    ) -> "IndexMap":
        """Trace a function. One that takes `*indices` needs `ndim`, the number of all its indices.

        The last two arguments have no effect: Plait finds the inverse, and has one index type.
        """

        def count() -> int:
            if ndim is None:
                raise TypeError("IndexMap.from_func needs ndim for a function that takes *indices")
            return ndim

        return trace_index_map(mapping_function, count)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, IndexMap) and self.text == other.text

    def __hash__(self) -> int:
        return hash(self.text)

    def __repr__(self) -> str:
        """Python for it: the lambda itself if tracing that would give it back, else a string."""
        nodes = list(ast.walk(ast.parse(self.text, mode="eval").body))
        bound = {node.arg for node in nodes if isinstance(node, ast.arg)}
        is_arithmetic = all(isinstance(node, _PLAIN_NODES) for node in nodes)
        is_closed = all(node.id in bound for node in nodes if isinstance(node, ast.Name))
        return self.text if is_arithmetic and is_closed else repr(self.text)


def trace_index_map(function: Callable[..., Any], count: Callable[[], int]) -> IndexMap:
    names, results = call_on_indices(function, count)
    indices = "".join(f"{_text_of(result)}, " for result in results)
    return IndexMap(f"lambda {', '.join(names)}: ({indices})")
