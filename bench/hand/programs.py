# mypy: ignore-errors
"""Scripts and schedules that both compilers take as they stand. A script is not typed Python."""

import os
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

if os.environ.get("BENCH_COMPILER") == "tvm":
    import tvm
    from tvm.script import tirx as T
else:
    from plait.tvm.script import tirx as T

    from plait import tvm


def add(n):
    @T.prim_func(s_tir=True)
    def main(
        A: T.Buffer((n,), "float32"), B: T.Buffer((n,), "float32"), C: T.Buffer((n,), "float32")
    ):
        for i in range(n):
            with T.sblock("C"):
                vi = T.axis.spatial(n, i)
                C[vi] = A[vi] + B[vi]

    sch = tvm.s_tir.Schedule(main)
    (i,) = sch.get_loops(sch.get_sblock("C"))
    chunks, _, lanes = sch.split(i, [None, 256, 16])
    sch.vectorize(lanes)
    sch.parallel(chunks)
    return sch


def transpose(n):
    @T.prim_func(s_tir=True)
    def main(A: T.Buffer((n, n), "float32"), B: T.Buffer((n, n), "float32")):
        for i, j in T.grid(n, n):
            with T.sblock("B"):
                vi, vj = T.axis.remap("SS", [i, j])
                B[vi, vj] = A[vj, vi]

    sch = tvm.s_tir.Schedule(main)
    i, j = sch.get_loops(sch.get_sblock("B"))
    i0, i1 = sch.split(i, [None, 16])
    j0, j1 = sch.split(j, [None, 16])
    sch.reorder(i0, j0, i1, j1)
    sch.vectorize(j1)
    sch.parallel(i0)
    return sch


def row_sum(n):
    @T.prim_func(s_tir=True)
    def main(A: T.Buffer((n, n), "float32"), B: T.Buffer((n,), "float32")):
        for i, k in T.grid(n, n):
            with T.sblock("B"):
                vi, vk = T.axis.remap("SR", [i, k])
                with T.init():
                    B[vi] = T.float32(0)
                B[vi] = B[vi] + A[vi, vk]

    sch = tvm.s_tir.Schedule(main)
    total = sch.get_sblock("B")
    _, lanes = sch.split(sch.get_loops(total)[1], [None, 64])
    partial = sch.rfactor(lanes, 1)
    rows, steps, lanes = sch.get_loops(partial)
    sch.reverse_compute_at(total, rows)
    sch.vectorize(lanes)
    sch.parallel(rows)
    sch.decompose_reduction(partial, steps)
    return sch


def blur(n):
    @T.prim_func(s_tir=True)
    def main(A: T.Buffer((n + 2, n + 2), "float32"), C: T.Buffer((n, n), "float32")):
        B = T.sblock_alloc_buffer((n + 2, n), "float32")
        for i, j in T.grid(n + 2, n):
            with T.sblock("B"):
                vi, vj = T.axis.remap("SS", [i, j])
                B[vi, vj] = A[vi, vj] + A[vi, vj + 1] + A[vi, vj + 2]
        for i, j in T.grid(n, n):
            with T.sblock("C"):
                vi, vj = T.axis.remap("SS", [i, j])
                C[vi, vj] = B[vi, vj] + B[vi + 1, vj] + B[vi + 2, vj]

    sch = tvm.s_tir.Schedule(main)
    across = sch.get_sblock("B")
    i, j = sch.get_loops(sch.get_sblock("C"))
    i0, i1 = sch.split(i, [None, 32])
    j0, j1, j2 = sch.split(j, [None, 16, 16])
    sch.reorder(i0, j0, i1, j1, j2)
    sch.compute_at(across, j0)
    sch.vectorize(sch.split(sch.get_loops(across)[-1], [None, 16])[1])
    sch.vectorize(j2)
    sch.parallel(i0)
    return sch


def softmax(n):
    @T.prim_func(s_tir=True)
    def main(A: T.Buffer((n, n), "float32"), Y: T.Buffer((n, n), "float32")):
        Max = T.sblock_alloc_buffer((n,), "float32")
        Exp = T.sblock_alloc_buffer((n, n), "float32")
        Sum = T.sblock_alloc_buffer((n,), "float32")
        for i, k in T.grid(n, n):
            with T.sblock("Max"):
                vi, vk = T.axis.remap("SR", [i, k])
                with T.init():
                    Max[vi] = T.min_value("float32")
                Max[vi] = T.max(Max[vi], A[vi, vk])
        for i, j in T.grid(n, n):
            with T.sblock("Exp"):
                vi, vj = T.axis.remap("SS", [i, j])
                Exp[vi, vj] = T.exp(A[vi, vj] - Max[vi])
        for i, k in T.grid(n, n):
            with T.sblock("Sum"):
                vi, vk = T.axis.remap("SR", [i, k])
                with T.init():
                    Sum[vi] = T.float32(0)
                Sum[vi] = Sum[vi] + Exp[vi, vk]
        for i, j in T.grid(n, n):
            with T.sblock("Y"):
                vi, vj = T.axis.remap("SS", [i, j])
                Y[vi, vj] = Exp[vi, vj] / Sum[vi]

    sch = tvm.s_tir.Schedule(main)
    rows, _ = sch.get_loops(sch.get_sblock("Y"))
    for name in "Sum", "Exp", "Max":
        sch.compute_at(sch.get_sblock(name), rows)
    for name in "Exp", "Y":
        sch.vectorize(sch.split(sch.get_loops(sch.get_sblock(name))[-1], [None, 16])[1])
    sch.parallel(rows)
    return sch


def matmul(n):
    @T.prim_func(s_tir=True)
    def main(
        A: T.Buffer((n, n), "float32"),
        B: T.Buffer((n, n), "float32"),
        C: T.Buffer((n, n), "float32"),
    ):
        for i, j, k in T.grid(n, n, n):
            with T.sblock("C"):
                vi, vj, vk = T.axis.remap("SSR", [i, j, k])
                with T.init():
                    C[vi, vj] = T.float32(0)
                C[vi, vj] = C[vi, vj] + A[vi, vk] * B[vk, vj]

    sch = tvm.s_tir.Schedule(main)
    block = sch.get_sblock("C")
    i, j, k = sch.get_loops(block)
    i0, i1 = sch.split(i, [None, 4])
    j0, j1 = sch.split(j, [None, 64])
    sch.reorder(j0, i0, k, i1, j1)
    panel, tile = sch.cache_read(block, 1, "global"), sch.cache_write(block, 0, "local")
    sch.compute_at(panel, j0)
    sch.reverse_compute_at(tile, i0)
    for copy in panel, tile:
        sch.vectorize(sch.get_loops(copy)[-1])
    sch.unroll(i1)
    sch.vectorize(j1)
    sch.parallel(j0)
    sch.decompose_reduction(block, k)
    return sch


def conv2d(n, channels=64):
    @T.prim_func(s_tir=True)
    def main(
        X: T.Buffer((n + 2, n + 2, channels), "float32"),
        W: T.Buffer((3, 3, channels, channels), "float32"),
        Y: T.Buffer((n, n, channels), "float32"),
    ):
        for y, x, f, r, s, c in T.grid(n, n, channels, 3, 3, channels):
            with T.sblock("Y"):
                vy, vx, vf, vr, vs, vc = T.axis.remap("SSSRRR", [y, x, f, r, s, c])
                with T.init():
                    Y[vy, vx, vf] = T.float32(0)
                Y[vy, vx, vf] = Y[vy, vx, vf] + X[vy + vr, vx + vs, vc] * W[vr, vs, vc, vf]

    sch = tvm.s_tir.Schedule(main)
    block = sch.get_sblock("Y")
    y, x, f, r, s, c = sch.get_loops(block)
    x0, x1 = sch.split(x, [None, 4])
    sch.reorder(y, x0, r, s, c, x1, f)
    tile = sch.cache_write(block, 0, "local")
    sch.reverse_compute_at(tile, x0)
    sch.vectorize(sch.get_loops(tile)[-1])
    sch.unroll(x1)
    sch.vectorize(f)
    sch.parallel(sch.fuse(y, x0))
    sch.decompose_reduction(block, r)
    return sch


def windows(a, axes):
    return np.lib.stride_tricks.sliding_window_view(a, (3, 3), axes)


@dataclass
class Program:
    schedule: Callable
    sizes: tuple[int, int]  # the first is a multiple of the tiles, and the second is not
    input_shapes: Callable
    reference: Callable


def squares(count):
    return lambda n: [(n, n)] * count


PROGRAMS = {
    "add": Program(add, (1 << 18, 250_001), lambda n: [(n,), (n,)], np.add),
    "transpose": Program(transpose, (1024, 1001), squares(1), np.transpose),
    "row_sum": Program(row_sum, (1024, 1001), squares(1), lambda a: a.sum(1)),
    "blur": Program(
        blur, (1024, 1001), lambda n: [(n + 2, n + 2)], lambda a: windows(a, (0, 1)).sum((2, 3))
    ),
    "softmax": Program(
        softmax, (1024, 1001), squares(1), lambda a: np.exp(a) / np.exp(a).sum(1, keepdims=True)
    ),
    "matmul": Program(matmul, (1024, 1001), squares(2), np.matmul),
    "conv2d": Program(
        conv2d,
        (56, 57),
        lambda n: [(n + 2, n + 2, 64), (3, 3, 64, 64)],
        lambda x, w: np.einsum("yxcrs,rscf->yxf", windows(x, (0, 1)), w, optimize=True),
    ),
}
