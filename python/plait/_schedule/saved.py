"""A trace as JSON: `[instructions, decisions]`, which docs/schedule.md specifies.

People store this format. That pair is version 1; a later version adds `{"version": n}` to it.
"""

import copy
import re
from collections.abc import Callable
from typing import Any

from plait._schedule.handles import HANDLE_TYPES, Handle
from plait._schedule.index_map import IndexMap
from plait._schedule.instruction import Instruction, InstructionKind
from plait._schedule.operands import flatten

VERSION = 1

_ACCESS_KINDS = ("read", "write")
_PAIRED_BUFFERS = ("ReIndex", "TransformLayout")  # their buffer is two attributes: index, kind
_HANDLE_NAME = re.compile(f"[{''.join(HANDLE_TYPES)}][0-9]+")

Decisions = dict[Instruction, Any]


def _map_leaves(function: Callable[[Any], Any], value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _map_leaves(function, item) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return [_map_leaves(function, item) for item in value]
    return function(value)


def save(
    insts: list[Instruction], decisions: Decisions, name_of: Callable[[Handle], str]
) -> list[Any]:
    def save_input(value: Any) -> Any:
        if isinstance(value, Handle):
            return name_of(value)
        if isinstance(value, (str, IndexMap)):
            return f'"{value if isinstance(value, str) else value.text}"'
        return "None" if value is None else value

    rows = []
    for inst in insts:
        attrs = _map_leaves(lambda value: value, inst.attrs)
        if inst.kind.name in _PAIRED_BUFFERS and isinstance(attrs[0], list):
            attrs[:1] = attrs[0][1], _ACCESS_KINDS.index(attrs[0][0])
        inputs = _map_leaves(save_input, inst.inputs)
        rows.append([inst.kind.name, inputs, attrs, [name_of(each) for each in inst.outputs]])
    chosen = [[i, copy.copy(decisions[inst])] for i, inst in enumerate(insts) if inst in decisions]
    return [rows, chosen]


def _require_list(value: Any, shape: str, length: int | None = None) -> list[Any]:
    if not isinstance(value, (list, tuple)) or length not in (None, len(value)):
        raise ValueError(f"expected {shape}, not {value!r:.80}")
    return list(value)


def _load_instruction(row: Any, handles: dict[str, Handle]) -> Instruction:
    def load_input(value: Any) -> Any:
        if not isinstance(value, str):
            return value
        if len(value) >= 2 and value[0] == value[-1] == '"':
            return value[1:-1]
        if value != "None" and value not in handles:
            raise ValueError(f"{value!r} is the output of no earlier instruction")
        return handles.get(value)

    name, *lists = _require_list(row, "[kind, inputs, attrs, outputs]", 4)
    kind = InstructionKind.get(name)
    inputs, attrs, outputs = (_require_list(each, "a list") for each in lists)
    inputs = _map_leaves(load_input, inputs)
    if kind.name in _PAIRED_BUFFERS and len(attrs) > len(kind.parameters(False)):
        if attrs[1] not in (0, 1):
            raise ValueError(f"a buffer's kind is 0 to read or 1 to write, not {attrs[1]!r}")
        attrs[:2] = [(_ACCESS_KINDS[int(attrs[1])], attrs[0])]
    for output in outputs:
        if not isinstance(output, str) or not _HANDLE_NAME.fullmatch(output) or output in handles:
            raise ValueError(f"the output {output!r} must be a new name such as b0, l1 or v2")
        handles[output] = HANDLE_TYPES[output[0]](output)
    return Instruction(kind, inputs, attrs, [handles[output] for output in outputs])


def check_decision(inst: Instruction, decision: Any) -> None:
    if not inst.kind.is_sampler:
        raise ValueError(f"{inst.kind.name} is no sampler, so it takes no decision")
    flatten(inst.kind.method, "decision", decision)


def _parts_of(saved: Any) -> tuple[list[Any], list[Any]]:
    if isinstance(saved, (str, bytes)):
        raise ValueError("it is text; parse it with json.loads first")
    if isinstance(saved, (list, tuple)) and len(saved) == 3 and isinstance(saved[2], dict):
        if (version := saved[2].get("version")) != VERSION:
            raise ValueError(
                f"its version is {version!r}, and this Plait reads version {VERSION}; upgrade Plait"
            )
        saved = saved[:2]
    rows, chosen = _require_list(saved, "[instructions, decisions]", 2)
    return _require_list(rows, "a list of instructions"), _require_list(chosen, "a list of pairs")


def load(saved: Any) -> tuple[list[Instruction], Decisions]:
    insts: list[Instruction] = []
    decisions: Decisions = {}
    handles: dict[str, Handle] = {}
    place = ""
    try:
        rows, chosen = _parts_of(saved)
        for i, row in enumerate(rows):
            place = f"instruction {i}: "
            insts.append(_load_instruction(row, handles))
        for i, pair in enumerate(chosen):
            place = f"decision {i}: "
            position, decision = _require_list(pair, "[position, value]", 2)
            if type(position) is not int or not 0 <= position < len(insts):
                raise ValueError(f"there is no instruction at position {position!r}")
            check_decision(insts[position], decision)
            decisions[insts[position]] = decision
    except (TypeError, ValueError, RecursionError) as error:
        raise ValueError(f"cannot read this saved trace: {place}{error}") from None
    return insts, decisions
