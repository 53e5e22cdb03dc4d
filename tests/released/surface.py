"""Describe the public names and parameters of the hand-written packages, as plain data."""

import dataclasses
import importlib
import inspect
import re

PACKAGES = ("cuda.gpu", "cuda.sim", "cuda.sim.ptx", "cuda.toolchain")
OTHER_NAMES = (
    "cuda.gpu.compiled:CompiledProgram",
    "cuda.sim.driver:call",
    "cuda.sim.runtime:call",
    "cuda.sim.pytest_plugin:pytest_addoption",
)
# Inherited from object or BaseException, or an accident of how a class is written.
_NOT_PROTOCOLS = {*dir(Exception), "__annotations__", "__del__", "__getattr__", "__getnewargs__", "__post_init__"}


def resolve(path):
    module, _, attributes = path.partition(":")
    found = importlib.import_module(module)
    for attribute in attributes.split("."):
        found = getattr(found, attribute)
    return found


def parameters(function):
    """Return [name, kind] for each parameter, and its default if it has one, or None if Python cannot tell."""
    try:
        signature = inspect.signature(function)
    except (TypeError, ValueError):
        return None
    return [
        [each.name, each.kind.name, *([] if each.default is each.empty else [_default(each.default)])]
        for each in signature.parameters.values()
        if each.name != "self"
    ]


def _default(value):
    return repr(value) if isinstance(value, int | float | str | bytes | tuple | None) else "..."


def members(cls):
    """Name a class's public attributes, and the protocols that it takes part in."""
    names = {field.name for field in dataclasses.fields(cls)} if dataclasses.is_dataclass(cls) else set()
    names |= {name for name in dir(cls) if not name.startswith("_")}
    names |= {name for name in dir(cls) if name.endswith("__") and callable(getattr(cls, name))}
    names |= {name for name in dir(cls) if name.endswith("_interface__")}
    return sorted(name for name in names - _NOT_PROTOCOLS if "cython" not in name and not re.match(r"_[a-z]", name))


def describe():
    paths = [f"{package}:{name}" for package in PACKAGES for name in importlib.import_module(package).__all__]
    described = {}
    for path in (*paths, *OTHER_NAMES):
        value = resolve(path)
        described[path] = parameters(value) if callable(value) else None
        for name in members(value) if isinstance(value, type) else ():
            member = getattr(value, name, None)
            described[f"{path}.{name}"] = parameters(member) if callable(member) and name[0] != "_" else None
    return described
