"""Run commands, and fetch programs from Debian, conda-forge and PyPI when they are first needed."""

import os
import shlex
import shutil
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path

from . import ROOT, WORK, Failure
from .systems import GLIBC, WINDOWS, System

Argument = str | Path

_FROM_PYPI = ("auditwheel", "pip", "uv", "wheel")
# These would make a step use this machine's toolkit, or another step's settings.
_NOT_INHERITED = ("CUDA_PATH", "CUDA_HOME", "CUDA_SIM", "LD_LIBRARY_PATH", "PYTHONPATH", "VIRTUAL_ENV")


def run(*command: Argument, variables: Mapping[str, Argument] = {}, folder: Path = ROOT) -> None:
    environment = {name: value for name, value in os.environ.items() if name not in _NOT_INHERITED}
    done = subprocess.run(command, env={**environment, **variables}, cwd=folder, stdin=subprocess.DEVNULL, check=False)
    if done.returncode != 0:
        raise Failure(f"exit status {done.returncode} from {shlex.join(map(str, command))}")


def from_debian(program: str, packages: str) -> str:
    """Return the path of a program. Only root installs it unasked."""
    if not shutil.which(program) and os.geteuid() == 0 and shutil.which("apt-get"):
        run("apt-get", "update", "-qq")
        run("apt-get", "install", "-qq", "--no-install-recommends", *packages.split())
    if path := shutil.which(program):
        return path
    raise Failure(f"{program} is missing. On Debian: sudo apt-get install --no-install-recommends {packages}")


def from_pypi(program: str) -> Path:
    folder = WORK / "tools"
    if not all((folder / "bin" / name).exists() for name in _FROM_PYPI):
        run(sys.executable, "-m", "venv", folder)
        run(folder / "bin/python", "-m", "pip", "install", "--quiet", "--upgrade", *_FROM_PYPI)
    return folder / "bin" / program


def from_conda(folder: Path, system: System, package: str) -> Path:
    """Make an environment that has this package, unless it is there."""
    if not (folder / "ready").exists():
        if not shutil.which("micromamba"):
            raise Failure("micromamba is missing. Install it: other Pythons and C libraries come from conda-forge.")
        shutil.rmtree(folder, ignore_errors=True)
        options = ["--quiet", "--yes", "--override-channels", "--channel=conda-forge", f"--platform={system.conda}"]
        run("micromamba", "create", *options, "--prefix", folder, package)
        (folder / "ready").touch()
    return folder


def sysroot(system: System) -> Path:
    """Return the root of the oldest C library that the wheels are for."""
    folder = from_conda(WORK / f"sysroot-{system.name}", system, f"sysroot_{system.conda}={GLIBC}")
    return folder / f"{system.name}-conda-linux-gnu/sysroot"


def compiler(system: System) -> str:
    """Return the value of CC that compiles for a system."""
    command = [from_debian(system.gcc, system.compiler_packages)]
    if system is not WINDOWS:
        # With --sysroot alone, Debian's compilers still take their own C library first.
        root = sysroot(system)
        command += [f"--sysroot={root}", f"-isystem{root}/usr/include"]
        command += [f"-B{root}/usr/lib64", f"-L{root}/usr/lib64", f"-L{root}/lib64"]
    return shlex.join(command)


def uv_pip(*arguments: Argument, python: Argument = sys.executable) -> None:
    run(from_pypi("uv"), "pip", *arguments, "--quiet", "--only-binary=:all:", "--python", python)
