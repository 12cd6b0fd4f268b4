"""One contender in a process of its own, and the driver's handle on it."""

import gc
import os
import pickle
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import repeat
from pathlib import Path
from statistics import median
from time import perf_counter, process_time, sleep
from typing import Any

import numpy as np

from bench.contenders import CONTENDERS, PEERS, numpy_ops
from bench.workloads import Case, unrelated

WARM_UP_SECONDS = 0.03
TURN_SECONDS = 0.06
BATCH_SECONDS = 2e-4  # long enough to hide the clock's own cost

# Without a malloc that keeps its pages, the peers spend most of their time on page faults.
PEER_SETTINGS = {
    "MALLOC_MMAP_MAX_": "0",
    "MALLOC_TRIM_THRESHOLD_": str(1 << 34),
    "TORCHINDUCTOR_COMPILE_THREADS": "1",
}


def as_tuple(result: Any) -> tuple[Any, ...]:
    return result if isinstance(result, tuple) else (result,)


class Worker:
    """Lives in the contender's process. Times are in seconds."""

    def __init__(self, name: str) -> None:
        self.contender = CONTENDERS[name]()

    def version(self) -> str:
        return self.contender.version

    def compile_unrelated(self) -> None:
        function = self.contender.compile(unrelated(self.contender.ops))
        function(self.contender.from_numpy(np.ones(100, np.float32)))

    def first_call(self, case: Case) -> float:
        """Make `case` the current one, and time its tracing, compiling and first run."""
        self.args = tuple(map(self.contender.from_numpy, case.inputs()))
        gc.collect()
        start = perf_counter()
        self.function = self.contender.compile(case.workload.define(self.contender.ops))
        self.function(*self.args)
        return perf_counter() - start

    def check(self, case: Case) -> None:
        wide = [x.astype(np.float64) for x in case.inputs()]
        expected = as_tuple(case.workload.define(numpy_ops())(*wide))
        for got, want in zip(as_tuple(self.function(*self.args)), expected, strict=True):
            got, typical = np.asarray(got), np.sqrt(np.mean(want * want))
            if got.dtype != np.float32 or got.shape != want.shape:
                raise ValueError(f"{case} gave {got.dtype} of shape {got.shape}")
            np.testing.assert_allclose(got, want, 1e-4, 1e-5 * typical, err_msg=str(case))

    def take_turn(self) -> float:
        """The median time of a call in the current case."""
        batch = max(1, round(BATCH_SECONDS / self._median_call(1, WARM_UP_SECONDS)))
        return self._median_call(batch, TURN_SECONDS)

    def _median_call(self, batch: int, seconds: float) -> float:
        function, args = self.function, self.args
        samples: list[float] = []
        end = perf_counter() + seconds
        while (start := perf_counter()) < end or len(samples) < 3:
            for _ in repeat(None, batch):
                function(*args)
            samples.append((perf_counter() - start) / batch)
        return median(samples)

    def cpu_seconds(self) -> float:
        return process_time()

    def plait_compiles(self) -> int:
        import plait

        return plait.stats()["compiles"]


def wait_until_idle() -> None:
    """A pool spins after its last job, and would slow the next contender."""
    for _ in range(200):
        before = process_time()
        sleep(0.005)
        if process_time() - before < 0.0005:
            return
    raise RuntimeError("this contender's threads never rest; unset OMP_WAIT_POLICY")


def serve(name: str) -> None:
    replies = os.fdopen(os.dup(1), "wb", buffering=0)
    os.dup2(2, 1)  # what a library prints must not mix with the replies
    worker = Worker(name)
    while True:
        try:
            method, args = pickle.load(sys.stdin.buffer)
        except EOFError:
            return
        result = getattr(worker, method)(*args)
        wait_until_idle()
        pickle.dump(result, replies)


class Remote:
    """The driver's side of a Worker. Each request blocks, so no two contenders run at once."""

    def __init__(self, name: str, process: "subprocess.Popen[bytes]") -> None:
        self.name, self.process = name, process
        self.version: str = self.ask("version")

    def ask(self, method: str, *args: object) -> Any:
        assert self.process.stdin and self.process.stdout
        try:
            pickle.dump((method, args), self.process.stdin)
            return pickle.load(self.process.stdout)
        except (EOFError, BrokenPipeError):
            sys.exit(f"{self.name} ended with status {self.process.wait()} during {method}")


@contextmanager
def start_worker(name: str, cache: str) -> Iterator[Remote]:
    settings = {
        key: value
        for key, value in os.environ.items()
        if key != "OPENBLAS_CORETYPE" and not key.startswith("MALLOC_")
    }
    settings |= PEER_SETTINGS if name in PEERS else {"PLAIT_CACHE_DIR": cache}
    with subprocess.Popen(
        [sys.executable, "-m", "bench.worker", name],
        bufsize=0,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        cwd=Path(__file__).parents[1],
        env=settings,
    ) as process:
        yield Remote(name, process)


if __name__ == "__main__":
    serve(sys.argv[1])
