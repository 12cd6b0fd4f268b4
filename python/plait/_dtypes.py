"""Dtypes, which are their names, and NumPy 2's rules for promoting them."""

import sys
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any, NoReturn

import numpy as np

# What promotion sees of an operand: a dtype, or `int` or `float` for a Python number, which is
# weak: it takes the dtype of the array beside it where its kind allows.
Strength = str | type

#   kind       DLPack code, widths
_KINDS = {
    "int": (0, (8, 16, 32, 64)),
    "uint": (1, (8, 16, 32, 64)),
    "float": (2, (16, 32, 64)),
    "bfloat": (4, (16,)),
}
_BY_DLPACK = {(6, 8, 1): "bool"} | {
    (code, bits, 1): f"{kind}{bits}" for kind, (code, widths) in _KINDS.items() for bits in widths
}
NAMES = tuple(_BY_DLPACK.values())
FLOATS = frozenset(name for name in NAMES if "float" in name)
RANGES = {
    name: (0, 2**bits - 1) if name[0] == "u" else (-(2 ** (bits - 1)), 2 ** (bits - 1) - 1)
    for (_, bits, _), name in _BY_DLPACK.items()
    if "int" in name
}


def refuse(dtype: object) -> NoReturn:
    raise TypeError(
        f"dtype {dtype} is not supported; cast to bool, an integer of 8 to 64 bits, float16, "
        "bfloat16, float32 or float64"
    )


def from_dlpack(code: tuple[int, int, int]) -> str:
    return _BY_DLPACK.get(code) or refuse(f"(code, bits, lanes) = {code} of DLPack")


@lru_cache(maxsize=256)
def name_of(dtype: Any) -> str:
    """The name of a dtype as Plait, NumPy, JAX or torch spells it."""
    if type(dtype).__module__ == "torch":
        name = str(dtype).removeprefix("torch.")
    else:
        name = dtype if isinstance(dtype, str) and dtype in NAMES else np.dtype(dtype).name
    return name if name in NAMES else refuse(name)


def to_numpy(name: str) -> "np.dtype[Any]":
    """The NumPy dtype, with uint16 for bfloat16's bits where ml_dtypes is not loaded."""
    return np.dtype(name if is_known_to_numpy(name) else "uint16")


def is_known_to_numpy(name: str) -> bool:
    return name != "bfloat16" or sys.modules.get("ml_dtypes") is not None


def public(name: str) -> Any:
    """What `.dtype` shows: NumPy's dtype where there is one. Either way it equals the name."""
    return np.dtype(name) if is_known_to_numpy(name) else name


def default_for(strength: Strength) -> str:
    return strength if isinstance(strength, str) else "int64" if strength is int else "float64"


def _ask_numpy(
    strengths: Sequence[Strength], rule: Callable[[list[Any]], Sequence[Any]]
) -> tuple[str, ...]:
    """Apply a rule of NumPy's, in which bfloat16 acts as float16 unless the two meet."""
    stand_in = "float32" if "float16" in strengths else "float16"
    given = [stand_in if each == "bfloat16" else each for each in strengths]
    found = rule([np.dtype(each) if isinstance(each, str) else each for each in given])
    half = "bfloat16" if "bfloat16" in strengths else "float16"
    return tuple(half if each == np.float16 else name_of(each) for each in found)


@lru_cache(maxsize=1024)
def result_type(*strengths: Strength) -> str:
    def rule(given: list[Any]) -> list[Any]:
        return [np.result_type(*(each() if isinstance(each, type) else each for each in given))]

    return _ask_numpy(strengths, rule)[0]


@lru_cache(maxsize=4096)
def resolve(ufunc: np.ufunc, *strengths: Strength) -> tuple[str, ...]:
    """The dtypes of the operands, and then of the result, in the loop that NumPy would run."""
    try:
        return _ask_numpy(strengths, lambda given: ufunc.resolve_dtypes((*given, None)))
    except TypeError:
        names = " and ".join(map(default_for, strengths))
        raise TypeError(f"{ufunc.__name__} does not take {names}; cast with astype") from None


def can_store(value: str, target: str) -> bool:
    """NumPy's same_kind rule."""
    order = "buif"
    ranks = [order.index("f" if name in FLOATS else name[0]) for name in (value, target)]
    return ranks[0] <= ranks[1]
