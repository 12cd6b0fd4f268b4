"""`tvm.testing`."""

from typing import Any

import numpy as np


def assert_allclose(actual: Any, desired: Any, rtol: float = 1e-7, atol: float = 1e-7) -> None:
    """NumPy's, but with TVM's tolerances, and without broadcasting."""
    np.testing.assert_equal(np.shape(actual), np.shape(desired), "the shapes differ")
    np.testing.assert_allclose(np.asarray(actual), np.asarray(desired), rtol=rtol, atol=atol)
