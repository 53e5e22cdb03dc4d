"""Initialisation, error texts and versions."""

from __future__ import annotations

from .._generated import nvml
from ..cdata import Pointer, Struct, lasting_text
from ..errors import require_flags
from ..settings import SettingError, read_settings
from ..versions import driver_branch, driver_version, release
from .api import NvmlError, api, entry, entry_for, give_text, require_version

_INIT_FLAGS = sum(value for name, value in vars(nvml).items() if name.startswith("NVML_INIT_FLAG_"))


@entry_for("nvmlInit_v2", needs_init=False)
def initialise() -> None:
    if not api.users:
        try:
            api.settings = read_settings()
        except SettingError as error:
            raise NvmlError(str(error), nvml.NVML_ERROR_UNKNOWN, loud=True) from None
    api.users += 1


@entry_for("nvmlInitWithFlags", needs_init=False)
def initialise_with_flags(flags: int) -> None:
    require_flags(flags, _INIT_FLAGS)
    initialise()


@entry
def nvmlShutdown() -> None:
    api.users -= 1


@entry_for("nvmlErrorString", needs_init=False)
def describe_status(status: int) -> int:
    name = nvml.STATUS_NAMES.get(status, "UNKNOWN_ERROR")
    return lasting_text(name.removeprefix("NVML_").removeprefix("ERROR_").replace("_", " ").title())


@entry_for("nvmlSystemGetCudaDriverVersion", "nvmlSystemGetCudaDriverVersion_v2", needs_init=False)
def get_cuda_version(version: Pointer) -> None:
    version.set(driver_version())


@entry
def nvmlSystemGetDriverVersion(text: Pointer, capacity: int) -> None:
    give_text(text.address, capacity, f"{driver_branch()}.0.0")


@entry
def nvmlSystemGetNVMLVersion(text: Pointer, capacity: int) -> None:
    give_text(text.address, capacity, f"{release(driver_version())[0]}.{driver_branch()}.0.0")


@entry
def nvmlSystemGetDriverBranch(info: Struct, capacity: int) -> None:
    require_version(info, "SystemDriverBranchInfo", 1)
    give_text(info.field("branch").address, capacity, f"r{driver_branch()}_00")
