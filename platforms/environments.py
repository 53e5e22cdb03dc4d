"""Pythons of any system that this machine can start, directly or through an emulator."""

import shlex
import shutil
import tempfile
from dataclasses import dataclass
from pathlib import Path

from . import WORK, tools
from .systems import AARCH64, WINDOWS
from .tools import Argument
from .wheels import Platform

WINE_PREFIX = WORK / "wine"
_WINE_VARIABLES = {
    "WINEPREFIX": str(WINE_PREFIX),
    "WINEDEBUG": "-all",
    # No debugger to wait in after a crash, no offer to download anything, and the C library that NumPy needs.
    "WINEDLLOVERRIDES": "winedbg.exe=d;mscoree=d;mshtml=d;ucrtbase=n,b",
}


@dataclass(frozen=True)
class Environment:
    """A Python installation of its own."""

    platform: Platform
    folder: Path

    @property
    def python(self) -> Path:
        """The program that starts it."""
        return self.folder / ("emulated-python" if self.platform.system.emulator else "bin/python")

    @property
    def site_packages(self) -> Path:
        inside = "Lib" if self.platform.system is WINDOWS else f"lib/python{self.platform.python}"
        return self.folder / inside / "site-packages"

    def install(self, *requirements: Argument) -> None:
        """Install with uv, which runs on this machine."""
        if self.platform.system is WINDOWS:
            tools.uv_pip("install", *self.platform.uv_options(), "--target", self.site_packages, *requirements)
        else:
            tools.uv_pip("install", *requirements, python=self.python)

    def install_with_its_pip(self, requirement: str) -> None:
        """Install with a pip that this Python runs. Another downloads, since an emulator may have no network."""
        (program,) = tools.from_pypi("pip").parent.parent.glob("lib/*/site-packages/pip")
        with tempfile.TemporaryDirectory() as downloads:
            self.platform.download(Path(downloads), requirement)
            options = ["--quiet", "--no-compile", "--no-warn-script-location", "--root-user-action=ignore"]
            offline = ["--no-index", "--find-links", downloads]
            tools.run(self.python, program, "--isolated", "install", *options, *offline, requirement)


def create(platform: Platform, folder: Path) -> Environment:
    """Make a fresh environment."""
    shutil.rmtree(folder, ignore_errors=True)
    environment = Environment(platform, platform.install_python(folder))
    for program, packages in platform.system.emulator.items():
        emulator = tools.from_debian(program, packages)
        command = (_prepare_qemu if platform.system is AARCH64 else _prepare_wine)(emulator, environment)
        environment.python.write_text(f"#!/bin/bash\n{command}\n")
        environment.python.chmod(0o755)
    return environment


def _prepare_qemu(qemu: str, environment: Environment) -> str:
    # Python takes sys.executable from argument 0, and so starts further Pythons through the emulator too.
    # On the default processor, which has SME, NumPy's matrix products are wrong.
    options = ["-cpu", "neoverse-n1", "-L", tools.sysroot(AARCH64), "-0", environment.python]
    return "exec " + shlex.join(map(str, [qemu, *options, environment.folder / "bin/python"])) + ' "$@"'


def _prepare_wine(wine: str, environment: Environment) -> str:
    if not (WINE_PREFIX / "ready").exists():
        tools.run(wine, "wineboot", "--init", variables=_WINE_VARIABLES)
        tools.run(wine, "winecfg", "-v", "win10", variables=_WINE_VARIABLES)
        (WINE_PREFIX / "ready").touch()
    # micromamba puts pip where Linux has it, and Wine would take that folder for Lib.
    shutil.rmtree(environment.folder / "lib", ignore_errors=True)
    # The platform module asks WMI if it can, which aborts Wine 8.
    (environment.site_packages / "no_wmi.pth").write_text('import sys; sys.modules["_wmi"] = None\n')
    wine, server, python = map(shlex.quote, [wine, f"{wine}server", str(environment.folder / "python.exe")])
    return f"""export {shlex.join(f"{name}={value}" for name, value in _WINE_VARIABLES.items())}
# Wine takes seconds to boot, so it stays for a while, holding none of our pipes.
{{ {server} -p15 && {wine} cmd /c exit; }} </dev/null &>/dev/null
# Under Wine 8, Python cannot start if its output is a file.
exec {wine} {python} "$@" > >(/bin/cat) 2> >(/bin/cat >&2)"""
