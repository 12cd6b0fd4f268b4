"""Scripts to schedule, each with the same computation in NumPy.

A reference changes its arrays in place, as the script does. The data are small integers, so a
schedule that only reassociates gives the very same bits.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from plait.script import T


class Case(NamedTuple):
    func: Any
    reference: Callable[..., None]


CASES: dict[str, Case] = {}


def case(reference, name=None):
    def declare(func):
        CASES[name or str(func.attrs["global_symbol"])] = Case(func, reference)
        return func

    return declare


def computes(formula, name=None):
    """For a script whose last argument is a formula of the others."""
    return case(lambda *arrays: np.copyto(arrays[-1], formula(*arrays[:-1]), "unsafe"), name)


# ---- Contractions ----


def make_matmul(m, n, depth, dtype="float32"):
    @T.prim_func(s_tir=True)
    def matmul(
        A: T.Buffer((m, depth), dtype), B: T.Buffer((depth, n), dtype), C: T.Buffer((m, n), dtype)
    ):
        for i, j, k in T.grid(m, n, depth):
            with T.sblock("C"):
                vi, vj, vk = T.axis.remap("SSR", [i, j, k])
                with T.init():
                    C[vi, vj] = T.Cast(dtype, 0)
                C[vi, vj] = C[vi, vj] + A[vi, vk] * B[vk, vj]

    return matmul


matmul = computes(np.matmul)(make_matmul(8, 16, 12))
odd_matmul = computes(np.matmul, "odd_matmul")(make_matmul(7, 19, 5, "int32"))


@computes(np.matmul)
@T.prim_func(s_tir=True)
def symbolic_matmul(a: T.handle, b: T.handle, c: T.handle):
    m, n, depth = T.int32(), T.int32(), T.int32()
    A = T.match_buffer(a, (m, depth))
    B = T.match_buffer(b, (depth, n))
    C = T.match_buffer(c, (m, n))
    for i, j, k in T.grid(m, n, depth):
        with T.sblock("C"):
            vi, vj, vk = T.axis.remap("SSR", [i, j, k])
            with T.init():
                C[vi, vj] = T.float32(0)
            C[vi, vj] = C[vi, vj] + A[vi, vk] * B[vk, vj]


@computes(lambda a, b, bias: np.maximum(a @ b + bias, 0))
@T.prim_func(s_tir=True)
def dense(A: T.Buffer((8, 12)), B: T.Buffer((12, 16)), bias: T.Buffer((16,)), D: T.Buffer((8, 16))):
    C = T.sblock_alloc_buffer((8, 16))
    for i, j, k in T.grid(8, 16, 12):
        with T.sblock("C"):
            vi, vj, vk = T.axis.remap("SSR", [i, j, k])
            with T.init():
                C[vi, vj] = T.float32(0)
            C[vi, vj] = C[vi, vj] + A[vi, vk] * B[vk, vj]
    for i, j in T.grid(8, 16):
        with T.sblock("D"):
            vi, vj = T.axis.remap("SS", [i, j])
            D[vi, vj] = T.max(C[vi, vj] + bias[vj], T.float32(0))


@case(lambda a, b, c: np.add(c, a @ b, out=c))
@T.prim_func(s_tir=True)
def accumulate(A: T.Buffer((6, 8)), B: T.Buffer((8, 10)), C: T.Buffer((6, 10))):
    for i, j, k in T.grid(6, 10, 8):
        with T.sblock("C"):
            vi, vj, vk = T.axis.remap("SSR", [i, j, k])
            C[vi, vj] = C[vi, vj] + A[vi, vk] * B[vk, vj]


def convolve(x, w):
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(x, 1)[1:-1], (3, 3), (1, 2))
    return np.einsum("cyxrs,fcrs->fyx", windows, w)


@computes(convolve)
@T.prim_func(s_tir=True)
def convolution(X: T.Buffer((2, 5, 6)), W: T.Buffer((3, 2, 3, 3)), Y: T.Buffer((3, 5, 6))):
    P = T.sblock_alloc_buffer((2, 7, 8))
    for c, y, x in T.grid(2, 7, 8):
        with T.sblock("P"):
            vc, vy, vx = T.axis.remap("SSS", [c, y, x])
            P[vc, vy, vx] = T.if_then_else(
                vy >= 1 and vy < 6 and vx >= 1 and vx < 7, X[vc, vy - 1, vx - 1], T.float32(0)
            )
    for f, y, x, c, r, s in T.grid(3, 5, 6, 2, 3, 3):
        with T.sblock("Y"):
            vf, vy, vx, vc, vr, vs = T.axis.remap("SSSRRR", [f, y, x, c, r, s])
            with T.init():
                Y[vf, vy, vx] = T.float32(0)
            Y[vf, vy, vx] = Y[vf, vy, vx] + P[vc, vy + vr, vx + vs] * W[vf, vc, vr, vs]


# ---- Reductions ----


@computes(lambda a: a.sum(1) + 5)
@T.prim_func(s_tir=True)
def row_sum(A: T.Buffer((6, 24)), B: T.Buffer((6,))):
    for i, k in T.grid(6, 24):
        with T.sblock("B"):
            vi, vk = T.axis.remap("SR", [i, k])
            with T.init():
                B[vi] = T.float32(5)  # not the identity, so it must be added just once
            B[vi] = B[vi] + A[vi, vk]


@computes(np.max)
@T.prim_func(s_tir=True)
def greatest(A: T.Buffer((5, 21), "int32"), B: T.Buffer((), "int32")):
    for i, j in T.grid(5, 21):
        with T.sblock("B"):
            vi, vj = T.axis.remap("RR", [i, j])
            with T.init():
                B[()] = T.min_value("int32")
            B[()] = T.max(B[()], A[vi, vj])


def center(a):
    shifted = a - a.max(1, keepdims=True)
    return shifted * shifted.sum(1, keepdims=True)


@computes(center)
@T.prim_func(s_tir=True)
def normalize(A: T.Buffer((6, 20)), D: T.Buffer((6, 20))):
    M = T.sblock_alloc_buffer((6,))
    E = T.sblock_alloc_buffer((6, 20))
    S = T.sblock_alloc_buffer((6,))
    for i, k in T.grid(6, 20):
        with T.sblock("M"):
            vi, vk = T.axis.remap("SR", [i, k])
            with T.init():
                M[vi] = T.min_value("float32")
            M[vi] = T.max(M[vi], A[vi, vk])
    for i, j in T.grid(6, 20):
        with T.sblock("E"):
            vi, vj = T.axis.remap("SS", [i, j])
            E[vi, vj] = A[vi, vj] - M[vi]
    for i, k in T.grid(6, 20):
        with T.sblock("S"):
            vi, vk = T.axis.remap("SR", [i, k])
            with T.init():
                S[vi] = T.float32(0)
            S[vi] = S[vi] + E[vi, vk]
    for i, j in T.grid(6, 20):
        with T.sblock("D"):
            vi, vj = T.axis.remap("SS", [i, j])
            D[vi, vj] = E[vi, vj] * S[vi]


@computes(lambda a: a * (a * a).sum(1, keepdims=True))
@T.prim_func(s_tir=True)
def symbolic_scale(a: T.handle, c: T.handle):
    m, n = T.int64(), T.int64()
    A = T.match_buffer(a, (m, n))
    C = T.match_buffer(c, (m, n))
    S = T.sblock_alloc_buffer((m,))
    for i, k in T.grid(m, n):
        with T.sblock("S"):
            vi, vk = T.axis.remap("SR", [i, k])
            with T.init():
                S[vi] = T.float32(0)
            S[vi] = S[vi] + A[vi, vk] * A[vi, vk]
    for i, j in T.grid(m, n):
        with T.sblock("C"):
            vi, vj = T.axis.remap("SS", [i, j])
            C[vi, vj] = A[vi, vj] * S[vi]


@computes(lambda a: a.sum(0) * 2 - (a * a).sum(0))
@T.prim_func(s_tir=True)
def moments(A: T.Buffer((10, 9)), C: T.Buffer((9,))):
    S = T.sblock_alloc_buffer((9,))
    Q = T.sblock_alloc_buffer((9,))
    for j, k in T.grid(9, 10):
        with T.sblock("SQ"):
            vj, vk = T.axis.remap("SR", [j, k])
            with T.init():
                S[vj] = T.float32(0)
                Q[vj] = T.float32(0)
            S[vj] = S[vj] + A[vk, vj]
            Q[vj] = Q[vj] + A[vk, vj] * A[vk, vj]
    for j in range(9):
        with T.sblock("C"):
            vj = T.axis.spatial(9, j)
            C[vj] = S[vj] * T.float32(2) - Q[vj]


@computes(lambda a: np.tril(a).sum(1))
@T.prim_func(s_tir=True)
def triangle(A: T.Buffer((9, 9)), B: T.Buffer((9,))):
    for i in range(9):
        for k in range(i + 1):
            with T.sblock("B"):
                vi = T.axis.spatial(9, i)
                vk = T.axis.reduce(9, k)
                with T.init():
                    B[vi] = T.float32(0)
                B[vi] = B[vi] + A[vi, vk]


# ---- Pipelines ----


@computes(lambda a: a * 2 + 1)
@T.prim_func(s_tir=True)
def two_stages(A: T.Buffer((12, 20)), C: T.Buffer((12, 20))):
    B = T.sblock_alloc_buffer((12, 20))
    for i, j in T.grid(12, 20):
        with T.sblock("B"):
            vi, vj = T.axis.remap("SS", [i, j])
            B[vi, vj] = A[vi, vj] * T.float32(2)
    for i, j in T.grid(12, 20):
        with T.sblock("C"):
            vi, vj = T.axis.remap("SS", [i, j])
            C[vi, vj] = B[vi, vj] + T.float32(1)


def box(a):
    rows = a[:, :-2] + a[:, 1:-1] + a[:, 2:]
    return rows[:-2] + rows[1:-1] + rows[2:]


@computes(box)
@T.prim_func(s_tir=True)
def blur(A: T.Buffer((11, 19)), Y: T.Buffer((9, 17))):
    X = T.sblock_alloc_buffer((11, 17))
    for i, j in T.grid(11, 17):
        with T.sblock("X"):
            vi, vj = T.axis.remap("SS", [i, j])
            X[vi, vj] = A[vi, vj] + A[vi, vj + 1] + A[vi, vj + 2]
    for i, j in T.grid(9, 17):
        with T.sblock("Y"):
            vi, vj = T.axis.remap("SS", [i, j])
            Y[vi, vj] = X[vi, vj] + X[vi + 1, vj] + X[vi + 2, vj]


@computes(lambda a: (a * a)[np.minimum(np.arange(len(a)) + 1, len(a) - 1)] - a * a)
@T.prim_func(s_tir=True)
def symbolic_difference(a: T.handle, c: T.handle):
    n = T.int32()
    A = T.match_buffer(a, (n,))
    C = T.match_buffer(c, (n,))
    B = T.sblock_alloc_buffer((n,))
    for i in range(n):
        with T.sblock("B"):
            vi = T.axis.spatial(n, i)
            B[vi] = A[vi] * A[vi]
    for i in range(n):
        with T.sblock("C"):
            vi = T.axis.spatial(n, i)
            C[vi] = B[T.min(vi + 1, n - 1)] - B[vi]


@computes(lambda a: (a + 1).T * 2 - (a + 1)[::-1] * 3)
@T.prim_func(s_tir=True)
def diamond(A: T.Buffer((8, 8)), E: T.Buffer((8, 8))):
    B = T.sblock_alloc_buffer((8, 8))
    C = T.sblock_alloc_buffer((8, 8))
    D = T.sblock_alloc_buffer((8, 8))
    for i, j in T.grid(8, 8):
        with T.sblock("B"):
            vi, vj = T.axis.remap("SS", [i, j])
            B[vi, vj] = A[vi, vj] + T.float32(1)
    for i, j in T.grid(8, 8):
        with T.sblock("C"):
            vi, vj = T.axis.remap("SS", [i, j])
            C[vi, vj] = B[vj, vi] * T.float32(2)
    for i, j in T.grid(8, 8):
        with T.sblock("D"):
            vi, vj = T.axis.remap("SS", [i, j])
            D[7 - vi, vj] = B[vi, vj] * T.float32(3)
    for i, j in T.grid(8, 8):
        with T.sblock("E"):
            vi, vj = T.axis.remap("SS", [i, j])
            E[vi, vj] = C[vi, vj] - D[vi, vj]


@computes(lambda a: np.repeat((a + 1).ravel()[::3] * 2, 2))
@T.prim_func(s_tir=True)
def resample(A: T.Buffer((6, 7)), D: T.Buffer((28,))):
    B = T.sblock_alloc_buffer((42,))
    C = T.sblock_alloc_buffer((14,))
    for i, j in T.grid(6, 7):
        with T.sblock("B"):
            vi, vj = T.axis.remap("SS", [i, j])
            B[vi * 7 + vj] = A[vi, vj] + T.float32(1)
    for i in range(14):
        with T.sblock("C"):
            vi = T.axis.spatial(14, i)
            C[vi] = B[vi * 3] * T.float32(2)
    for i in range(28):
        with T.sblock("D"):
            vi = T.axis.spatial(28, i)
            D[vi] = C[vi // 2]


@computes(lambda a, b: np.concatenate([a + 1, b * 2]) - 3)
@T.prim_func(s_tir=True)
def concatenate(A: T.Buffer((5, 6)), B: T.Buffer((7, 6)), D: T.Buffer((12, 6))):
    C = T.sblock_alloc_buffer((12, 6))
    for i, j in T.grid(5, 6):
        with T.sblock("top"):
            vi, vj = T.axis.remap("SS", [i, j])
            C[vi, vj] = A[vi, vj] + T.float32(1)
    for i, j in T.grid(7, 6):
        with T.sblock("bottom"):
            vi, vj = T.axis.remap("SS", [i, j])
            C[vi + 5, vj] = B[vi, vj] * T.float32(2)
    for i, j in T.grid(12, 6):
        with T.sblock("D"):
            vi, vj = T.axis.remap("SS", [i, j])
            D[vi, vj] = C[vi, vj] - T.float32(3)


def run_checkerboard(a, b, c):
    is_written = np.add.outer(range(6), range(10)) % 2 == 0
    b[is_written] = a[is_written] + 1
    c[:, ::2] = b[:, :5] * 2


@case(run_checkerboard)
@T.prim_func(s_tir=True)
def checkerboard(A: T.Buffer((6, 10)), B: T.Buffer((6, 10)), C: T.Buffer((6, 10))):
    for i, j in T.grid(6, 10):
        with T.sblock("B"):
            vi, vj = T.axis.remap("SS", [i, j])
            T.where((i + j) % 2 == 0)
            B[vi, vj] = A[vi, vj] + T.float32(1)
    for i, j in T.grid(6, 5):
        with T.sblock("C"):
            vi, vj = T.axis.remap("SS", [i, j])
            C[vi, vj * 2] = B[vi, vj] * T.float32(2)


def run_branches(a, c):
    doubled = np.where(a > 0, a * 2, -1)
    np.copyto(c, doubled + 1, where=doubled < 5)


@case(run_branches)
@T.prim_func(s_tir=True)
def branches(A: T.Buffer((4, 18)), C: T.Buffer((4, 18))):
    B = T.sblock_alloc_buffer((4, 18))
    for i, j in T.grid(4, 18):
        with T.sblock("B"):
            vi, vj = T.axis.remap("SS", [i, j])
            if A[vi, vj] > T.float32(0):
                B[vi, vj] = A[vi, vj] * T.float32(2)
            else:
                B[vi, vj] = T.float32(-1)
    for i, j in T.grid(4, 18):
        with T.sblock("C"):
            vi, vj = T.axis.remap("SS", [i, j])
            if B[vi, vj] < T.float32(5):
                C[vi, vj] = B[vi, vj] + T.float32(1)


@computes(lambda a, keys: (a + 1)[keys % 6])
@T.prim_func(s_tir=True)
def gather(A: T.Buffer((6, 8)), K: T.Buffer((10,), "int32"), C: T.Buffer((10, 8))):
    B = T.sblock_alloc_buffer((6, 8))
    for i, j in T.grid(6, 8):
        with T.sblock("B"):
            vi, vj = T.axis.remap("SS", [i, j])
            B[vi, vj] = A[vi, vj] + T.float32(1)
    for i, j in T.grid(10, 8):
        with T.sblock("C"):
            vi, vj = T.axis.remap("SS", [i, j])
            C[vi, vj] = B[K[vi] % 6, vj]


@computes(lambda a: a.sum(1, keepdims=True) - a)
@T.prim_func(s_tir=True)
def nested(A: T.Buffer((6, 12)), C: T.Buffer((6, 12))):
    S = T.sblock_alloc_buffer((6,))
    for i in range(6):
        with T.sblock("row"):
            vi = T.axis.spatial(6, i)
            for k in range(12):
                with T.sblock("S"):
                    vk = T.axis.reduce(12, k)
                    with T.init():
                        S[vi] = T.float32(0)
                    S[vi] = S[vi] + A[vi, vk]
            for j in range(12):
                with T.sblock("C"):
                    vj = T.axis.spatial(12, j)
                    C[vi, vj] = S[vi] - A[vi, vj]


@case(lambda a, c: np.copyto(c[::2], a[::2, ::-1] + 1))
@T.prim_func(s_tir=True)
def even_rows(A: T.Buffer((5, 18)), C: T.Buffer((5, 18))):
    R = T.sblock_alloc_buffer((18,))
    for i in range(5):
        for j in range(18):
            with T.sblock("R"):
                vi, vj = T.axis.remap("SS", [i, j])
                R[vj] = A[vi, vj] + T.float32(1)
        if i % 2 == 0:
            for j in range(18):
                with T.sblock("C"):
                    vi, vj = T.axis.remap("SS", [i, j])
                    C[vi, vj] = R[17 - vj]


@computes(lambda a, n: np.sum(a, 1, where=np.arange(8) < n[:, None] + 3) + 1)
@T.prim_func(s_tir=True)
def ragged(A: T.Buffer((5, 8)), N: T.Buffer((5,), "int32"), S: T.Buffer((5,))):
    for i in range(5):
        for k in range(T.max(N[i] + 3, 0)):
            with T.sblock("S"):
                vi = T.axis.spatial(5, i)
                vk = T.axis.reduce(8, k)
                with T.init():
                    S[vi] = T.float32(1)
                S[vi] = S[vi] + A[vi, vk]


# ---- Updates in place ----


@case(lambda a: np.add(a, 1, out=a))
@T.prim_func(s_tir=True)
def increment(A: T.Buffer((6, 18))):
    for i, j in T.grid(6, 18):
        with T.sblock("A"):
            vi, vj = T.axis.remap("SS", [i, j])
            A[vi, vj] = A[vi, vj] + T.float32(1)


def run_skew(a):
    for i in range(7):
        a[i + 1, :-1] = a[i, 1:] + 1


@case(run_skew)
@T.prim_func(s_tir=True)
def skew(A: T.Buffer((8, 10))):
    for i, j in T.grid(7, 9):
        with T.sblock("A"):
            vi, vj = T.axis.remap("SS", [i, j])
            A[vi + 1, vj] = A[vi, vj + 1] + T.float32(1)


def run_wavefront(a):
    for i, j in np.ndindex(6, 8):
        a[i + 1, j + 1] = a[i, j + 1] - a[i + 1, j] + a[i + 1, j + 1]


@case(run_wavefront)
@T.prim_func(s_tir=True)
def wavefront(A: T.Buffer((7, 9), "int32")):
    for i, j in T.grid(6, 8):
        with T.sblock("A"):
            vi, vj = T.axis.remap("SS", [i, j])
            A[vi + 1, vj + 1] = A[vi, vj + 1] - A[vi + 1, vj] + A[vi + 1, vj + 1]


@computes(lambda a: np.cumsum(a, 1) * 2)
@T.prim_func(s_tir=True)
def scan(A: T.Buffer((5, 18)), C: T.Buffer((5, 18))):
    B = T.sblock_alloc_buffer((5, 18))
    for i, j in T.grid(5, 18):
        with T.sblock("B"):
            vi, vj = T.axis.remap("SS", [i, j])
            B[vi, vj] = T.if_then_else(vj > 0, B[vi, vj - 1], T.float32(0)) + A[vi, vj]
    for i, j in T.grid(5, 18):
        with T.sblock("C"):
            vi, vj = T.axis.remap("SS", [i, j])
            C[vi, vj] = B[vi, vj] * T.float32(2)


def run_overwrite(a, c):
    b = a + 1
    a *= 3
    c[:] = b[::-1] - a


@case(run_overwrite)
@T.prim_func(s_tir=True)
def overwrite(A: T.Buffer((6, 8)), C: T.Buffer((6, 8))):
    B = T.sblock_alloc_buffer((6, 8))
    for i, j in T.grid(6, 8):
        with T.sblock("B"):
            vi, vj = T.axis.remap("SS", [i, j])
            B[vi, vj] = A[vi, vj] + T.float32(1)
    for i, j in T.grid(6, 8):
        with T.sblock("A"):
            vi, vj = T.axis.remap("SS", [i, j])
            A[vi, vj] = A[vi, vj] * T.float32(3)
    for i, j in T.grid(6, 8):
        with T.sblock("C"):
            vi, vj = T.axis.remap("SS", [i, j])
            C[vi, vj] = B[5 - vi, vj] - A[vi, vj]


def run_jacobi(a):
    for _ in range(3):
        a[1:-1] = a[:-2] + a[2:] - 1


@case(run_jacobi)
@T.prim_func(s_tir=True)
def jacobi(A: T.Buffer((20,))):
    B = T.sblock_alloc_buffer((18,))
    for _t in range(3):
        for i in range(18):
            with T.sblock("B"):
                vi = T.axis.spatial(18, i)
                B[vi] = A[vi] + A[vi + 2]
        for i in range(18):
            with T.sblock("A"):
                vi = T.axis.spatial(18, i)
                A[vi + 1] = B[vi] - T.float32(1)


@case(lambda a: np.copyto(a[:-1], a[1:] * 2))
@T.prim_func(s_tir=True)
def symbolic_shift(a: T.handle):
    m, n = T.int32(), T.int32()
    A = T.match_buffer(a, (m, n))
    for i, j in T.grid(m - 1, n):
        with T.sblock("A"):
            vi, vj = T.axis.remap("SS", [i, j])
            A[vi, vj] = A[vi + 1, vj] * T.float32(2)


@case(lambda keys, counts: np.add.at(counts, keys % 4, 1))
@T.prim_func(s_tir=True)
def histogram(K: T.Buffer((3, 12), "int32"), H: T.Buffer((4,), "int32")):
    for i, j in T.grid(3, 12):
        with T.sblock("H"):
            vi, vj = T.axis.remap("SS", [i, j])
            H[K[vi, vj] % 4] = H[K[vi, vj] % 4] + 1


# ---- Axes whose labels mislead ----


@computes(lambda a: a[-1, -1])
@T.prim_func(s_tir=True)
def last_wins(A: T.Buffer((4, 18)), B: T.Buffer((1,))):
    for i, j in T.grid(4, 18):
        with T.sblock("B"):
            vi, vj = T.axis.remap("SS", [i, j])
            B[0] = A[vi, vj]


@computes(lambda a: a.reshape(5, 12) @ 2 ** np.arange(12)[::-1])
@T.prim_func(s_tir=True)
def horner(A: T.Buffer((5, 3, 4), "int32"), B: T.Buffer((5,), "int32")):
    for i, k, m in T.grid(5, 3, 4):
        with T.sblock("B"):
            vi, vk, vm = T.axis.remap("SRR", [i, k, m])
            with T.init():
                B[vi] = 0
            B[vi] = B[vi] * 2 + A[vi, vk, vm]


@case(lambda a, b: np.add(b, a.sum(1), out=b))
@T.prim_func(s_tir=True)
def unlabelled_sum(A: T.Buffer((6, 20)), B: T.Buffer((6,))):
    for i, k in T.grid(6, 20):
        with T.sblock("B"):
            vi, vk = T.axis.remap("SS", [i, k])
            B[vi] = B[vi] + A[vi, vk]


def run_overlap_add(a, b):
    for k in range(4):
        b[k : k + 17] += a[:, k]


@case(run_overlap_add)
@T.prim_func(s_tir=True)
def overlap_add(A: T.Buffer((17, 4)), B: T.Buffer((20,))):
    for i, k in T.grid(17, 4):
        with T.sblock("B"):
            vi, vk = T.axis.remap("SR", [i, k])
            B[vi + vk] = B[vi + vk] + A[vi, vk]


def run_running_sum(a, b, c):
    c[:] = np.cumsum(a, 1)
    b[:] = c[:, -1]


@case(run_running_sum)
@T.prim_func(s_tir=True)
def running_sum(A: T.Buffer((4, 18)), B: T.Buffer((4,)), C: T.Buffer((4, 18))):
    for i, k in T.grid(4, 18):
        with T.sblock("B"):
            vi, vk = T.axis.remap("SR", [i, k])
            with T.init():
                B[vi] = T.float32(0)
            B[vi] = B[vi] + A[vi, vk]
        with T.sblock("C"):
            vi, vk = T.axis.remap("SS", [i, k])
            C[vi, vk] = B[vi]
