"""The environment in which other programs, and libraries that search for files, find the simulator."""

from __future__ import annotations

import contextlib
import os
import sys
import sysconfig
import warnings
from pathlib import Path

from cuda import toolchain

from . import boundary, libraries

_NVCC_FLAGS = "-cudart shared -lineinfo"
# The compilers' wrappers hold one function each, so nothing can be linked to them.
_LINKED = ("libcuda.so", "libcudart.so", "libnvidia-ml.so")
# CMake looks for the toolkit's other libraries beside the runtime, so it is shown only those that come with a driver.
_OF_A_DRIVER = ("libcuda.so", "libnvidia-ml.so")
# With an auditing library, glibc fixes the room for thread-local data before it sees libraries such as jemalloc.
_THREAD_LOCAL_ROOM = "glibc.rtld.optional_static_tls"


def variables() -> dict[str, str]:
    """Return the environment variables that put a process, and all that it starts, on the simulator."""
    folder = _library_folder()
    flags = os.environ.get("NVCC_APPEND_FLAGS", "").removesuffix(_NVCC_FLAGS).strip()
    common = {"CUDA_SIM": "1", "NVCC_APPEND_FLAGS": f"{flags} {_NVCC_FLAGS}".lstrip()}
    if any(character in str(folder) for character in ":;$"):
        problem = f"{folder} cannot be on the library path, because of its : ; or $. Set TENON_CACHE_DIR."
        warnings.warn(problem, RuntimeWarning, stacklevel=2)
        return common
    tunables = os.environ.get("GLIBC_TUNABLES", "")
    if _THREAD_LOCAL_ROOM not in tunables:
        common["GLIBC_TUNABLES"] = f"{_THREAD_LOCAL_ROOM}=8192:{tunables}".removesuffix(":")
    return common | {
        "LD_LIBRARY_PATH": _with_first("LD_LIBRARY_PATH", folder),
        "LIBRARY_PATH": _with_first("LIBRARY_PATH", folder / "link"),
        "CMAKE_LIBRARY_PATH": _with_first("CMAKE_LIBRARY_PATH", folder / "driver"),
        "LD_AUDIT": _with_first("LD_AUDIT", folder / "redirect.so"),
        "TENON_SIM_LIBRARIES": str(folder),
        "TENON_SIM_PYTHON": sys.executable,
        "TENON_SIM_LIBPYTHON": str(_python_library()),
    }


def require_embeddable_python() -> None:
    """Raise unless this Python can be started inside another program."""
    if not (library := _python_library()).is_file():
        raise RuntimeError(
            f"--exec starts Python inside the program, and this Python has no shared library ({library} is missing). "
            f"On Debian and Ubuntu, install libpython{sysconfig.get_python_version()}, and with conda, libpython. "
            "Otherwise use a Python from uv or python.org's Docker images, or one configured with --enable-shared."
        )


def _python_library() -> Path:
    """Return where libpython is. Debian, conda and uv offer one even though their interpreter does not use it."""
    name = f"libpython{sysconfig.get_config_var('LDVERSION')}.so.1.0"
    # LIBDIR is from the time of the build, and so is wrong for an installation that has been moved.
    places = [Path(sys.base_prefix, "lib", name), Path(sysconfig.get_config_var("LIBDIR") or "/", name)]
    return next(filter(Path.is_file, places), places[0])


def _with_first(variable: str, entry: Path) -> str:
    """Return a list of paths that starts with `entry`, without what an enclosing command put there."""
    outer = os.environ.get("TENON_SIM_LIBRARIES")
    entries = os.environ[variable].split(":") if os.environ.get(variable) else []
    return ":".join([str(entry), *(each for each in entries if not (outer and each.startswith(outer)))])


def _library_folder() -> Path:
    """Return a folder in the cache with a link to each library, under each name that programs ask for."""
    links = {"redirect.so": boundary.build(boundary.source("redirect.c"), "-O1", "-D_GNU_SOURCE")}
    for soname, path in libraries.files().items():
        links[soname] = links[libraries.unversioned(soname)] = path
    subfolders = {"link": _LINKED, "driver": _OF_A_DRIVER}
    links |= {f"{each}/{name}": links[name] for each, names in subfolders.items() for name in names if name in links}
    # The loader ignores an auditing library whose path is long.
    folder = toolchain.cache_folder("sim-libraries") / toolchain.digest(repr(links))[:16]
    for each in subfolders:
        (folder / each).mkdir(parents=True, exist_ok=True)
    for name, path in links.items():
        with contextlib.suppress(FileExistsError):
            (folder / name).symlink_to(path)
    return folder
