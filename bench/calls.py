"""The cost of a call from Python, beside tvm-ffi's and PyTorch's: `python -m bench.calls`."""

import argparse
import sys
from dataclasses import dataclass
from statistics import median
from timeit import Timer
from typing import Any

import numpy as np
import torch
import tvm_ffi
import tvm_ffi.testing

import plait

CALLS_A_TURN = 2000
SCALARS = [None, True, 12345, 0.5, "short", "a string of some length"]


@dataclass
class Row:
    """Two statements on the same names. Ours may take `limit` times as long as theirs."""

    title: str
    ours: str
    theirs: str
    limit: float
    names: dict[str, Any]


def kernel_rows(library: Any, theirs: str) -> list[Row]:
    rng = np.random.default_rng(0)
    a, b, c = (library.asarray(rng.random(16, np.float32)) for _ in range(3))
    add = plait.jit(lambda a, b: a + b)
    module = add.build(*[plait.spec((16,), "float32")] * 2)
    names = {"a": a, "b": b, "c": c, "add": add, "module": module}
    names |= {"nop": tvm_ffi.get_global_func("testing.nop"), "torch_add": torch.add}
    rows = []
    for statement in "module(a, b, c)", "add(a, b, out=c)":
        c[:] = 0
        Timer(statement, globals=names).timeit(2)
        if not (c == a + b).all():
            sys.exit(f"{statement} gave a wrong result")
        rows.append(Row(f"{library.__name__}: {statement}", statement, theirs, 0.5, names))
    return rows


def echo_rows() -> list[Row]:
    ours, theirs = plait.get_global_func("testing.echo"), tvm_ffi.get_global_func("testing.echo")
    rows = []
    for value in SCALARS:
        if ours(value) != value:
            sys.exit(f"testing.echo changed {value!r}")
        names = {"echo": ours, "tvm_ffi_echo": theirs, "x": value}
        rows.append(Row(f"echo({value!r})", "echo(x)", "tvm_ffi_echo(x)", 1, names))
    return rows


def nanoseconds(row: Row, rounds: int) -> list[float]:
    """The two take short turns, so that they share the machine's slow moments."""
    timers = [Timer(statement, globals=row.names) for statement in (row.ours, row.theirs)]
    turns = [[timer.timeit(CALLS_A_TURN) for timer in timers] for _ in range(rounds)]
    return [1e9 * median(times) / CALLS_A_TURN for times in zip(*turns, strict=True)]


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m bench.calls", description=__doc__)
    parser.add_argument("--rounds", type=int, default=101, help="turns that each call takes")
    rounds = parser.parse_args().rounds
    if rounds < 1:
        parser.error("--rounds must be at least 1")
    rows = kernel_rows(np, "nop(a, b, c)") + kernel_rows(torch, "torch_add(a, b, out=c)")
    print(f"NumPy {np.__version__}, PyTorch {torch.__version__}, tvm-ffi {tvm_ffi.__version__}\n")
    print("| Call | Plait, ns | Peer | Peer, ns | Ratio | Target |\n|---|--:|---|--:|--:|---|")
    misses = 0
    for row in rows + echo_rows():
        ours, theirs = nanoseconds(row, rounds)
        is_missed = ours > row.limit * theirs
        misses += is_missed
        print(
            f"| `{row.title}` | {ours:.0f} | `{row.theirs}` | {theirs:.0f} | {ours / theirs:.2f} "
            f"| {row.limit:g}, {'missed' if is_missed else 'met'} |"
        )
    return 1 if misses else 0


if __name__ == "__main__":
    sys.exit(main())
