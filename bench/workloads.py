"""The workloads, each written once over the operations that every contender supplies."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = Any  # of whichever library is being timed
Function = Callable[..., Any]
Shape = tuple[int, ...]

EPS = 1e-5


@dataclass(frozen=True)
class Ops:
    """A library's idiomatic calls. Softmax and the norms work on the last axis."""

    gelu: Callable[[Array], Array]
    silu: Callable[[Array], Array]
    rsqrt: Callable[[Array], Array]
    softmax: Callable[[Array], Array]
    layer_norm: Callable[[Array, Array, Array], Array]
    rms_norm: Callable[[Array, Array], Array]


def add(ops: Ops) -> Function:
    return lambda a, b: a + b


def bias_gelu(ops: Ops) -> Function:
    return lambda x, bias: ops.gelu(x + bias)


def swiglu(ops: Ops) -> Function:
    return lambda a, b: ops.silu(a) * b


def softmax(ops: Ops) -> Function:
    return lambda x: ops.softmax(x)


def layer_norm(ops: Ops) -> Function:
    return lambda x, weight, bias: ops.layer_norm(x, weight, bias)


def add_rms(ops: Ops) -> Function:
    def forward(x: Array, residual: Array, weight: Array) -> tuple[Array, Array]:
        h = x + residual
        return h, ops.rms_norm(h, weight)

    return forward


def rms_bwd(ops: Ops) -> Function:
    def backward(dy: Array, h: Array, weight: Array) -> tuple[Array, Array]:
        scale = ops.rsqrt((h * h).mean(-1, keepdims=True) + EPS)
        normed, weighted = h * scale, dy * weight
        dx = scale * (weighted - normed * (weighted * normed).mean(-1, keepdims=True))
        return dx, (dy * normed).sum(0)

    return backward


def col_sum(ops: Ops) -> Function:
    return lambda x: x.sum(0)


def transpose_add(ops: Ops) -> Function:
    return lambda a, b: a.T + b


def unrelated(ops: Ops) -> Function:
    """Compiled before first calls are timed, so that they leave out a library's start-up."""
    return lambda x: (x * x - 1).sum()


@dataclass(frozen=True)
class Workload:
    define: Callable[[Ops], Function]
    operands: str  # the axes of each input, where a shape is (m, n) or (n,)
    shapes: tuple[Shape, ...]  # the listed one, then the odd ones


MATRICES = ((512, 1024), (509, 1021), (1237, 389))

WORKLOADS = {
    "tiny_add": Workload(add, "n n", ((16,), (7,), (37,))),
    "decode_rms": Workload(add_rms, "mn mn n", ((1, 4096), (1, 3001), (1, 5003))),
    "bias_gelu": Workload(bias_gelu, "mn n", MATRICES),
    "swiglu": Workload(swiglu, "mn mn", MATRICES),
    "softmax": Workload(softmax, "mn", MATRICES),
    "softmax_long": Workload(softmax, "mn", ((256, 65536), (251, 65521), (37, 400009))),
    "layer_norm": Workload(layer_norm, "mn n n", MATRICES),
    "add_rms": Workload(add_rms, "mn mn n", MATRICES),
    "rms_bwd": Workload(rms_bwd, "mn mn n", MATRICES),
    "col_sum": Workload(col_sum, "mn", MATRICES),
    "transpose_add": Workload(transpose_add, "nm mn", ((1024, 2048), (1021, 2039), (1500, 777))),
}

SHAPE_SETS = {"listed": slice(0, 1), "odd": slice(1, None)}


@dataclass(frozen=True)
class Case:
    """A workload at one shape."""

    name: str
    shape: Shape

    @property
    def workload(self) -> Workload:
        return WORKLOADS[self.name]

    @property
    def shape_set(self) -> str:
        shapes = self.workload.shapes
        return next(name for name, part in SHAPE_SETS.items() if self.shape in shapes[part])

    @property
    def shape_text(self) -> str:
        return "x".join(map(str, self.shape))

    def __str__(self) -> str:
        return f"{self.name} {self.shape_text}"

    def inputs(self) -> list[NDArray[np.float32]]:
        """The same random data in every process."""
        random = np.random.default_rng(0)
        extents = {"m": self.shape[0], "n": self.shape[-1]}
        return [
            random.standard_normal([extents[axis] for axis in axes], dtype=np.float32)
            for axes in self.workload.operands.split()
        ]


def cases_of(names: Iterable[str], shape_sets: Iterable[str]) -> list[Case]:
    return [
        Case(name, shape)
        for name in names
        for shape_set in shape_sets
        for shape in WORKLOADS[name].shapes[SHAPE_SETS[shape_set]]
    ]
