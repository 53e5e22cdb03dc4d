"""From models to the sealed text of every generated file."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from .emit.c_level import CLevel
from .emit.module import left_out_module, module_pyx
from .emit.reference import reference_page
from .emit.simulator import entry_points
from .emit.stubs import module_stub
from .library import Library
from .model import Model
from .plan import plan_modules
from .plan.members import ModulePlan
from .read.toolkit import Headers
from .release import package_version
from .report import api_report
from .stamp import seal


def plan_all(models: Mapping[str, Model], libraries: Sequence[Library]) -> list[ModulePlan]:
    """Plan every module of the libraries that have a model."""
    present = (library for library in libraries if library.name in models)
    return [plan for library in present for plan in plan_modules(models[library.name], library)]


def render(models: Mapping[str, Model], plans: Sequence[ModulePlan]) -> dict[str, bytes]:
    """Return the files by relative path."""
    files = {"api-report.txt": api_report(plans), "cuda/bindings/_version.py": _version_module(plans[0].model.version)}
    for name, model in models.items():
        own = [plan for plan in plans if plan.library.name == name]
        c_level = CLevel(model, own[0].library)  # it needs no roles, so it also has the functions that Python lacks
        files[f"cuda/bindings/{c_level.module}.pxd"] = c_level.pxd()
        files[f"cuda/bindings/{c_level.module}.pyx"] = c_level.pyx()
        for plan in own:
            files[f"{_path(plan.name)}.pyx"] = module_pyx(plan, c_level)
            files[f"{_path(plan.name)}.pyi"] = module_stub(plan)
            files[f"docs/reference/{plan.name.replace('.', '-').lstrip('_')}.rst"] = reference_page(plan, plans)
    files |= entry_points.files(models)
    return {path: seal(path, text) for path, text in sorted(files.items())}


def stand_ins(headers: Headers, libraries: Sequence[Library]) -> dict[str, bytes]:
    """Return, for each module that is left out, one that says why when it is imported."""
    files = {}
    for library in (library for library in libraries if library.name in headers.left_out):
        for name in (*library.modules, f"cy{library.name}"):
            path = f"{_path(name)}.py"
            files[path] = seal(path, left_out_module(name, headers.left_out[library.name]))
    return files


def _path(module: str) -> str:
    return f"cuda/bindings/{module.replace('.', '/')}"


def _version_module(toolkit: int) -> str:
    """The names are those that setuptools-scm writes for NVIDIA's package."""
    numbers, _, label = (version := package_version(toolkit)).partition("+")
    return (
        f'__version__ = version = "{version}"\n'
        f"__version_tuple__ = version_tuple = {(*map(int, numbers.split('.')), label)}\n"
        "__commit_id__ = commit_id = None\n"
    )
