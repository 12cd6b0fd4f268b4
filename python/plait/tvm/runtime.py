"""`tvm.runtime`: its tensors are NumPy arrays with TVM's few methods."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from plait import _dtypes
from plait._module import Module
from plait._timer import Device, cpu, require_cpu

__all__ = ["Device", "Module", "Tensor", "cpu", "empty", "from_dlpack", "tensor"]

_ALIGNMENT = 64  # a cache line


class Tensor(np.ndarray[Any, np.dtype[Any]]):
    @property
    def device(self) -> Device:  # type: ignore[override]
        return cpu()

    def numpy(self) -> np.ndarray[Any, np.dtype[Any]]:
        """A copy."""
        return np.array(self)

    def copyfrom(self, source_array: Any) -> "Tensor":
        if np.shape(source_array) != self.shape:
            raise ValueError(f"cannot copy the shape {np.shape(source_array)} into {self.shape}")
        self[...] = source_array
        return self

    def copyto(self, target: "Tensor | Device") -> "Tensor":
        return target.copyfrom(self) if isinstance(target, Tensor) else tensor(self, target)


def empty(shape: int | Sequence[int], dtype: Any = "float32", device: Any = "cpu") -> Tensor:
    require_cpu(device)
    shape, name = np.broadcast_shapes(shape), _dtypes.name_of(dtype)
    if not _dtypes.is_known_to_numpy(name):
        raise TypeError(f"NumPy holds {name} only with ml_dtypes; import that first")
    memory = np.empty(math.prod(shape) * np.dtype(name).itemsize + _ALIGNMENT, np.uint8)
    return Tensor(shape, name, memory.data, -memory.ctypes.data % _ALIGNMENT)


def tensor(arr: Any, device: Any = "cpu") -> Tensor:
    """A copy of `arr`."""
    source = np.asarray(arr)
    return empty(source.shape, source.dtype, device).copyfrom(source)


def from_dlpack(ext_tensor: Any) -> Tensor:
    """The same memory."""
    return np.from_dlpack(ext_tensor).view(Tensor)
