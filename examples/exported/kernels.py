"""The kernel that main.c calls."""

import plait


@plait.jit
def rms_norm(x, w, eps=1e-6):
    return x * plait.rsqrt((x * x).mean(-1, keepdims=True) + eps) * w
