"""How each library runs a workload. A process imports only the library that it times."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bench.workloads import EPS, Array, Function, Ops


@dataclass(frozen=True)
class Contender:
    version: str
    ops: Ops
    compile: Callable[[Function], Function]  # the result returns once its outputs are ready
    from_numpy: Callable[[Any], Array] = np.asarray


def numpy_ops() -> Ops:
    """The reference, when it is given float64."""

    def softmax(x: Array) -> Array:
        powers = np.exp(x - x.max(-1, keepdims=True))
        return powers / powers.sum(-1, keepdims=True)

    def rms_norm(x: Array, weight: Array) -> Array:
        return x / np.sqrt((x * x).mean(-1, keepdims=True) + EPS) * weight

    return Ops(
        gelu=lambda x: x * np.vectorize(math.erfc)(-x / math.sqrt(2)) / 2,
        silu=lambda x: x / (1 + np.exp(-x)),
        rsqrt=lambda x: x**-0.5,
        softmax=softmax,
        layer_norm=lambda x, weight, bias: rms_norm(x - x.mean(-1, keepdims=True), weight) + bias,
        rms_norm=rms_norm,
    )


def plait_on_numpy() -> Contender:
    from importlib.metadata import version

    import plait

    ops = Ops(
        gelu=plait.gelu,
        silu=plait.silu,
        rsqrt=plait.rsqrt,
        softmax=plait.softmax,
        layer_norm=lambda x, weight, bias: plait.layer_norm(x, weight, bias, EPS),
        rms_norm=lambda x, weight: plait.rms_norm(x, weight, EPS),
    )
    return Contender(f"Plait {version('plait')}", ops, plait.jit)


def plait_on_torch() -> Contender:
    return replace(plait_on_numpy(), from_numpy=eager().from_numpy)


def eager() -> Contender:
    import torch
    from torch.nn import functional

    torch.set_grad_enabled(False)
    ops = Ops(
        gelu=functional.gelu,
        silu=functional.silu,
        rsqrt=torch.rsqrt,
        softmax=lambda x: torch.softmax(x, -1),
        layer_norm=lambda x, w, bias: functional.layer_norm(x, w.shape, w, bias, EPS),
        rms_norm=lambda x, w: functional.rms_norm(x, w.shape, w, EPS),
    )
    return Contender(f"PyTorch {torch.__version__}", ops, lambda function: function, torch.tensor)


def inductor() -> Contender:
    import torch
    from torch._inductor.cpu_vec_isa import pick_vec_isa

    if not pick_vec_isa():
        raise RuntimeError("Inductor would emit scalar code; check that g++ is installed and works")

    def compile(function: Function) -> Any:
        torch.compiler.reset()  # no earlier shape's guards to try first
        return torch.compile(function, dynamic=False, fullgraph=True)

    return replace(
        eager(), version=f"Inductor on {str(pick_vec_isa()).split()[0]}", compile=compile
    )


def xla() -> Contender:
    import jax

    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_cpu_enable_async_dispatch", False)  # saves a hand-over between threads

    def compile(function: Function) -> Function:
        compiled = jax.jit(function)

        def call(*args: Array) -> Any:
            result = compiled(*args)
            (result[-1] if type(result) is tuple else result).block_until_ready()
            return result

        return call

    ops = Ops(
        gelu=lambda x: jax.nn.gelu(x, approximate=False),
        silu=jax.nn.silu,
        rsqrt=jax.lax.rsqrt,
        softmax=jax.nn.softmax,
        layer_norm=lambda x, weight, bias: jax.nn.standardize(x, epsilon=EPS) * weight + bias,
        rms_norm=lambda x, weight: (
            x * jax.lax.rsqrt((x * x).mean(-1, keepdims=True) + EPS) * weight
        ),
    )
    return Contender(
        f"JAX {jax.__version__}", ops, compile, lambda x: jax.numpy.array(x).block_until_ready()
    )


OURS = {"plait": plait_on_numpy, "plait-torch": plait_on_torch}
PEERS = {"eager": eager, "inductor": inductor, "xla": xla}
CONTENDERS = OURS | PEERS
