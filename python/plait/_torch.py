"""What a warm call must ask of a torch tensor, since DLPack tells neither whether it needs a
gradient nor whether it is lazily negated. The fields are those of `Kind` in src/python/kind.h."""

from functools import cache
from typing import Any

_IS_NEG = "_ZN2at6native6is_negERKNS_6TensorE"  # at::native::is_neg(const Tensor &)
_REQUIRES_GRAD = "_ZNK3c1010TensorImpl13requires_gradEv"  # c10::TensorImpl::requires_grad() const


def _native(torch: Any) -> tuple[int, ...]:
    """Where a Python tensor holds its C++ one, and libtorch's own two tests, which cost a tenth of
    their Python wrappers. Nothing, unless all three are found and behave."""
    import ctypes

    library = ctypes.CDLL(torch._C.__file__)
    plain = torch.empty(1, device="cpu")
    odd = plain._neg_view().detach().requires_grad_()
    offsets = range(object.__basicsize__, torch._C.TensorBase.__basicsize__, 8)
    offset = next(
        n for n in offsets if ctypes.c_size_t.from_address(id(odd) + n).value == odd._cdata
    )
    test = ctypes.PYFUNCTYPE(ctypes.c_bool, ctypes.c_size_t)
    is_neg, requires_grad = test((_IS_NEG, library)), test((_REQUIRES_GRAD, library))
    answers = [(is_neg(id(t) + offset), requires_grad(t._cdata)) for t in (plain, odd)]
    if answers != [(False, False), (True, True)]:
        return ()
    return offset, *(ctypes.cast(f, ctypes.c_void_p).value or 0 for f in (is_neg, requires_grad))


@cache
def hooks(torch: Any) -> tuple[Any, ...]:
    try:
        native = _native(torch)
    except (AttributeError, OSError, RuntimeError, StopIteration):
        native = ()
    bump = getattr(torch._C, "_increment_version", None)
    return torch.Tensor.requires_grad, torch.Tensor.is_neg, torch.is_grad_enabled, bump, *native
