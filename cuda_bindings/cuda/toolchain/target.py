"""The Python that an extension is compiled for: the running one, or one that is installed for another system."""

from __future__ import annotations

import re
import sys
import sysconfig
from dataclasses import dataclass
from pathlib import Path

from .compiler import Compiler
from .errors import ToolchainError

_LINUX_SUFFIX = re.compile(r"\.cpython-(?P<version>3\d+t?)-(?P<processor>\w+)-linux-\w+\.so")
_WINDOWS_LIBRARY = re.compile(r"python(?P<version>3\d+t?)\.lib")
# The macros that a compiler for each platform defines.
_MACROS = {
    "linux_x86_64": ("__linux__", "__x86_64__"),
    "linux_aarch64": ("__linux__", "__aarch64__"),
    "win_amd64": ("_WIN64", "__x86_64__"),
}


@dataclass(frozen=True)
class Target:
    """An installation of CPython. `platform` and `abi` are as in a wheel's name: ``win_amd64``, ``cp314t``."""

    platform: str
    abi: str
    suffix: str
    prefix: Path
    include_dirs: tuple[Path, ...]
    identity: str  # changes whenever the installation does, for cache keys

    @property
    def is_windows(self) -> bool:
        return self.platform.startswith("win")

    @property
    def is_free_threaded(self) -> bool:
        return self.abi.endswith("t")

    @property
    def wheel_tag(self) -> tuple[str, str, str]:
        return self.abi.removesuffix("t"), self.abi, self.platform

    @property
    def loader_flags(self) -> tuple[str, ...]:
        """What links the functions that open a library. They joined the C library in glibc 2.34."""
        return () if self.is_windows else ("-ldl",)

    def require_compiler(self, compiler: Compiler) -> None:
        """Raise if the compiler makes code for another platform."""
        wanted = _MACROS.get(self.platform, ())
        if set(wanted) & set(compiler.run(["-E", "-P", "-xc", "-"], " ".join(wanted)).split()):
            raise ToolchainError(
                f"{' '.join(compiler.command)} does not compile for {self.platform}, which the Python in {self.prefix} "
                "is for. Set CC to a compiler that does, or see docs/platforms.rst to build for another system."
            )


def running_target() -> Target:
    """Return the running Python."""
    threading = "t" if sysconfig.get_config_var("Py_GIL_DISABLED") else ""
    return Target(
        platform=sysconfig.get_platform().replace("-", "_"),
        abi=f"cp{sys.version_info.major}{sys.version_info.minor}{threading}",
        suffix=sysconfig.get_config_var("EXT_SUFFIX"),
        prefix=Path(sys.base_prefix),
        include_dirs=(Path(sysconfig.get_path("include")), Path(sysconfig.get_path("platinclude"))),
        identity=sys.version,
    )


def installed_target(prefix: str | Path) -> Target:
    """Return the Python that is installed in a folder, without running it."""
    prefix = Path(prefix).absolute()
    found = set()
    for module in prefix.glob("lib/python3*/lib-dynload/*.so"):
        if match := _LINUX_SUFFIX.search(module.name):
            include = f"include/python3.{match['version'][1:]}"
            found.add((f"linux_{match['processor']}", match["version"], match[0], include))
    for library in prefix.glob("libs/python3*.lib"):
        if match := _WINDOWS_LIBRARY.fullmatch(library.name):
            found.add(("win_amd64", match["version"], f".cp{match['version']}-win_amd64.pyd", "include"))
    found = {each for each in found if (prefix / each[-1] / "Python.h").is_file()}
    if len(found) != 1:
        raise ToolchainError(
            f"{prefix} holds {len(found)} Pythons with their headers. Name the folder that exactly one is installed "
            "in, such as a conda environment. A virtual environment has no headers."
        )
    ((platform, version, suffix, include),) = found
    identity = suffix + (prefix / include / "patchlevel.h").read_text(encoding="utf-8")
    return Target(platform, f"cp{version}", suffix, prefix, (prefix / include,), identity)
