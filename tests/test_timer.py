"""Module.time_evaluator and registered functions. Calls are counted; no speed is asserted."""

import statistics
import threading
import time

import numpy as np
import pytest

import plait
from plait.script import T


@T.prim_func
def tick(Calls: T.Buffer((1,), "int64"), step: T.int32, Unused: T.Buffer((3, 5), "float32")):
    Calls[0] = Calls[0] + T.Cast("int64", step)


@pytest.fixture
def arguments():
    return np.zeros(1, "int64"), 1, np.zeros((5, 3), "float32").T[::-1]


def evaluator(target="cpu", **settings):
    return plait.build(tick, target).time_evaluator("tick", plait.cpu(), **settings)


@pytest.mark.parametrize("target", ["cpu", "interp"])
def test_one_untimed_call_comes_before_the_batches(arguments, target):
    result = evaluator(target, number=7, repeat=4, cache_flush_bytes=1 << 16)(*arguments)
    assert arguments[0] == 1 + 7 * 4
    seconds = result.results
    assert len(seconds) == 4
    assert (result.min, result.max) == (min(seconds), max(seconds))
    want = statistics.fmean(seconds), statistics.median(seconds), statistics.pstdev(seconds)
    assert (result.mean, result.median, result.std) == pytest.approx(want, abs=1e-15)
    assert f"{1e3 * result.median:.6f}" in str(result)


def test_batches_grow_to_the_least_duration_and_stay_so(arguments):
    calls, seen = arguments[0], []
    plait.register_global_func("test.note", lambda *_: seen.append(int(calls[0])), override=True)
    evaluate = evaluator(number=1, repeat=2, min_repeat_ms=2, f_preproc="test.note")
    result = evaluate(*arguments)
    last_repeat = calls[0] - seen[-1]
    assert last_repeat * result.results[-1] >= 2e-3 * 0.999
    assert last_repeat > 1
    del seen[:]
    evaluate(*arguments)
    assert seen[1] - seen[0] > 1


def test_cooling_down_sleeps_after_some_repeats(arguments):
    evaluate = evaluator(repeat=5, cooldown_interval_ms=10, repeats_to_cooldown=2)
    start = time.monotonic()
    evaluate(*arguments)
    assert time.monotonic() - start >= 0.03


def test_other_threads_run_meanwhile(arguments):
    calls = arguments[0]
    evaluate = evaluator(number=1, repeat=100, cooldown_interval_ms=2)
    timer = threading.Thread(target=evaluate, args=arguments)
    seen = set()
    timer.start()
    while timer.is_alive():
        seen.add(int(calls[0]))
        time.sleep(0.001)
    assert seen - {0, 1, 101}


def test_a_traced_module_is_timed_with_cold_caches():
    weights = np.arange(100, dtype="float32")
    module = plait.jit(lambda x: x * weights).build(plait.spec(("n", 100), "float32"))
    evaluate = module.time_evaluator(
        module.entry_name, plait.cpu(), repeat=2, f_preproc="cache_flush_cpu_non_first_arg"
    )
    for rows in 0, 3:
        x, y = np.ones((rows, 100), "float32"), np.zeros((rows, 100), "float32")[::-1, ::-1]
        assert len(evaluate(x, y).results) == 2
        assert (y == weights).all()


def test_a_python_function_gets_the_callers_arguments_before_each_repeat(arguments):
    seen = []

    @plait.register_global_func("test.reset", override=True)
    def reset(calls, step, unused):
        seen.append((calls is arguments[0], int(calls[0]), step, unused is arguments[2]))
        calls[0] = 0

    evaluator(number=3, repeat=2, f_preproc="test.reset")(*arguments)
    assert seen == [(True, 1, 1, True), (True, 3, 1, True)]
    assert plait.get_global_func("test.reset")(arguments[0], 0, None) is None


def test_arrays_that_dlpack_cannot_describe_are_timed():
    module = plait.jit(lambda x: -x).build(plait.spec((4,), "float64"))
    x, out = np.arange(4, dtype=">f8"), np.zeros(4, "u1, f8")["f1"]
    assert module.time_evaluator(module.entry_name, plait.cpu())(x, out).min > 0
    assert (out == -x).all()


def test_its_exception_comes_out_of_the_timer(arguments):
    error = LookupError("mine")

    def fail(*_):
        raise error

    plait.register_global_func("test.fail", fail, override=True)
    with pytest.raises(LookupError) as caught:
        evaluator(f_preproc="test.fail", cache_flush_bytes=64)(*arguments)
    assert caught.value is error
    assert arguments[0] == 1


def test_names_are_registered_once():
    @plait.register_global_func
    def test_timer_once():
        pass

    for name in "test_timer_once", "cache_flush_cpu_non_first_arg":
        with pytest.raises(ValueError, match="already registered"):
            plait.register_global_func(name, print)
    assert plait.get_global_func("runtime.counter")("fallbacks") == plait.stats()["fallbacks"]
    assert plait.get_global_func("test.missing", allow_missing=True) is None
    with pytest.raises(ValueError, match=r"test\.missing"):
        plait.get_global_func("test.missing")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"number": 0}, "number is 0; it must be at least 1"),
        ({"repeat": -1}, "repeat is -1"),
        ({"min_repeat_ms": float("inf")}, "min_repeat_ms is inf"),
        ({"repeats_to_cooldown": 0}, "repeats_to_cooldown is 0"),
        ({"cache_flush_bytes": -1}, "cache_flush_bytes is -1"),
        ({"f_preproc": "test.missing"}, "no such function is registered"),
    ],
)
def test_bad_settings_are_named(arguments, settings, message):
    with pytest.raises(ValueError, match=message):
        evaluator(**settings)(*arguments)


def test_the_function_device_and_arguments_are_checked(arguments):
    module = plait.build(tick)
    with pytest.raises(KeyError, match="no function named 'tock'"):
        module.time_evaluator("tock", plait.cpu())
    with pytest.raises(ValueError, match=r"pass plait\.cpu\(\)"):
        module.time_evaluator("tick", "cuda")
    arguments[0].flags.writeable = False
    with pytest.raises(ValueError, match="read-only"):
        evaluator()(*arguments)
