"""`tvm.runtime`: TVM's ways to make a tensor."""

from collections.abc import Sequence
from typing import Any

from plait._core import Tensor, from_dlpack
from plait._device import Device, cpu, require_cpu
from plait._module import Module
from plait._tensor import as_tensor

__all__ = ["Device", "Module", "Tensor", "cpu", "empty", "from_dlpack", "tensor"]


def empty(shape: int | Sequence[int], dtype: Any = "float32", device: Any = "cpu") -> Tensor:
    require_cpu(device)
    return Tensor(shape, dtype)


def tensor(arr: Any, device: Any = "cpu") -> Tensor:
    """A copy of `arr`."""
    return as_tensor(arr).copyto(device)  # type: ignore[no-any-return]
