"""`plait.Schedule` as a Python object: arguments, handles, copies, modules and samplers."""

import copy
import inspect
import math

import numpy as np
import pytest

import plait
from loop_programs import accumulate, dense, matmul, row_sum, symbolic_matmul, two_stages
from plait._schedule.instruction import kinds
from plait.script import T
from scheduling import assert_computes, case_of, check, outline, refused, start


def test_each_primitive_of_the_core_has_a_method_with_its_parameters():
    for name, kind in kinds().items():
        parameters = list(inspect.signature(getattr(plait.Schedule, name)).parameters)[1:]
        assert [p for p in parameters if p != "preserve_unit_iters"] == list(kind.operands)


def test_get_describes_loops_and_blocks():
    sch, i, _, k = start(dense, "C")
    loop, block = sch.get(k), sch.get(sch.get_sblock("C"))
    assert (loop.loop_var.name, loop.min, loop.extent, loop.extent.value) == ("k", 0, 12, 12)
    assert (loop.kind, loop.thread_binding, loop.annotations) == (0, None, {})
    assert (block.name_hint, block.has_init) == ("C", True)
    axes = [(axis.var.name, axis.dom.extent, axis.iter_type) for axis in block.iter_vars]
    assert axes == [("vi", 8, 0), ("vj", 16, 0), ("vk", 12, 2)]
    assert [access.buffer.name for access in block.reads] == ["A", "B"]
    assert block.writes[0].buffer == sch.get(sch.get_block("D")).reads[0].buffer

    sch, i, _, _ = start(symbolic_matmul, "C")
    assert sch.get(i).extent == "m"


def test_the_original_and_earlier_snapshots_do_not_change():
    text = matmul.script()
    sch, i, _, _ = start(matmul, "C")
    before = sch.mod
    sch.split(i, [2, 4])
    assert matmul.script() == before["main"].script() == text != sch.mod["main"].script()
    assert sch.mod["main"].attrs == matmul.attrs


@pytest.mark.parametrize("duplicate", [plait.Schedule.copy, copy.copy, copy.deepcopy])
def test_a_copy_shares_earlier_handles_and_goes_its_own_way(duplicate):
    sch, i, j, _ = start(matmul, "C")
    twin = duplicate(sch)
    outer, _ = sch.split(i, [2, 4])
    twin.split(j, [8, 2])
    twin.reorder(i)
    assert outline(sch) == "i_0:2 i_1:4 j:16 k:12 C"
    assert outline(twin) == "i:8 j_0:8 j_1:2 k:12 C"
    refused(twin, "another schedule", "parallel", outer)
    check(twin, matmul)


def test_a_removed_handle_is_refused():
    sch, i, _, _ = start(matmul, "C")
    sch.remove_rv(i)
    refused(sch, "removed", "parallel", i)


def test_show_prints_the_module_and_the_trace(capsys):
    sch, i, _, _ = start(matmul, "C")
    sch.parallel(i)
    sch.show()
    printed = capsys.readouterr().out
    assert "T.parallel(8)" in printed and "sch.parallel(loop=l1)" in printed


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda s, b, i: s.split(b, [2, 4]), "split: 'loop' must be a loop, not <BlockRV b"),
        (lambda s, b, i: s.split(i, 4), "'factors' must be a list in which each is None, an int"),
        (lambda s, b, i: s.split(i, [2.0, None]), "'factors' must be a list"),
        (lambda s, b, i: s.split(i, [True, None]), "'factors' must be a list"),
        (lambda s, b, i: s.reorder([i]), "'ordered_loops' must be a list in which each is a loop"),
        (lambda s, b, i: s.get_loops(i), "'block' must be a block or a block's name"),
        (lambda s, b, i: s.get_block(3), "'name' must be a string, not 3"),
        (lambda s, b, i: s.cache_read("absent", 0.5, "local"), "an index, a name, a Buffer or"),
        (lambda s, b, i: s.cache_read(b, 0, "local", "C"), "'consumer_blocks' must be None or"),
        (lambda s, b, i: s.annotate(b, "key", {1}), "'ann_val' must be a sample or a number"),
        (lambda s, b, i: s.transform_layout(b, "A", 3), "'index_map' must be a function"),
        (lambda s, b, i: s.transform_layout(b, "A", lambda i, j: i / 2), "only \\+ - \\* // %"),
        (lambda s, b, i: s.transform_layout(b, "A", lambda i, j: i or j), "cannot branch"),
        (lambda s, b, i: s.transform_layout(b, "A", lambda i, j: i + 0.5), "not with 0.5"),
        (lambda s, b, i: s.transform_layout(b, "A", lambda *x: x, lambda i: i), "one constant"),
        (lambda s, b, i: s.get("C"), "get takes a loop, a block or a sample"),
        (lambda s, b, i: plait.Schedule(print), "takes a PrimFunc or an IRModule"),
        (lambda s, b, i: plait.IndexMap.from_func(lambda *x: x), "needs ndim"),
    ],
)
def test_a_wrong_type_is_a_type_error(call, message):
    sch, i, _, _ = start(matmul, "C")
    with pytest.raises(TypeError, match=message):
        call(sch, sch.get_block("C"), i)


def test_tuples_and_numpy_integers_pass():
    sch, i, _, _ = start(matmul, "C")
    sch.split(loop=i, factors=(None, np.int64(4)))
    assert outline(sch) == "i_0:2 i_1:4 j:16 k:12 C"


def test_a_factor_may_be_a_formula_of_sizes():
    sch, i, _, _ = start(symbolic_matmul, "C")
    sch.split(i, [2, f"({sch.get(i).extent} + 1) // 2"])
    refused(sch, "'q sizes", "split", sch.get_loops("C")[-1], [None, "q + 1"])
    check(sch, symbolic_matmul)


def test_huge_numbers_are_errors():
    sch, i, _, _ = start(matmul, "C")
    with pytest.raises(ValueError, match="does not fit in 64 bits"):
        sch.split(i, [None, 2**64])
    with pytest.raises(plait.LimitError, match="does not fit in 64 bits"):
        sch.split(i, [2**62, 2**62, 4])


# ---- Buffers ----


def spellings(sch, block, kind, index):
    buffer = getattr(sch.get(sch.get_block(block)), f"{kind}s")[index].buffer
    return index, buffer.name, buffer, (kind, index)


@pytest.mark.parametrize(
    ("kind", "index", "step"),
    [
        ("read", 1, lambda s, buffer: s.cache_read("C", buffer, "local")),
        ("read", 1, lambda s, buffer: s.pack("C", buffer, s.get_loops("C")[0])),
        ("read", 1, lambda s, buffer: s.reindex("C", buffer)),
        ("read", 1, lambda s, buffer: s.transform_layout("C", buffer, lambda *x: x[::-1])),
        ("write", 0, lambda s, buffer: s.cache_write("C", buffer, "local")),
        ("write", 0, lambda s, buffer: s.set_scope("C", buffer, "local")),
        ("write", 0, lambda s, buffer: s.storage_align("C", buffer, 0, 8, 1)),
    ],
)
def test_a_buffer_is_an_index_a_name_or_the_buffer(kind, index, step):
    scripts = set()
    for buffer in spellings(plait.Schedule(dense), "C", kind, index):
        sch = plait.Schedule(dense)
        step(sch, buffer)
        scripts.add(sch.mod.script())
    assert len(scripts) == 1 and plait.Schedule(dense).mod.script() not in scripts


def test_a_buffer_that_is_read_and_written_takes_the_kind_that_is_needed():
    for buffer in spellings(plait.Schedule(accumulate), "C", "write", 0)[1:3]:
        sch = plait.Schedule(accumulate)
        assert sch.get(sch.cache_write("C", buffer, "local")).writes[0].buffer.name == "C"
        check(sch, accumulate)

    @T.prim_func(s_tir=True)
    def double(A: T.Buffer((8,))):
        for i in range(8):
            with T.sblock("A"):
                vi = T.axis.spatial(8, i)
                A[vi] = A[vi] + A[vi]

    for buffer in spellings(plait.Schedule(double), "A", "read", 0):
        sch = plait.Schedule(double)
        assert sch.get(sch.cache_read("A", buffer, "local")).writes[0].buffer.name == "A_local"


def test_a_buffer_that_does_not_resolve_lists_the_candidates():
    sch = plait.Schedule(dense)
    bias, output = spellings(sch, "D", "read", 1)[2], spellings(sch, "C", "write", 0)[2]
    for wrong in 2, -1, "Z", "C", bias, output, ("read", 2), ("write", 0):
        refused(sch, "'C' 'A' 'B'", "cache_read", "C", wrong, "local")
    for wrong in 1, "bias", bias, ("read", 0):
        refused(sch, "'D'", "cache_write", "D", wrong, "local")
    refused(sch, "read write", "reindex", "C", ("peek", 0))


def test_an_ambiguous_name_is_refused_and_its_buffers_are_told_apart():
    @T.prim_func(s_tir=True)
    def clash(A: T.Buffer((8,)), A_local: T.Buffer((8,)), C: T.Buffer((8,))):
        for i in range(8):
            with T.sblock("C"):
                vi = T.axis.spatial(8, i)
                C[vi] = A[vi] - A_local[vi]

    sch = plait.Schedule(clash)
    sch.cache_read("C", "A", "local")
    refused(sch, "'A_local' 0 1", "cache_read", "C", "A_local", "shared")
    second = sch.get(sch.get_block("C")).reads[1].buffer
    assert sch.get(sch.cache_read("C", second, "shared")).reads[0].buffer == second


def test_an_ambiguous_block_name_is_refused():
    sch = plait.Schedule(two_stages)
    sch.cache_write("B", 0, "local")
    sch.cache_read("C", 0, "local")
    refused(sch, "'B_local'", "get_loops", "B_local")


# ---- Modules of several functions ----


def test_functions_are_scheduled_apart_and_traced_together():
    module = plait.IRModule({"first": matmul, "second": row_sum})
    sch = plait.Schedule(module)
    assert sch.func_working_on is None
    with pytest.raises(ValueError, match=r"several functions.*'first', 'second'"):
        sch.get_block("C")
    with pytest.raises(ValueError, match=r"no function 'third'.*'first', 'second'"):
        sch.work_on("third")

    i, j, _ = sch.get_loops(sch.get_block("C", func_name="first"))
    tile = sch.sample_perfect_tile(j, 2, decision=[4, 4])
    sch.work_on("second")
    assert sch.func_working_on == "second"
    row, k = sch.get_loops("B")
    sch.split(k, [None, tile[1]])
    sch.split(j, tile)
    with pytest.raises(plait.ScheduleError, match="in 'first' and 'second'"):
        sch.reorder(i, row)
    assert_computes(sch.mod["first"], case_of(matmul))
    assert_computes(sch.mod["second"], case_of(row_sum))

    trace = sch.trace
    assert trace.as_python()[3] == 'b6 = sch.get_sblock(name="B", func_name="second")'
    replayed = plait.Schedule(module)
    trace.with_decision(trace.insts[2], [2, 8]).apply_to_schedule(replayed)
    replayed.work_on("second")
    assert outline(replayed) == "i:6 k_0:3 k_1:8 B"


def test_main_or_the_only_function_is_worked_on():
    for functions, name in ({"f": matmul}, "f"), ({"f": row_sum, "main": matmul}, "main"):
        sch = plait.Schedule(plait.IRModule(functions))
        assert (sch.func_working_on, outline(sch)) == (name, "i:8 j:16 k:12 C")


# ---- Samplers ----


def draws(sch, loop, count=40):
    return [tuple(map(sch.get, sch.sample_perfect_tile(loop, 3, 4))) for _ in range(count)]


def test_perfect_tiles_are_exact_varied_and_seeded():
    sch, _, _, k = start(matmul, "C")
    tiles = draws(sch, k)
    assert all(math.prod(tile) == 12 and tile[-1] <= 4 for tile in tiles)
    assert len(set(tiles)) > 8
    assert draws(sch.copy(), k) != draws(sch.copy(), k)
    sch.seed(0)
    assert draws(sch, k) == tiles
    seeds = {plait.Schedule(matmul, seed=seed).fork_seed() for seed in (1, 1, 2)}
    assert len(seeds) == 2


def test_partitioned_tiles_keep_a_multiple_inside():
    sch, _, j, _ = start(matmul, "C")
    for _ in range(20):
        tile = [sch.get(x) for x in sch.sample_partitioned_tile(j, 3, 1, 4)]
        assert math.prod(tile) == 16 and math.prod(tile[1:]) % 4 == 0


def test_categorical_follows_its_probabilities():
    sch = plait.Schedule(matmul, seed=1)
    values = [sch.get(sch.sample_categorical([2, 4, 8], [0.8, 0, 0.2])) for _ in range(300)]
    assert set(values) == {2, 8} and 200 < values.count(2) < 280
    assert sch.get(sch.sample_categorical([2, 4, 8], [0.8, 0, 0.2], decision=1)) == 4
    refused(sch, "3", "sample_categorical", [2, 4, 8], [0.8, 0, 0.2], decision=3)
    refused(sch, "candidate", "sample_categorical", [2, 4], [1])


@pytest.mark.parametrize(
    ("decision", "wanted"),
    [
        (-2, "i:12 j:20 C"),
        (-1, "i:12 j:20 B; i:12 j:20 C"),
        (0, "i:12 ax0:20 B; i:12 j:20 C"),
    ],
)
def test_a_sampled_location_is_a_loop_the_root_or_inline(decision, wanted):
    sch = plait.Schedule(two_stages)
    sch.compute_at("B", sch.sample_compute_location("B", decision))
    assert outline(sch) == wanted
    check(sch, two_stages)


def test_every_sampled_location_is_legal():
    outlines = set()
    for seed in range(30):
        sch = plait.Schedule(dense, seed=seed)
        sch.compute_at("C", sch.sample_compute_location("C"))
        outlines.add(outline(sch))
    assert len(outlines) >= 3
