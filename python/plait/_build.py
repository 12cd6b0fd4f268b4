"""`plait.build`: compile functions of the loop IR into a module."""

from typing import Any

from plait import _core
from plait._module import Module, Parameter

_from_program = _core.get_function("module.from_program")
_bind_dense = _core.get_function("module.bind_dense", True)

_TARGETS = {"cpu": "cpu", "llvm": "cpu", "c": "cpu", "interp": "interp", "cpu-sim": "cpu-sim"}


def _target_named(target: Any) -> str:
    """Options, as in "llvm -mcpu=native", are dropped: code is always for this machine."""
    kind = target.get("kind") if isinstance(target, dict) else getattr(target, "kind", target)
    name = "cpu" if target is None else str(getattr(kind, "name", kind)).strip().partition(" ")[0]
    if name not in _TARGETS:
        raise ValueError(f"cannot build for the target {target!r}; use {', '.join(_TARGETS)}")
    return _TARGETS[name]


def _parameters(function: Any) -> list[Parameter]:
    import json

    return [
        Parameter(
            each["name"], None if "shape" in each else each["dtype"], each.get("written", False)
        )
        for each in json.loads(_core.get_function("program.describe")(function.program))
    ]


def _compile(function: Any, target: str) -> Module:
    built = _from_program(function.program, target)
    _bind_dense(built)
    return Module(built, _parameters(function))


def _functions_of(func_or_mod: Any) -> dict[str, Any]:
    from plait._ir_module import IRModule
    from plait._prim_func import PrimFunc

    if isinstance(func_or_mod, PrimFunc):
        return {"main": func_or_mod}
    if not isinstance(func_or_mod, IRModule):
        raise TypeError(
            f"plait.build takes a PrimFunc or an IRModule, not a '{type(func_or_mod).__name__}'; "
            "for a schedule pass sch.mod, and for a jitted function call f.build"
        )
    if not func_or_mod.functions:
        raise ValueError("the IRModule has no function to build")
    return dict(func_or_mod.functions)


def build(func_or_mod: Any, target: Any = None) -> Module:
    """Compile a `PrimFunc`, or each function of an `IRModule`, for row-major arguments.

    The targets are "cpu", the default, which "llvm" and "c" also name; "interp"; and "cpu-sim".
    """
    functions, target = _functions_of(func_or_mod), _target_named(target)
    modules = {name: _compile(function, target) for name, function in functions.items()}
    symbols = {
        str(function.attrs.get("global_symbol", name)): modules[name]
        for name, function in functions.items()
    }
    entry = modules.get("main") or symbols.get("main") or next(iter(modules.values()))
    return entry._with_functions(modules | symbols)
