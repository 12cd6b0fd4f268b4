"""Packed functions from Python: arguments, results, callbacks, errors and the registry."""

import ctypes
import enum
import gc
import math
import threading
import weakref
from collections import OrderedDict, namedtuple
from fractions import Fraction

import numpy as np
import pytest

import plait
from child import in_child
from plait.container import Array, Map, Shape

echo = plait.get_global_func("testing.echo")


def having(**methods):
    """An object whose type has these special methods, which return these values."""
    members = {f"__{name}__": lambda self, v=value: v for name, value in methods.items()}
    return type("Having", (), members)()


PLAIN = [None, True, False, 0, -1, 2**63 - 1, -(2**63), 0.5, -0.0, math.inf]
PLAIN += ["", "a\0b", "seven77", "eight888", "é" * 4, "long\0" * 999, b"", b"\xff" * 7, b"\0" * 8]


@pytest.mark.parametrize("value", PLAIN, ids=lambda value: repr(value)[:20])
def test_plain_values_come_back_as_they_went(value):
    assert repr(echo(value)) == repr(value)
    assert repr(plait.Function(lambda x: x)(value)) == repr(value)


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (np.int8(-3), -3),
        (np.uint64(7), 7),
        (np.True_, True),
        (np.float32(0.5), 0.5),
        (Fraction(1, 4), 0.25),
        (enum.IntEnum("Level", "LOW HIGH").HIGH, 2),
        (np.str_("text"), "text"),
        (bytearray(b"more than seven"), b"more than seven"),
        (having(tvm_ffi_int=4), 4),
        (having(tvm_ffi_float=4), 4.0),
        (having(tvm_ffi_value=having(tvm_ffi_value="deep")), "deep"),
        (having(tvm_ffi_object=Shape([2, 3])), Shape([2, 3])),
        (having(tvm_ffi_int=1, tvm_ffi_float=2.0, tvm_ffi_value="three"), 1),
        (namedtuple("Pair", "a b")(1, 2), Array([1, 2])),
        (OrderedDict(a=1), Map({"a": 1})),
    ],
)
def test_protocols(value, expected):
    for _ in range(2):  # the second finds its type in the cache
        assert type(echo(value)) is type(expected) and echo(value) == expected


@pytest.mark.parametrize(
    ("value", "address"),
    [
        (ctypes.c_void_p(2**63 + 8), 2**63 + 8),
        (ctypes.c_void_p(), None),
        (having(tvm_ffi_opaque_ptr=0xABC), 0xABC),
        (having(cuda_stream=(0, 0x70)), 0x70),
    ],
)
def test_pointers(value, address):
    assert type(echo(value)) is ctypes.c_void_p and echo(value).value == address


def test_dtypes_and_devices():
    for given in plait.dtype("int16"), np.dtype("int16"), having(dlpack_data_type=(0, 16, 1)):
        assert type(echo(given)) is plait.dtype and echo(given) == "int16"
    assert type(echo("int16")) is str
    for given in plait.cpu(3), having(dlpack_device=(1, 3)):
        assert type(echo(given)) is plait.Device and echo(given) == plait.cpu(3)


def test_arrays_share_their_memory_and_keep_it_alive():
    array = np.arange(12.0).reshape(3, 4)[::2, ::-1]
    tensor, expected, alive = echo(array), array.copy(), weakref.ref(array)
    assert type(tensor) is plait.Tensor and np.shares_memory(np.from_dlpack(tensor), array)
    del array
    assert (np.from_dlpack(echo([tensor])[0]) == expected).all()
    del tensor
    assert alive() is None


def test_a_torch_argument_makes_the_results_torch_tensors():
    torch = pytest.importorskip("torch")
    x = torch.arange(4.0)
    assert type(echo(x)) is torch.Tensor and echo(x).data_ptr() == x.data_ptr()
    assert [type(item) for item in echo([np.ones(2), x])] == [torch.Tensor] * 2
    assert echo(torch.bfloat16) == "bfloat16"


def test_anything_else_comes_back_as_itself():
    for value in object(), {1, 2}, 1j, range(3), KeyError("not raised"):
        assert echo(value) is value and echo({"key": [value]})["key"][0] is value


def test_containers_nest_and_are_immutable():
    value = {"rows": [1, (2.5, None), {(1, 2): b"key"}], 7: Shape([4, 5]), "none": {}}
    result = echo(value)
    assert result == value and echo(result) == value
    assert (type(result), type(result["rows"]), type(result[7])) == (Map, Array, Shape)
    assert result["rows"] != [1] and "absent" not in result
    for container in result, result["rows"], result[7]:
        with pytest.raises(TypeError):
            container[0] = 1


def test_a_list_that_changes_while_it_is_passed():
    class Clears:
        def __tvm_ffi_int__(self):
            items.clear()
            return 0

    items = [Clears(), "a long string" * 2, 2]
    assert echo(items) == [0, "a long string" * 2, 2]


def test_the_cache_does_not_keep_types_for_ever():
    first = having(tvm_ffi_int=-1)
    assert echo(first) == -1
    alive = weakref.ref(type(first))
    del first
    assert [echo(having(tvm_ffi_int=i)) for i in range(1100)] == list(range(1100))
    gc.collect()
    assert alive() is None


@pytest.mark.parametrize(
    ("value", "error", "message"),
    [
        (2**63, OverflowError, "int64"),
        ([np.uint64(2**63)], OverflowError, "int64"),
        (Shape([2**70]), OverflowError, "int64"),
        ("\ud800", UnicodeEncodeError, "surrogate"),
        (having(tvm_ffi_int="4"), TypeError, "integer"),
        (having(tvm_ffi_float=None), TypeError, "real number"),
        (having(tvm_ffi_opaque_ptr=0.5), TypeError, "integer"),
        (having(cuda_stream=(1, 8)), TypeError, r"must return \(0, address\)"),
        (having(dlpack_data_type=(2, 32)), (TypeError, ValueError), "code"),
    ],
    ids=lambda value: type(value).__name__,
)
def test_bad_arguments(value, error, message):
    with pytest.raises(error, match=message):
        echo(value)


def test_bad_calls():
    with pytest.raises(TypeError, match="takes 1 argument, but was given 2"):
        echo(1, 2)
    with pytest.raises(TypeError, match="pass 'x' by position"):
        echo(x=1)
    with pytest.raises(TypeError, match="from a callable, not from a 'int'"):
        plait.Function(3)


@in_child
def test_what_never_ends_is_refused():
    class Itself:
        def __tvm_ffi_value__(self):
            return self

    loop = []
    loop.append({"again": loop})
    for value in loop, Itself():
        with pytest.raises(RecursionError):
            echo(value)
    again = plait.Function(lambda: again())
    with pytest.raises(RecursionError):
        again()


def test_callbacks_take_and_give_functions():
    twice = plait.Function(lambda f: lambda x: f(f(x)))
    assert type(twice(abs)) is plait.Function
    assert twice(twice(lambda x: 3 * x))(1) == 81
    assert plait.Function(lambda *args: sum(args))(*range(100)) == 4950


def test_a_callback_gets_the_callers_arrays_and_may_return_new_ones():
    x = np.arange(3.0)
    is_same, doubled = plait.Function(lambda array: (array is x, 2 * array))(x)
    assert is_same and np.from_dlpack(doubled).tolist() == [0, 2, 4]


@pytest.mark.parametrize("kind", [KeyError, KeyboardInterrupt, plait.LimitError, StopIteration])
def test_an_exception_comes_through_c_as_itself(kind):
    error = kind("mine\0" * 1000)

    def fail():
        raise error

    with pytest.raises(kind) as caught:
        plait.Function(lambda f: f())(fail)
    assert caught.value is error and caught.traceback[-1].name == "fail"
    assert echo(1) == 1


def test_an_exception_that_cannot_be_printed_and_a_result_that_cannot_be_passed():
    class MuteError(Exception):
        __str__ = None

    def fail():
        raise MuteError

    with pytest.raises(MuteError):
        plait.Function(fail)()
    with pytest.raises(OverflowError):
        plait.Function(lambda: 2**64)()


def test_the_cores_errors_keep_their_class():
    graph, apply = plait.get_global_func("graph.new")(), plait.get_global_func("graph.apply")
    x = apply(graph, "input", "x", np.dtype("float32"), 3)
    assert echo(graph) == graph
    with pytest.raises(plait.AxisError, match="axis"):
        apply(graph, "sum", x, False, 5)


def test_overriding_a_name_releases_the_old_function():
    def first():
        return 1

    plait.register_global_func("test.which", first)
    found, alive = plait.get_global_func("test.which"), weakref.ref(first)
    plait.register_global_func("test.which", lambda: 2, override=True)
    assert (found(), plait.get_global_func("test.which")()) == (1, 2)
    del first, found
    assert alive() is None
    with pytest.raises(ValueError, match="takes a name"):
        plait.register_global_func("", print)


class Any(ctypes.Structure):
    _fields_ = [("index", ctypes.c_int32), ("size", ctypes.c_uint32), ("word", ctypes.c_int64)]


def call_from_c(name, *args):
    """Find and call a function as C does, without the GIL: its status, result and message."""
    core = ctypes.CDLL(plait._core.__file__)
    core.plait_find_function.restype = ctypes.POINTER(ctypes.c_void_p * 3)
    core.plait_error.restype = ctypes.c_char_p
    _, call, handle = core.plait_find_function(name.encode()).contents
    pointer, result = ctypes.c_void_p, Any()
    call = ctypes.CFUNCTYPE(ctypes.c_int, pointer, pointer, ctypes.c_int32, pointer)(call)
    status = call(handle, (Any * len(args))(*args), len(args), ctypes.byref(result))
    return status, (result.index, result.size, result.word), core.plait_error()


def test_c_lends_its_arguments_and_gets_a_result_or_an_error():
    @plait.register_global_func("test.lent")
    def fill(text, data, tensor):
        np.from_dlpack(tensor)[:] = list(data)
        return text[:2]

    x, text = np.zeros(3, np.uint8), ctypes.create_string_buffer(b"abcdefghij")
    extent = ctypes.c_int64(3)
    span = (ctypes.c_size_t * 2)(ctypes.addressof(text), 3)
    cpu, rank_and_uint8 = 1, 1 | 1 << 32 | 8 << 40 | 1 << 48
    tensor = (ctypes.c_size_t * 6)(x.ctypes.data, cpu, rank_and_uint8, ctypes.addressof(extent))
    args = [Any(i, 0, ctypes.addressof(each)) for i, each in [(8, text), (9, span), (7, tensor)]]
    assert call_from_c("test.lent", *args)[:2] == (0, (11, 2, int.from_bytes(b"ab", "little")))
    assert bytes(x) == b"abc"
    status, _, message = call_from_c("test.lent", *args[:2])
    assert status == -1 and b"missing 1 required positional argument" in message
    with pytest.raises(TypeError, match="takes 1 argument"):  # that error was left, and is stale
        echo()


def test_each_thread_sees_its_own_errors():
    @plait.Function
    def fail(number):
        barrier.wait()
        raise ValueError(number)

    def work(number):
        for _ in range(50):
            try:
                fail(number)
            except ValueError as error:
                seen[number].append(error.args[0])

    barrier, seen = threading.Barrier(3, timeout=60), [[], [], []]
    threads = [threading.Thread(target=work, args=(number,)) for number in range(3)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert seen == [[number] * 50 for number in range(3)]


@in_child
def test_all_of_it_needs_no_tvm_ffi():
    import sys

    test_containers_nest_and_are_immutable()
    test_an_exception_comes_through_c_as_itself(KeyError)
    test_the_cores_errors_keep_their_class()
    assert "tvm_ffi" not in sys.modules
