"""Declare a function's parameters, sizes, buffers and axes."""

import ast
from collections.abc import Mapping
from typing import Any

from plait.script._evaluator import Evaluator
from plait.script._source import Scopes, ScriptError, Source
from plait.script._values import (
    Directive,
    DType,
    Expr,
    Layout,
    Region,
    Symbol,
    View,
    Word,
    dtype_name,
)


class Handle:
    """T.handle, the type of a parameter that T.match_buffer describes; or such a parameter."""

    def __init__(self) -> None:
        self.view: View | None = None

    def __call__(self, *_: Any, **__: Any) -> "Handle":
        return self


class Declarer(Evaluator):
    def __init__(self, source: Source, outer: Scopes, constants: Mapping[str, Any]) -> None:
        """`constants` gives values for some of the sizes and scalar parameters."""
        super().__init__(source, outer)
        self.axes: list[str] = []  # the names of the innermost block's
        self.constants, self.unused_constants = constants, set(constants)
        self._params: list[tuple[ast.arg, Any]] = []

    def declare_params(self, params: list[tuple[ast.arg, Any]]) -> None:
        """From each parameter and its type. Scalars come first, since shapes may name them."""
        names = self.scopes[0]
        for node, kind in sorted(params, key=lambda param: not isinstance(param[1], DType)):
            if sum(node.arg == other.arg for other, _ in params) > 1:
                raise self.source.error(node, f"two parameters are named '{node.arg}'")
            try:
                names[node.arg] = self._parameter(node.arg, kind)
            except Exception as error:
                raise self.source.error(node, error) from None
        self._params = [(node, names[node.arg]) for node, _ in params]

    def list_params(self) -> None:
        for node, param in self._params:
            if isinstance(param, Handle) and param.view is None:
                advice = f"add `T.match_buffer({node.arg}, shape, dtype)`"
                raise self.source.error(node, f"the handle '{node.arg}' has no buffer; {advice}")
            if node.arg not in self.constants or not isinstance(param, Expr):
                self.builder.apply("parameter", param.view if isinstance(param, Handle) else param)

    def _parameter(self, name: str, kind: Any) -> Any:
        if isinstance(kind, Layout):
            return self._buffer(name, kind, is_parameter=True)
        if isinstance(kind, Handle):
            return Handle()
        if not isinstance(kind, DType):
            raise TypeError(
                f"the parameter '{name}' needs a type: T.Buffer(shape, dtype), T.handle, or a "
                "dtype such as T.float32"
            )
        if name in self.constants:
            return self._size(name, kind)
        return self.builder.declare(Expr(""), "scalar", Word(name), Word(kind))

    def declared(self, name: str, value: Directive | Symbol) -> Any:
        """What `name = value` makes the name stand for."""
        if isinstance(value, Symbol):
            is_new = not value.args[0] and value.builder is None
            return self._size(name, value.args[1]) if is_new else value
        if value.kind == "alloc":
            return self._buffer(name, value.args[0], is_parameter=False)
        if value.kind == "match":
            return self._matched(name, *value.args)
        if value.kind != "axis":
            raise value.misplaced()
        self.axes.append(name)
        return self.builder.declare(Expr(""), "axis", Word(name), *value.args)

    def _size(self, name: str, dtype: str) -> Expr:
        self.unused_constants.discard(name)
        if name in self.constants:
            return DType(dtype)(self.constants[name])
        size: Expr = self.builder.declare(Symbol(name, dtype), "size", Word(name), Word(dtype))
        return size

    def _extent(self, extent: Any) -> Any:
        """A string is a formula, in which a name that the script has not defined is a size."""
        if not isinstance(extent, str):
            return extent
        try:
            formula = ast.parse(extent.strip(), mode="eval").body
            for name in (node.id for node in ast.walk(formula) if isinstance(node, ast.Name)):
                if name != "T" and not any(name in scope for scope in self.scopes):
                    self.scopes[0][name] = self._size(name, "int64")
            return self.evaluate(formula)
        except (SyntaxError, ScriptError):
            raise ValueError(f"{extent!r} is no size, nor a formula of sizes") from None

    def _buffer(self, name: str, layout: Layout, is_parameter: bool) -> View:
        shape, dtype = [*map(self._extent, layout.shape)], dtype_name(layout.dtype)
        view = View(name, shape, dtype, layout.scope)
        facts = Word(name), Word(dtype), is_parameter, Word(layout.scope), len(shape)
        self.builder.declare(view, "buffer", *facts, *shape, *map(self._extent, layout.strides))
        return view

    def _matched(self, name: str, source: Any, layout: Layout) -> View:
        if isinstance(source, Handle):
            if source.view is not None:
                raise ValueError(f"this handle is already matched to '{source.view.name}'")
            layout = layout._replace(dtype=layout.dtype or "float32")
            source.view = self._buffer(name, layout, is_parameter=True)
            return source.view
        region, shape = Region.of(source), [*map(self._extent, layout.shape)]
        dtype = dtype_name(layout.dtype or region.view.dtype)
        view = View(name, shape, dtype, region.view.scope())
        facts = Word(name), Word(dtype), len(shape)
        self.builder.declare(view, "sub_buffer", *facts, *shape, region.view, *region.ends())
        return view
