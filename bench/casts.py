"""Time casts to and from the narrow floats, beside ml_dtypes and PyTorch."""

import os
from collections.abc import Callable
from functools import partial
from statistics import geometric_mean, median
from timeit import Timer
from typing import Any

import ml_dtypes
import numpy as np
import torch

import plait
from bench.report import figure, table

NAMES = [name for name in dir(ml_dtypes) if "float" in name and hasattr(plait, name)]
COUNTS = (4_099, 1_000_003)


def seconds(call: Callable[[], Any]) -> float:
    timer = Timer(call)
    number = max(1, int(0.01 / (min(timer.repeat(3, 1)) + 1e-7)))
    return median(timer.repeat(7, number)) / number


def time_cast(x: Any, name: str) -> list[float | None]:
    """Plait's time, ml_dtypes's, and PyTorch's if it has both dtypes. Each allocates its result."""
    cast = plait.jit(lambda x: x.astype(name))
    assert cast(x).tobytes() == x.astype(name).tobytes()
    times: list[float | None] = [seconds(partial(cast, x)), seconds(partial(x.astype, name)), None]
    if hasattr(torch, name) and hasattr(torch, x.dtype.name):
        tensor = torch.from_numpy(x.view(f"i{x.itemsize}")).view(getattr(torch, x.dtype.name))
        times[2] = seconds(partial(tensor.to, getattr(torch, name)))
    return times


def main() -> None:
    rows, ratios = [], []
    for name in NAMES:
        for count in COUNTS:
            wide = np.random.default_rng(0).standard_normal(count, "float32")
            wide = np.abs(wide) if name.endswith("fnu") else wide
            rows.append([name, str(count)])
            for ours, *theirs in time_cast(wide, name), time_cast(wide.astype(name), "float32"):
                ratios.append(min(filter(None, theirs)) / (ours or 0))
                rows[-1] += [
                    *(figure(time, 1e-6) for time in (ours, *theirs)),
                    f"{ratios[-1]:.1f}x",
                ]
    peers = ["ml_dtypes", "PyTorch", "Speed-up"]
    print(table(["Dtype", "Elements", "From float32, µs", *peers, "To float32, µs", *peers], rows))
    cores = len(os.sched_getaffinity(0))
    print(f"\nOn {cores} cores: {geometric_mean(ratios):.1f}x, and at least {min(ratios):.1f}x.")


main()
