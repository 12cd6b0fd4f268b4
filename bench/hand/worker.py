"""Times one program under the compiler that BENCH_COMPILER names, and prints JSON in seconds."""

import json
import sys
from statistics import median
from time import perf_counter
from typing import Any

import numpy as np

from bench.hand import programs

tvm: Any = vars(programs)["tvm"]


def target() -> Any:
    """TVM compiles for a baseline x86 unless it is told the machine."""
    if tvm.__name__ != "tvm":
        return "llvm"
    return tvm.target.Target({"kind": "llvm", "mcpu": tvm.target.codegen.llvm_get_system_cpu()})


def measure(name: str, size: int) -> dict[str, float]:
    program = programs.PROGRAMS[name]
    scheduling = []
    for _ in range(9):
        start = perf_counter()
        module = program.schedule(size).mod
        scheduling.append(perf_counter() - start)
    host = target()
    start = perf_counter()
    built = tvm.tirx.build(module, target=host)
    building = perf_counter() - start

    random = np.random.default_rng(0)
    inputs = [random.standard_normal(shape, "float32") for shape in program.input_shapes(size)]
    expected = program.reference(*(array.astype("float64") for array in inputs))
    arrays = [tvm.runtime.tensor(array) for array in (*inputs, np.zeros(expected.shape, "float32"))]
    built(*arrays)
    np.testing.assert_allclose(arrays[-1].numpy(), expected, atol=1e-5 * np.abs(expected).max())
    timer = built.time_evaluator("main", tvm.cpu(), number=1, repeat=9, min_repeat_ms=20)
    return {"run": timer(*arrays).median, "schedule": median(scheduling), "build": building}


print(json.dumps(measure(sys.argv[1], int(sys.argv[2]))))
