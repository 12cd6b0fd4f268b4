"""Plait's exceptions, and how an error comes to name the user's line."""

import linecache
import os
import sys
from types import FrameType
from typing import TypeVar

import numpy as np

E = TypeVar("E", bound=BaseException)

_PLAIT = os.path.dirname(__file__) + os.sep
_LIBRARIES = (_PLAIT, os.path.dirname(np.__file__) + os.sep)


class CompileError(RuntimeError):
    """The C compiler is missing, or it failed."""

    __module__ = "plait"


class ScheduleError(RuntimeError):
    """A schedule primitive was refused."""

    __module__ = "plait"


class AxisError(IndexError, ValueError):
    """An axis or an index is out of range."""

    __module__ = "plait"


class LimitError(ValueError):
    """A program is past one of Plait's stated limits."""

    __module__ = "plait"


# In the order of plait_status.
_BY_STATUS: dict[int, type[Exception]] = dict(
    enumerate(
        [ValueError, TypeError, AxisError, LimitError, ScheduleError, CompileError, MemoryError], 1
    )
)


def from_status(failure: tuple[int, str]) -> Exception:
    status, message = failure
    return _BY_STATUS.get(status, RuntimeError)(message)


def locate(error: E) -> E:
    """Add the user's innermost line to the message of an error that Plait raised."""
    frame: FrameType | None = sys._getframe()
    traceback = error.__traceback__
    places: list[tuple[str, int]] = []
    while frame and not traceback:
        places.insert(0, (frame.f_code.co_filename, frame.f_lineno))
        frame = frame.f_back
    while traceback:
        places.append((traceback.tb_frame.f_code.co_filename, traceback.tb_lineno))
        traceback = traceback.tb_next
    is_ours = False
    while places and places[-1][0].startswith(_LIBRARIES):
        is_ours |= places.pop()[0].startswith(_PLAIT)
    message = error.args[0] if len(error.args) == 1 else None
    if is_ours and places and isinstance(message, str) and "\n  at " not in message:
        file, line = places[-1]
        source = linecache.getline(file, line).strip()
        error.args = (f"{message}\n  at {file}:{line}" + (f": {source}" if source else ""),)
    return error
