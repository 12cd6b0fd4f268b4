"""Devices, and the results of `Module.time_evaluator`. The timing loop is src/runtime/timer.c."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np


class Device(NamedTuple):
    """Where arrays live and kernels run."""

    type: str
    number: int

    def __repr__(self) -> str:
        return f"plait.{self.type}({self.number})"

    def __dlpack_device__(self) -> tuple[int, int]:
        return (1, self.number)

    def sync(self) -> None:
        """Wait for the device. A call on the CPU has finished when it returns."""


def cpu(dev_id: int = 0) -> Device:
    """The CPU."""
    return Device("cpu", dev_id)


def require_cpu(device: Any) -> None:
    if getattr(device, "type", device) != "cpu":
        raise ValueError(f"the module runs on the CPU, not on {device!r}; pass plait.cpu()")


class BenchmarkResult:
    """The seconds that one call took in each repeat, and their statistics."""

    __module__ = "plait"

    def __init__(self, results: Sequence[float]) -> None:
        self.results = tuple(results)
        self.mean = float(np.mean(self.results))
        self.median = float(np.median(self.results))
        self.min, self.max = min(self.results), max(self.results)
        self.std = float(np.std(self.results))

    def __repr__(self) -> str:
        return f"BenchmarkResult({', '.join(f'{k}={v}' for k, v in vars(self).items())})"

    def __str__(self) -> str:
        names = ("mean", "median", "max", "min", "std")
        heads = "".join(f"{name + ' (ms)':>13}" for name in names)
        return f"{heads}\n" + "".join(f"{1e3 * getattr(self, name):13.6f}" for name in names)
