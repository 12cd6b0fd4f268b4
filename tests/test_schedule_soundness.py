"""Steps that would change a result are refused, whatever the labels say; safe ones are not."""

import re

import numpy as np
import pytest

import plait
from loop_programs import (
    accumulate,
    blur,
    checkerboard,
    concatenate,
    dense,
    diamond,
    gather,
    histogram,
    horner,
    increment,
    jacobi,
    last_wins,
    make_matmul,
    matmul,
    normalize,
    odd_matmul,
    overlap_add,
    overwrite,
    resample,
    running_sum,
    scan,
    skew,
    symbolic_matmul,
    symbolic_shift,
    triangle,
    two_stages,
    unlabelled_sum,
    wavefront,
)
from plait.script import T
from scheduling import assert_computes, case_of, check, refused, start

# The function, the step with its loops written as block.position, and words of the reason.
REFUSALS = [
    (skew, "reorder A.1 A.0", "'A' 'i' reverse"),
    (horner, "reorder B.2 B.1", "'B' 'k' reverse"),
    (triangle, "reorder B.1 B.0", "'k' extent"),
    (matmul, "reorder C.0 C.0", "'i' twice"),
    (two_stages, "reorder B.0 C.1", "'i' nest"),
    (last_wins, "parallel B.0", "'B' 'i'"),
    (last_wins, "vectorize B.1", "'B' 'j'"),
    (skew, "parallel A.0", "'A' 'i'"),
    (wavefront, "vectorize A.1", "'A' 'j'"),
    (scan, "vectorize B.1", "'B' 'j'"),
    (histogram, "parallel H.0", "'H' 'i'"),
    (histogram, "vectorize H.1", "'H' 'j'"),
    (overlap_add, "parallel B.0", "'B' 'i'"),
    (unlabelled_sum, "parallel B.1", "'B' 'k'"),
    (running_sum, "vectorize B.1", "'B' 'k'"),
    (symbolic_shift, "parallel A.0", "'A' 'i'"),
    (jacobi, "parallel A.0", "'_t'"),
    (matmul, "parallel C.2", "'C' 'k' rfactor"),
    (symbolic_matmul, "unroll C.0", "'i' constant split"),
    (matmul, "fuse C.0 C.2", "'i' 'k'"),
    (triangle, "fuse B.0 B.1", "'k' extent"),
    (diamond, "merge B.0 C.0", "'B' 'C'"),
    (blur, "merge X.0 Y.0", "'i' extent"),
    (jacobi, "compute_with B.1 A.1", "'A' 'B'"),
    (overwrite, "compute_at B C.0", "'B' 'A'"),
    (diamond, "compute_at B C.0", "'B' 'D'"),
    (scan, "compute_at B C.1", "'B'"),
    (matmul, "compute_at C C.0", "'C' 'i'"),
    (dense, "reverse_compute_at D C.2", "'D' 'C' finished"),
    (diamond, "reverse_compute_at E C.0", "'E' 'D'"),
    (overwrite, "compute_inline B", "'B' 'A'"),
    (dense, "compute_inline C", "'C'"),
    (scan, "compute_inline B", "'B'"),
    (concatenate, "compute_inline top", "'top'"),
    (checkerboard, "compute_inline B", "'B'"),
    (two_stages, "compute_inline C", "'C'"),
    (dense, "reverse_compute_inline D", "'D' 'C'"),
    (blur, "reverse_compute_inline Y", "'Y' 'X'"),
    (gather, "reverse_compute_inline C", "'C' 'B'"),
    (resample, "reverse_compute_inline D", "'D' 'C'"),
    (two_stages, "decompose_reduction B B.0", "'B' init"),
    (horner, "decompose_reduction B B.2", "'B' 'k'"),
    (horner, "rfactor B.1", "'B'"),
    (matmul, "rfactor C.0", "'C' 'i'"),
    (running_sum, "rfactor B.1", "'k'"),
    (scan, "stream nothing", "'nothing' 'B' 'C'"),
]


@pytest.mark.parametrize(
    ("func", "step", "words"),
    REFUSALS,
    ids=[f"{func.attrs['global_symbol']}: {step}" for func, step, _ in REFUSALS],
)
def test_a_refusal_gives_its_reason_and_changes_nothing(func, step, words):
    sch = plait.Schedule(func)
    primitive, *operands = step.split()
    operands = [sch.get_loops(x[:-2])[int(x[-1])] if "." in x else x for x in operands]
    refused(sch, words, primitive, *operands)


@pytest.mark.parametrize(
    ("factors", "words"),
    [([None, None], "None"), ([None, 0], "0"), ([-2, None], "-2"), ([3, 5], "15 16"), ([], "")],
)
def test_split_refuses_factors_that_do_not_cover_the_loop(factors, words):
    sch, _, j, _ = start(matmul, "C")
    refused(sch, f"'j' {words}", "split", j, factors)


def test_a_predicate_is_dropped_only_where_it_always_holds():
    for func in odd_matmul, symbolic_matmul:
        sch, _, j, _ = start(func, "C")
        sch.split(j, [None, 4], disable_predication=True)
        check(sch, func)


def test_a_map_that_loses_elements_is_refused_even_if_assumed_injective():
    sch = plait.Schedule(two_stages)
    for index_map in (lambda i, j: (i, j // 2), lambda i, j: i * 19 + j, lambda i, j: (i, i)):
        refused(sch, "'B'", "transform_layout", "B", "B", index_map, 0)
        refused(
            sch,
            "'B'",
            "transform_layout",
            "B",
            ("write", 0),
            index_map,
            0,
            assume_injective_transform=True,
        )
        refused(sch, "'B'", "transform_block_layout", "B", index_map)
    refused(sch, "2 1", "transform_layout", "B", "B", lambda i: i)


def test_the_axes_of_a_recurrence_keep_their_order():
    refused(plait.Schedule(skew), "'A'", "transform_block_layout", "A", lambda i, j: (j, i))


def test_padding_does_not_enter_a_maximum():
    refused(plait.Schedule(normalize), "'M' 'vk' sum", "pad_einsum", "M", [1, 8])


def test_a_consumer_does_not_run_without_its_halo():
    sch, i, _ = start(blur, "X")
    refused(sch, "'Y' 'i_0'", "reverse_compute_at", "Y", sch.split(i, [None, 4])[0])


# ---- Safe steps on programs that update in place ----


def test_an_update_in_place_is_parallel():
    sch, i, j = start(increment, "A")
    sch.parallel(i)
    sch.vectorize(j)
    check(sch, increment)


def test_the_loop_that_carries_no_dependence_is_parallel():
    for func, block, position in (skew, "A", 1), (scan, "B", 0), (symbolic_shift, "A", 1):
        sch, *loops = start(func, block)
        (sch.vectorize if position else sch.parallel)(loops[position])
        check(sch, func)


def test_a_wavefront_may_be_tiled():
    sch, i, j = start(wavefront, "A")
    (i0, i1), (j0, j1) = sch.split(i, [None, 4]), sch.split(j, [None, 3])
    sch.reorder(i0, j0, i1, j1)
    check(sch, wavefront)


def test_a_recurrence_may_change_places_with_an_independent_loop():
    sch, i, k, m = start(horner, "B")
    sch.reorder(k, m, i)
    sch.vectorize(i)
    check(sch, horner)


def test_loop_kinds_may_be_set_after_decompose_reduction():
    sch, i, j, k = start(matmul, "C")
    sch.decompose_reduction("C", j)
    sch.reorder(k, j)
    sch.parallel(i)
    sch.vectorize(j)
    check(sch, matmul)


@pytest.mark.parametrize("func", [accumulate, increment, skew, histogram, checkerboard])
def test_cache_write_copies_in_what_the_block_reads_or_skips(func):
    sch = plait.Schedule(func)
    sch.cache_write(sch.get_child_blocks("root")[0], 0, "local")
    check(sch, func)


# ---- Where TVM is weak in other ways ----


def test_full_tiles_stay_vectorised_after_a_split_that_does_not_divide():
    def vector_multiplies(n):
        sch, _, j, k = start(make_matmul(4, n, 8), "C")
        outer, inner = sch.split(j, [None, 16])
        sch.reorder(outer, k, inner)
        sch.vectorize(inner)
        return set(re.findall(r"\bf32x\d+\b", plait.build(sch.mod).source()))

    assert vector_multiplies(64) and vector_multiplies(64) <= vector_multiplies(67)


def test_a_symbolic_extent_is_vectorised_sampled_and_partitioned():
    sch, i, j, k = start(symbolic_matmul, "C")
    sch.reorder(k, j)
    sch.vectorize(j)
    outer, inner = sch.split(i, sch.sample_perfect_tile(i, 2))
    assert isinstance(sch.get(inner).extent, int)
    sch.loop_partition(outer, [3])
    for seed in range(4):
        assert_computes(sch.mod["main"], case_of(symbolic_matmul), seed=seed)


def test_a_loops_kind_passes_to_the_loops_that_replace_it():
    sch, i, j = start(two_stages, "B")
    sch.parallel(i)
    sch.vectorize(j)
    refused(sch, "'i' 'j' kinds", "fuse", i, j)
    loops = [*sch.split(i, [None, 5]), *sch.split(j, [None, 8])]
    kinds = [sch.get(loop).kind.name for loop in loops]
    assert kinds == ["PARALLEL", "SERIAL", "SERIAL", "VECTORIZED"]
    assert sch.get(sch.fuse(*loops[:3])).kind.name == "PARALLEL"
    check(sch, two_stages)


def test_a_replaced_loop_is_named_in_the_error():
    sch, i, j = start(two_stages, "B")
    sch.split(i, [None, 4])
    refused(sch, "'i'", "reorder", j, i)


def test_a_bitwise_reduction_can_be_factored():
    @T.prim_func(s_tir=True)
    def bits(A: T.Buffer((30,), "int32"), B: T.Buffer((1,), "int32")):
        for k in range(30):
            with T.sblock("B"):
                vk = T.axis.reduce(30, k)
                with T.init():
                    B[0] = 0
                B[0] = B[0] | A[vk]

    sch, k = start(bits, "B")
    sch.rfactor(sch.split(k, [None, 8])[1], 0)
    b = np.zeros(1, np.int32)
    plait.build(sch.mod)(np.int32(1) << np.arange(30, dtype=np.int32), b)
    assert b[0] == 2**30 - 1


def test_regions_that_a_script_declares_are_not_trusted():
    @T.prim_func(s_tir=True)
    def lying(A: T.Buffer((9,))):
        for i in range(8):
            with T.sblock("A"):
                vi = T.axis.spatial(8, i)
                T.reads()
                T.writes(A[vi + 1])
                A[vi + 1] = A[vi]

    sch, i = start(lying, "A")
    refused(sch, "'A' 'i'", "parallel", i)


def test_a_loop_kind_that_a_script_declares_is_not_trusted():
    @T.prim_func(s_tir=True)
    def racing(A: T.Buffer((9,))):
        for i in T.parallel(8):
            with T.sblock("A"):
                vi = T.axis.spatial(8, i)
                A[vi + 1] = A[vi]

    with pytest.raises(plait.ScheduleError, match="'i'"):
        plait.build(racing)


def test_the_init_of_an_outer_block_stays_inside_a_loop_that_repeats_it():
    @T.prim_func(s_tir=True)
    def repeated(A: T.Buffer((8,)), B: T.Buffer((1,))):
        for _t, k in T.grid(3, 8):
            with T.sblock("B"):
                vk = T.axis.reduce(8, k)
                with T.init():
                    B[0] = T.float32(0)
                B[0] = B[0] + A[vk]

    sch, t, k = start(repeated, "B")
    outer, _ = sch.split(k, [2, 4])
    tile = sch.blockize(sch.add_unit_loop("B"))
    refused(sch, "'B_o' '_t'", "decompose_reduction", tile, t)
    sch.decompose_reduction(tile, outer)
    b = np.ones(1, np.float32)
    plait.build(sch.mod)(np.ones(8, np.float32), b)
    assert b[0] == 8
