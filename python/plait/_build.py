"""`plait.build`: compile functions of the loop IR into a module."""

import json
from typing import Any

from plait import _core
from plait._ir_module import IRModule
from plait._module import Closure, Module, Parameter
from plait._prim_func import PrimFunc

_describe = _core.get_function("program.describe")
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


def _parameter(name: str, dtype: str, written: bool | None = None, **_: Any) -> Parameter:
    return Parameter(name, dtype) if written is None else Parameter(name, is_written=written)


def _compile(function: PrimFunc, target: str) -> Module:
    built = _from_program(function.program, target)
    _bind_dense(built)
    parameters = [_parameter(**each) for each in json.loads(_describe(function.program))]
    closure = function.attrs.get(Closure.ATTRIBUTE)
    # In a script that was printed and parsed it is only text, and the caller passes every array.
    return Module(built, parameters, closure if isinstance(closure, Closure) else None)


def _functions_of(func_or_mod: Any) -> dict[str, PrimFunc]:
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


def build(func_or_mod: PrimFunc | IRModule, target: Any = None) -> Module:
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
