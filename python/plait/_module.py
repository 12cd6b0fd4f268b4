"""Modules: functions compiled ahead of their arguments, for shapes that may be symbolic."""

import operator
from collections.abc import Sequence
from typing import Any, NoReturn

from plait import _core, _dtypes
from plait._cache import PlanTable
from plait._kinds import describe, is_array
from plait._program import Call, Program, registers_of, trace_input
from plait._trace import Input

_bind_dense = _core.get_function("module.bind_dense", True)
_source = _core.get_function("binding.source")


class Spec:
    """The shape and dtype of an argument. An extent that is a string is a symbolic size."""

    __slots__ = ("dtype", "shape")

    def __init__(self, shape: int | str | Sequence[int | str], dtype: Any) -> None:
        extents = (shape,) if isinstance(shape, (int, str)) else shape
        self.shape = tuple(n if isinstance(n, str) else operator.index(n) for n in extents)
        self.dtype = _dtypes.name_of(dtype)

    def __repr__(self) -> str:
        return f"plait.spec({self.shape}, {self.dtype!r})"


class SpecProgram(Program):
    """A trace whose arrays are specs, or examples of them, and whose scalars are constants."""

    def enter(self, name: str, leaf: Any) -> Any:
        trace = self.trace
        if is_array(leaf):
            leaf = Spec(leaf.shape, describe(leaf)[0])
        if not isinstance(leaf, Spec):
            return trace.captures.adapt(leaf)
        shape = [trace.apply("size", n) if isinstance(n, str) else n for n in leaf.shape]
        return trace_input(trace, name, leaf.dtype, shape, Input(len(trace.inputs)))


class Module(_core.Dispatcher):
    """A compiled function. Call it on its input arrays and then its outputs."""

    __module__ = "plait"

    def __init__(self, program: SpecProgram, target: str) -> None:
        self._table = PlanTable()
        super().__init__(self._table)
        self._module = program.build(target)
        self._captured = tuple(program.trace.captured)
        self._input_count = len(program.trace.inputs) - len(self._captured)
        self._output_count = len(program.outputs)

    def source(self) -> str:
        """The generated code, for row-major arguments."""
        return str(_source(_bind_dense(self._module)))

    def _plan(self, key: bytes, call: Call) -> _core.Plan:
        arrays, split = registers_of(call), self._input_count
        total = split + self._output_count
        if call[1] or len(arrays) != total or not all(map(is_array, arrays)):
            raise TypeError(
                f"this module takes {total} arrays, by position: {split} to read and then "
                f"{self._output_count} to write"
            )
        binding = _core.bind(self._module, (*arrays[:split], *self._captured, *arrays[split:]))
        sources = (*range(split), *range(total, total + len(self._captured)))
        inputs, outputs = tuple((source,) for source in sources), tuple(range(split, total))
        plan = _core.Plan(binding, (), (), self._captured, inputs, outputs, (None,), object)
        self._table.add(key, call, plan, set(), arrays)
        return plan

    def _inline(self, call: Call) -> NoReturn:
        raise TypeError("a module cannot run on traced arrays; call the function it was built from")

    def _within(self, captures: object) -> "Module":
        return self
