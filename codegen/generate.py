"""From models to the sealed text of every generated file."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from .emit.c_level import CLevel
from .emit.module import module_pyx
from .emit.reference import reference_page
from .emit.simulator import entry_points
from .emit.stubs import module_stub
from .library import Library
from .model import Model
from .plan import plan_modules
from .plan.members import ModulePlan
from .release import package_version
from .report import api_report
from .stamp import seal


def plan_all(models: Mapping[str, Model], libraries: Sequence[Library]) -> list[ModulePlan]:
    """Plan every module of the libraries."""
    return [plan for library in libraries for plan in plan_modules(models[library.name], library)]


def render(models: Mapping[str, Model], plans: Sequence[ModulePlan]) -> dict[str, bytes]:
    """Return the files by relative path."""
    files = {
        "api-report.txt": api_report(plans),
        "cuda/bindings/_version.py": f'__version__ = "{package_version(plans[0].model.version)}"\n',
    }
    for name, model in models.items():
        own = [plan for plan in plans if plan.library.name == name]
        c_level = _c_level(model, own)
        files[f"cuda/bindings/{c_level.module}.pxd"] = c_level.pxd()
        files[f"cuda/bindings/{c_level.module}.pyx"] = c_level.pyx()
        for plan in own:
            path = f"cuda/bindings/{plan.name.replace('.', '/')}"
            files[f"{path}.pyx"] = module_pyx(plan, c_level)
            files[f"{path}.pyi"] = module_stub(plan)
            files[f"docs/reference/{plan.name.replace('.', '-').lstrip('_')}.rst"] = reference_page(plan, plans)
    files |= entry_points.files(models)
    return {path: seal(path, text) for path, text in sorted(files.items())}


def _c_level(model: Model, plans: Sequence[ModulePlan]) -> CLevel:
    """The C level needs no roles, so it also has the functions that Python lacks, unless a module lists its own."""
    library = plans[0].library
    listed = {name for table in library.modules.values() for name in table.get("only", model.functions)}
    return CLevel(model, library, [function for function in model.functions.values() if function.name in listed])
