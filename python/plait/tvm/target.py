"""`tvm.target`: only a target's kind matters, since code is always for this machine."""

from collections.abc import Mapping
from types import SimpleNamespace
from typing import Any


class Target:
    """From a string such as "llvm -mcpu=native", or a dict with a "kind"."""

    def __init__(self, target: Any, host: Any = None) -> None:
        words = str(target["kind"] if isinstance(target, Mapping) else target).split()
        self.kind = SimpleNamespace(name=words[0] if words else "")

    def __enter__(self) -> "Target":
        return self

    def __exit__(self, *_: object) -> None:
        """Nothing reads a current target."""

    def __repr__(self) -> str:
        return str(self.kind.name)
