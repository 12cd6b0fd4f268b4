"""A mistake in a script is refused with its cause, at the place where it is made."""

import re

import pytest

import plait
from plait.script import I, ScriptError, T, from_source
from scripts import parse, text_of

SIGNATURE = 'A: T.Buffer((8, 8)), N: T.Buffer(8, "int32"), s: T.float32'
IN_A_LOOP = "for i in range(8):\n "
IN_A_BLOCK = IN_A_LOOP + 'with T.sblock("b"):\n  v = T.axis.spatial(8, i)\n  '

# The carets must be under what lies between « and ».
BODIES = [
    ("A[0, 0] = «q» + 1", "the name 'q' is not defined"),
    (IN_A_LOOP + "x = 1\nN[0] = «x»", "'x' ends with the loop"),
    ("N[0] = 1 + «A[0]»", "'A' has 2 axes, but is given 1"),
    ("N[0] = «N[s]»", "an index must be an integer, but this is a float32"),
    ("N[0] = «A + 1»", "'A' is a buffer, not a value"),
    ("«N[0] = A»", "'A' is a buffer, not a value"),
    ("«N[0:4] = 0»", "a slice of a buffer is no value"),
    ('«N[0] = "one"»', "a 'str' is no value"),
    ("N[0] = «N[1] / 2» + 1", "'/' on integers is ambiguous"),
    (IN_A_LOOP + "N[0] = «i // 0»", "divides by zero"),
    ("N[0] = «s & 1»", "'&' takes integers, not float32"),
    ("N[0] = «T.int8(300)»", "300 does not fit in int8"),
    ("«N[0] = 2**70»", "does not fit in int64"),
    ("N[0] = «T.Select(N[0], 1, 2)»", "a condition must be a bool"),
    ("N[0] = «N[0] and N[1]»", "must be a bool"),
    ("N[0] = «max(s, 0)»", "use T.min, T.max or T.if_then_else"),
    ("N[0] = «T.exp(s, s)»", "exp takes 1 operand, but was given 2"),
    ('N[0] = «T.reinterpret("int8", s)»', "float32 cannot be reinterpreted as int8"),
    ("N[0] = «T.sqtr»(s)", r"did you mean T\.sqrt"),
    ("N[0] = «1 // 0»", "ZeroDivisionError"),
    ('«T.call_extern»("float32", "f", s)', "calls no external code"),
    ('«T.call_llvm_pure_intrin»("float32", "llvm.fmuladd")', "no target's intrinsics"),
    ("x = «T.float32x4»(0)", "the vector dtype float32x4 is not supported"),
    ('«B = T.alloc_buffer(4, "float32x8")»', "the vector dtype float32x8"),
    ('«B = T.alloc_buffer(4, "complex64")»', "dtype 'complex64' is not supported"),
    ("«B = T.alloc_buffer((4, -1))»", "negative extent"),
    ("«B = T.alloc_buffer((1,) * 17)»", "17 axes, but the limit is 16"),
    (IN_A_LOOP + "«B = T.alloc_buffer(i + 1)»", "the shape of 'B' depends on 'i'"),
    ("«B = T.match_buffer(A[0:4, 2], (5,))»", r"shape \(5,\), but this region of 'A' is \(4, 1\)"),
    ('«B = T.match_buffer(A[0, 0], (), "int8")»', "'A' holds float32"),
    ("«x = T.float32()»", r"must be a T\.int32\(\) or a T\.int64\(\)"),
    ("«while s > 0:»\n pass", "while loops are not supported"),
    (IN_A_LOOP + "«break»", "break is not supported"),
    ("«return N[0]»", "returns nothing"),
    ("«assert s > 0»", "only Python values"),
    ("«s + 1»", "this value is not used"),
    ("«T.grid(2, 2)»", "write it as `for i, j in T.grid"),
    ("for i in «[1, 2]»:\n pass", "a loop runs over range"),
    ("for «i, j» in T.grid(2, 2, 2):\n pass", "each of 3 loops"),
    ("«for i in range(s):»\n pass", "a loop's extent must be an integer"),
    ("«for i in range(0, 8, N[0]):»\n pass", "step must be a constant"),
    ("«for i in T.serial(8, annotations={'k': T}):»\n pass", "must be a number, string"),
    (IN_A_LOOP + "«i = 3»", "'i' cannot change"),
    ("x = 0\n" + IN_A_LOOP + "«x += A[i, i]»", "would truncate this float"),
    ("«N[0], N[1] = 1, 2, 3»", "3 values cannot be assigned to 2"),
    (IN_A_LOOP + "«v = T.axis.spatial(8, i)»", "directly inside `with T.sblock"),
    ("«with T.init():»\n N[0] = 0", "directly inside `with T.sblock"),
    (IN_A_BLOCK + "«A[v, i] = 0»", "block 'b' uses the loop variable 'i'"),
    (IN_A_BLOCK + 'w = «T.axis.remap("SR", [i])»', "one letter, S or R"),
    (IN_A_BLOCK + '«w = T.axis.remap("S", [i * 2])»', "remap takes the variables of loops"),
    (IN_A_BLOCK + "N[v] = 1\n  «with T.init():»\n   N[v] = 0", "must come before the statements"),
    (IN_A_BLOCK + "T.where(«v» < 8)", "not the block's axes"),
    (IN_A_BLOCK + "«T.reads(A[0:8])»", "'A' has 2 axes"),
    (IN_A_BLOCK + "«T.writes(s)»", "must be a buffer or a region"),
    (IN_A_BLOCK + "«N[v] = T.may_narrow(N[v] + 1)»", "the update of a float64 sum"),
    ("N[0] = «=» 1", "invalid syntax"),
]
SIGNATURES = [
    ("«A»", "the parameter 'A' needs a type"),
    ("«s: T.int8», s: T.int8", "two parameters are named 's'"),
    ("«a: T.handle»", "the handle 'a' has no buffer"),
    ("s: T.int32 = «3»", "have no defaults"),
    ('«A: T.Buffer(("n +",))»', "'n \\+' is no size"),
    ("«A: T.Buffer((2, 2), strides=(1,))»", "2 axes but 1 strides"),
    ("A: «T.Buffer(2, elem_offset=4)»", "elem_offset are not supported"),
]


@pytest.mark.parametrize(
    ("marked", "cause"),
    [(text_of(SIGNATURE, body), cause) for body, cause in BODIES]
    + [(text_of(signature, "pass"), cause) for signature, cause in SIGNATURES],
    ids=[cause for _, cause in BODIES + SIGNATURES],
)
def test_a_mistake_is_shown_in_place(marked, cause):
    with pytest.raises(ScriptError, match=cause) as caught:
        from_source(re.sub("[«»]", "", marked))
    number = marked[: marked.index("«")].count("\n") + 1
    before, mistake, after = re.split("[«»]", marked.splitlines()[number - 1].lstrip())
    assert str(caught.value).splitlines()[1:] == [
        f"  at <script>:{number}",
        f"    {before}{mistake}{after}",
        "    " + " " * len(before) + "^" * len(mistake),
    ]


def test_a_mistake_in_a_file_names_its_line():
    def mistaken(A: T.Buffer(4)):
        A[0] = {"é": 1}["é"] + A[0, 0]

    with pytest.raises(ScriptError) as caught:
        T.prim_func(mistaken)
    assert str(caught.value).splitlines()[1:] == [
        f"  at {__file__}:{mistaken.__code__.co_firstlineno + 1}",
        '    A[0] = {"é": 1}["é"] + A[0, 0]',
        "                           ^^^^^^^",
    ]


def test_a_size_must_follow_from_the_parameters():
    with pytest.raises(ScriptError, match="could not tell the size 'n'"):
        parse("A: T.Buffer(4)", "n = T.int32()\nfor i in range(n):\n A[0] = 0")


def test_a_value_cannot_pass_from_one_function_to_another():
    kept = []
    parse("s: T.float32", "keep(s)", keep=kept.append)
    with pytest.raises(ScriptError, match="belongs to another function"):
        parse("A: T.Buffer(4)", "A[0] = kept[0]", kept=kept)


def test_a_module_holds_only_prim_funcs():
    with pytest.raises(TypeError, match=r"decorate a function with @T\.prim_func"):

        @I.ir_module
        class Module:
            def main(A: T.Buffer(4)):
                A[0] = 0


def _loops(depth):
    names = ", ".join(f"i{n}" for n in range(depth))
    return f"for {names} in T.grid(*[1] * {depth}):\n A[0] = 0"


def _branches(depth):
    return "if A[0] < 0:\n A[0] = 0\n" + "elif A[0] > 1:\n A[0] = 1\n" * (depth - 1)


def _signs(depth):
    return f"A[0] = {'-' * depth}A[0]"


@pytest.mark.parametrize(("nest", "allowed"), [(_loops, 200), (_branches, 200), (_signs, 195)])
def test_nesting_is_limited(nest, allowed):
    function = parse("A: T.Buffer(4)", nest(allowed))
    assert from_source(function.script()).script() == function.script()
    for depth in (201, 5000):
        with pytest.raises(plait.LimitError, match="nested"):
            parse("A: T.Buffer(4)", nest(depth))


def test_a_long_chain_is_no_nesting_but_its_depth_is_limited():
    assert parse("A: T.Buffer(4)", "A[0] = " + "A[1] + " * 500 + "1").script().count("A[1]") == 500
    with pytest.raises(plait.LimitError, match="more than 2000 operations deep"):
        parse("A: T.Buffer(4)", "A[0] = sum(A[1] for _ in range(100_000))")
