"""A million calls, failing ones among them, leave memory and reference counts flat."""

import ctypes
import gc
import sys
from contextlib import suppress

import numpy as np
import pytest

import plait
from child import in_child

MALLINFO = "arena ordblks smblks hblks hblkhd usmblks fsmblks uordblks fordblks keepcost"


class Mallinfo(ctypes.Structure):
    _fields_ = [(name, ctypes.c_size_t) for name in MALLINFO.split()]


def heap_bytes():
    """What malloc has handed out and not had back."""
    process = ctypes.CDLL(None)
    if hasattr(process, "__sanitizer_get_current_allocated_bytes"):
        process.__sanitizer_get_current_allocated_bytes.restype = ctypes.c_size_t
        return process.__sanitizer_get_current_allocated_bytes()
    process.mallinfo2.restype = Mallinfo
    info = process.mallinfo2()
    return info.uordblks + info.hblkhd


def assert_flat(good, bad, watched, calls=1_000_000):
    """Each of `good` and `bad` is a function and its arguments. One call in twenty fails."""

    def run(total):
        for function, *args in good:
            for _ in range(-(-total * 19 // 20 // len(good))):
                function(*args)
        for error, function, *args in bad:
            for _ in range(-(-total // 20 // len(bad))):
                with suppress(error):
                    function(*args)
                    raise AssertionError(f"{args} did not fail")
        gc.collect()
        return heap_bytes(), sys.getallocatedblocks(), [sys.getrefcount(x) for x in watched]

    run(10_000)
    before, after = run(1000), run(calls)
    # The rarest case is made thousands of times, so a block or an object from each would show.
    assert after[0] - before[0] < 32_000 and after[1] - before[1] < 500
    assert after[2] == before[2]


def fail(*_):
    raise KeyError("always")


def packed_cases(echo):
    x, thing, text = np.ones(4), object(), "longer than seven bytes"
    graph, same = plait.get_global_func("graph.new")(), lambda value: value
    values = [1, 2.5, text, b"x" * 9, x, thing, same, graph, np.dtype("int8"), ctypes.c_void_p(8)]
    good = [(echo, value) for value in [*values, [x, text], {text: thing}]]
    good += [(plait.Function(same), x), (plait.Function(lambda *_: text), *[text] * 20)]
    bad = [
        (TypeError, echo, x, thing),
        (OverflowError, echo, [x, {text: [thing, same, 2**64]}]),
        (KeyError, plait.Function(fail), x, thing),
        (OverflowError, plait.Function(lambda: [thing, 2**64])),
        (TypeError, plait.get_global_func("graph.apply"), graph, text),
    ]
    return good, bad, [x, x.dtype, thing, text, same, graph, fail, KeyError, plait.Tensor]


@in_child
def test_packed_calls():
    assert_flat(*packed_cases(plait.get_global_func("testing.echo")))


@in_child
def leaks_beside_tvm_ffi():
    import tvm_ffi.testing

    their_echo = plait.Function(tvm_ffi.get_global_func("testing.echo"))
    good, bad, watched = packed_cases(their_echo)
    good.append((tvm_ffi.convert(plait.Function(lambda *args: args)), *watched[:4]))
    del bad[0]  # C++ takes long to record a backtrace
    assert_flat(good, bad, watched, calls=200_000)
    # Python must also end cleanly while tvm-ffi's registry holds our objects.
    tvm_ffi.register_global_func("test.held", plait.Function(lambda: watched))


def test_packed_calls_through_tvm_ffi():
    pytest.importorskip("tvm_ffi")
    leaks_beside_tvm_ffi()


@in_child
def test_warm_calls_of_compiled_functions():
    x, out, short, frozen = np.ones(16), np.empty(16), np.ones(3), np.ones(16)
    frozen.flags.writeable = False
    scale = plait.jit(lambda x, factor: x * factor)
    module = plait.jit(lambda x: x + 1).build(plait.spec((16,), "float64"))
    good = [(scale, x, 2.0), (lambda: scale(x, 0.5, out=out),), (module, x, out)]
    bad = [
        (ValueError, module, x, frozen),
        (ValueError, module, short, out),
        (TypeError, module, x),
        (ValueError, lambda: scale(x, 0.5, out=frozen)),
    ]
    assert_flat(good, bad, [x, out, short, frozen, x.dtype, scale, module])
