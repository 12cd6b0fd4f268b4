"""How far a function's results are from a wider reference."""

from typing import Any, NamedTuple

import numpy as np

from plait._kinds import describe, is_array
from plait._trees import leaves

#   dtype: (bits of precision, the exponent of the least normal number)
_FORMATS = {
    "float16": (11, -14),
    "bfloat16": (8, -126),
    "float32": (24, -126),
    "float64": (53, -1022),
}


class Errors(NamedTuple):
    """The greatest errors of one result. A ULP is that of its dtype at the reference value."""

    dtype: str
    shape: tuple[int, ...]
    max_abs: float
    max_rel: float
    max_ulp: float


class Report(tuple[Errors, ...]):
    """The errors of each result, in order."""

    def __repr__(self) -> str:
        return "\n".join(
            f"result {index}, {each.dtype}{list(each.shape)}: max error {each.max_abs:.3g} "
            f"absolute, {each.max_rel:.3g} relative, {each.max_ulp:.3g} ULP"
            for index, each in enumerate(self)
        )


def _to_numpy(array: Any) -> Any:
    if describe(array)[0] == "bfloat16":
        array = array.float() if hasattr(array, "float") else array.astype("float32")
    return np.atleast_1d(array if isinstance(array, np.ndarray) else np.from_dlpack(array))


def _measure(result: Any, reference: Any) -> Errors:
    dtype, shape = describe(result)
    got, want = _to_numpy(result), _to_numpy(reference)
    with np.errstate(all="ignore"):
        if dtype in _FORMATS:
            precision, least = _FORMATS[dtype]
            exponent = np.where(want == 0, least, np.maximum(np.frexp(want)[1] - 1, least))
            ulp = np.ldexp(1.0, exponent - precision + 1)
            error = np.abs(got - want)
            # Past the dtype's range, infinity is the right answer.
            overflows = np.abs(want) >= np.ldexp(2.0 - 2.0**-precision, 1 - least)
            want = np.where(overflows, want * np.inf, want)
            error[(got == want) | np.isnan(got) & np.isnan(want)] = 0
        else:
            high, low = np.maximum(got, want), np.minimum(got, want)
            ulp, error = 1.0, (high.astype(np.uint64) - low.astype(np.uint64)).astype(float)
        scales = (1.0, np.abs(want.astype(float)), ulp)
        ratios = (np.where(error == 0, 0, error / scale) for scale in scales)
        worst = (float(np.where(np.isnan(r), np.inf, r).max(initial=0)) for r in ratios)
        return Errors(dtype, shape, *worst)


def compare(results: Any, references: Any) -> Report:
    pairs = zip(leaves(results), leaves(references), strict=True)
    return Report(_measure(result, reference) for result, reference in pairs if is_array(result))
