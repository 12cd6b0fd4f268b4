"""`plait.Schedule` and what goes with it. The primitives themselves are in src/schedule."""

from plait._schedule.handles import BlockRV, ExprRV, ForKind, IterVar, LoopRV
from plait._schedule.index_map import IndexMap
from plait._schedule.instruction import Instruction, InstructionKind
from plait._schedule.intrinsics import TensorIntrin
from plait._schedule.primitives import Schedule
from plait._schedule.trace import Trace

SBlockRV = BlockRV

__all__ = [
    "BlockRV",
    "ExprRV",
    "ForKind",
    "IndexMap",
    "Instruction",
    "InstructionKind",
    "IterVar",
    "LoopRV",
    "SBlockRV",
    "Schedule",
    "TensorIntrin",
    "Trace",
]
