"""One step of a trace, and its spelling in Python."""

import ast
import functools
import inspect
import json
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from plait import _core
from plait._schedule.handles import Handle
from plait._schedule.index_map import IndexMap
from plait._schedule.operands import flatten

# The parameters that may hold a handle or a map are inputs. The others are attributes.
_INPUTS = {"block", "scope_block", "consumer_blocks", "block_or_loop", "target", "ann_val"}
_INPUTS |= {"loop", "loops", "ordered_loops", "first", "second", "factors", "ahead", "index_map"}
_SPREAD = {"loops", "ordered_loops", "factors"}  # one input for each item
_RETURN_LISTS = {"split", "loop_partition", "sample_perfect_tile", "sample_partitioned_tile"}


@dataclass(frozen=True)
class InstructionKind:
    """A primitive, as the core's table declares it."""

    name: str
    method: str
    operands: tuple[str, ...]

    @staticmethod
    def get(name: str) -> "InstructionKind":
        """The kind that has this name in a saved trace, such as "ComputeAt"."""
        wanted = "GetSBlock" if name == "GetBlock" else name
        for kind in kinds().values():
            if kind.name == wanted:
                return kind
        raise ValueError(f"there is no primitive of kind {name!r}")

    @property
    def is_pure(self) -> bool:
        """Whether it leaves the function as it was."""
        return self.method.startswith(("get_", "sample_"))

    @property
    def is_sampler(self) -> bool:
        return "decision" in self.operands

    @property
    def returns_list(self) -> bool:
        is_search = self.method.startswith("get_") and self.name != "GetSBlock"
        return is_search or self.method in _RETURN_LISTS

    @functools.cached_property
    def signature(self) -> inspect.Signature:
        """That of its method, less `self`. A decision is held apart from the arguments."""
        from plait._schedule.primitives import Schedule

        parameters = list(inspect.signature(getattr(Schedule, self.method)).parameters.values())
        return inspect.Signature([p for p in parameters[1:] if p.name != "decision"])

    def parameters(self, are_inputs: bool) -> list[str]:
        return [name for name in self.signature.parameters if (name in _INPUTS) == are_inputs]

    def split_call(self, arguments: dict[str, Any]) -> tuple[list[Any], dict[str, Any]]:
        """The positional and the keyword arguments of its method."""
        keywords = dict(arguments)
        for name, parameter in self.signature.parameters.items():
            if parameter.kind is parameter.VAR_POSITIONAL:
                return list(keywords.pop(name)), keywords
        return [], keywords


@functools.cache
def kinds() -> dict[str, InstructionKind]:
    """By the names of their methods."""
    table = json.loads(_core.get_function("schedule.primitives")())
    return {
        row["name"]: InstructionKind(row["kind"], row["name"], tuple(row["parameters"]))
        for row in table
    }


class Instruction:
    """A call of a primitive. `arguments` has its inputs and attributes by their parameters."""

    def __init__(
        self,
        kind: InstructionKind,
        inputs: Sequence[Any],
        attrs: Sequence[Any],
        outputs: Sequence[Handle],
    ) -> None:
        input_names, attr_names = kind.parameters(True), kind.parameters(False)
        inputs, last = list(inputs), len(input_names) - 1
        if input_names and input_names[-1] in _SPREAD and len(inputs) >= last:
            inputs[last:] = [inputs[last:]]
        given: dict[str, Any] = {}
        for what, names, values in ("inputs", input_names, inputs), ("attrs", attr_names, attrs):
            if len(names) != len(values):
                raise ValueError(f"the {what} of {kind.name} are {names}, but it has {len(values)}")
            given.update(zip(names, values, strict=True))
        if isinstance(given.get("index_map"), str):
            given["index_map"] = IndexMap(given["index_map"])
        if isinstance(given.get("buffer"), list):
            given["buffer"] = tuple(given["buffer"])
        for name, value in given.items():
            flatten(kind.method, name, value)
        self.kind = kind
        self.arguments = {name: given[name] for name in kind.signature.parameters}
        self.outputs = list(outputs)

    @staticmethod
    def from_arguments(
        kind: InstructionKind, arguments: dict[str, Any], outputs: Sequence[Handle]
    ) -> "Instruction":
        attrs = [arguments[name] for name in kind.parameters(False)]
        return Instruction(kind, _inputs(kind, arguments), attrs, outputs)

    @property
    def inputs(self) -> list[Any]:
        return _inputs(self.kind, self.arguments)

    @property
    def attrs(self) -> list[Any]:
        return [self.arguments[name] for name in self.kind.parameters(False)]

    def as_python(self, name_of: Callable[[Handle], str], decision: Any = None) -> str:
        positional, keywords = self.kind.split_call(self.arguments)
        if not keywords.get("consumer_blocks"):
            keywords.pop("consumer_blocks", None)
        if decision is not None:
            keywords["decision"] = decision
        texts = [_spell(value, name_of) for value in positional]
        texts += [f"{name}={_spell(value, name_of)}" for name, value in keywords.items()]
        call = f"sch.{self.kind.method}({', '.join(texts)})"
        comma = "," if self.kind.returns_list and len(self.outputs) == 1 else ""
        return f"{', '.join(map(name_of, self.outputs))}{comma} = {call}" if self.outputs else call

    def __repr__(self) -> str:
        return self.as_python(lambda handle: "_")


def _inputs(kind: InstructionKind, arguments: dict[str, Any]) -> list[Any]:
    inputs: list[Any] = []
    for name in kind.parameters(True):
        value = arguments[name]
        if name == "consumer_blocks":
            value = value or []
        inputs += value if name in _SPREAD else [value]
    return inputs


def _spell(value: Any, name_of: Callable[[Handle], str]) -> str:
    if isinstance(value, Handle):
        return name_of(value)
    if isinstance(value, str):
        return json.dumps(value, ensure_ascii=False)
    if isinstance(value, float) and not math.isfinite(value):
        return f'float("{value}")'
    if isinstance(value, dict):
        pairs = (f"{_spell(key, name_of)}: {_spell(x, name_of)}" for key, x in value.items())
        return f"{{{', '.join(pairs)}}}"
    if isinstance(value, (list, tuple)):
        items = ", ".join(_spell(item, name_of) for item in value)
        return f"({items})" if isinstance(value, tuple) and len(value) > 1 else f"[{items}]"
    return repr(value)


def _read_value(node: ast.expr, handle_named: Callable[[str], Handle]) -> Any:
    match node:
        case ast.Name(name):
            return handle_named(name)
        case ast.List(items):
            return [_read_value(item, handle_named) for item in items]
        case ast.Lambda():
            return IndexMap(ast.unparse(node))
        case ast.Call(ast.Name("float"), [ast.Constant(str(text))]):
            return float(text)
    return ast.literal_eval(node)


def read_line(line: str, handle_named: Callable[[str], Handle]) -> tuple[Instruction, Any]:
    """The instruction and the decision in a line of the core's trace. Nothing is run."""
    (statement,) = ast.parse(line).body
    assert isinstance(statement, (ast.Assign, ast.Expr))
    call = statement.value
    assert isinstance(call, ast.Call) and isinstance(call.func, ast.Attribute)
    kind = kinds()[call.func.attr]
    keywords = {str(k.arg): _read_value(k.value, handle_named) for k in call.keywords}
    decision = keywords.pop("decision", None)
    bound = kind.signature.bind(*(_read_value(x, handle_named) for x in call.args), **keywords)
    bound.apply_defaults()
    results = ast.walk(statement.targets[0]) if isinstance(statement, ast.Assign) else ()
    outputs = [handle_named(node.id) for node in results if isinstance(node, ast.Name)]
    return Instruction.from_arguments(kind, bound.arguments, outputs), decision
