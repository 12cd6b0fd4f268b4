"""nvFuser's FusionDefinition, on Plait's op graph. docs/fusion.md is the manual."""

from plait.fusion._definition import FusionDefinition
from plait.fusion._handles import Scalar, Tensor, Vector
from plait.fusion._types import DataType, torch_dtype_to_nvfuser_dtype

__all__ = [
    "DataType",
    "FusionDefinition",
    "Scalar",
    "Tensor",
    "Vector",
    "torch_dtype_to_nvfuser_dtype",
]
