"""Wrap NVRTC and nvJitLink, so that their cubins keep the PTX that the simulator runs: see line_info.c."""

from __future__ import annotations

import functools
import os
import subprocess
import sys
from pathlib import Path

from . import boundary

WRAPPED = {"nvrtc": "nvrtcCompileProgram", "nvJitLink": "nvJitLinkCreate"}

_ASK_PATHFINDER = """
import os, sys
from cuda.pathfinder import load_nvidia_dynamic_lib
sys.stdout.buffer.write(os.fsencode(load_nvidia_dynamic_lib(sys.argv[1]).abs_path))
"""


@functools.cache
def wrapper(library: str, major: int) -> str | None:
    """Return a library that has the name of NVIDIA's, and depends on it for all but one function. None without it."""
    soname = f"lib{library}.so.{major}"
    if not (real := _find(library, soname)):
        return None
    path, status, function = f"{real.parent}/./{real.name}", real.stat(), WRAPPED[library]  # redirect.c explains "/./"
    names = [function]
    if library == "nvJitLink":  # whose header calls it by a name for each release
        names += [f"__{function}_{major}_{minor}" for minor in range(10)]
    text = f"""{boundary.source("line_info.c")}
        #include <dlfcn.h>
        /* Caches tell builds of a compiler apart by its file, which is now this one: {status.st_mtime_ns}. */
        static const char path[] = {{{", ".join(map(str, os.fsencode(path)))}, 0}};
        __attribute__((constructor)) static void find(void) {{
            real_{function} = dlsym(dlopen(path, RTLD_LAZY), "{function}");
        }}
        {"".join(f'takes_options {name} __attribute__((alias("wrapped_{function}")));' for name in names)}
    """
    # The linker records a dependency by its soname, and NVIDIA's is the same as ours. A stub gives it the path instead.
    # NVRTC opens its built-ins by name, and in some releases does not look beside itself.
    needed = [path, *real.parent.glob(f"lib{library}-builtins.so.{major}.*")]
    stubs = [boundary.build("", "-Xlinker", f"-soname={each}") for each in needed]
    return boundary.build(text, *boundary.named(soname, versioned=True), "-Wl,--no-as-needed", *stubs, "-ldl")


def _find(library: str, soname: str) -> Path | None:
    """Return the file that cuda.pathfinder would load. It only tells by loading it, which would take the name."""
    wheels = ("cu13", "cuda_nvrtc", "nvjitlink")
    for path in (Path(folder, "nvidia", wheel, "lib", soname) for folder in sys.path for wheel in wheels):
        if os.path.isfile(path):
            return path.absolute()
    if not sys.executable:
        return None
    command = [sys.executable, "-c", _ASK_PATHFINDER, library]
    done = subprocess.run(command, env=os.environ | {"CUDA_SIM": "0"}, capture_output=True, check=False)
    found = Path(os.fsdecode(done.stdout))
    return found if done.returncode == 0 and found.resolve().name.startswith(soname) else None
