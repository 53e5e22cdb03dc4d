"""Build a portable wheel, for any system, Python and toolkit, with the running Python's build tools."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path

from codegen import release

from . import ROOT, WORK, Failure, tools
from .systems import WINDOWS, X86_64, System

# isort: split
from cuda.toolchain.toolkit import wheel_roots  # importable once codegen has put the source tree on the path


@dataclass(frozen=True)
class Platform:
    """What a wheel is for. The versions are such as 3.14t and 13.5."""

    system: System
    python: str
    cuda: str

    def header_wheels(self) -> list[str]:
        return release.header_wheels(self.cuda, platform=self.system.target)

    def install_python(self, folder: Path | None = None) -> Path:
        """Return the folder of its Python: by default, the one that all its wheels are built against."""
        version = self.python.removesuffix("t")
        package = f"python={version}" if version == self.python else f"python-freethreading={version}"
        return tools.from_conda(folder or WORK / f"python-{self.system.name}-{self.python}", self.system, package)

    def uv_options(self) -> list[str]:
        return [f"--python-platform={self.system.uv}", f"--python-version={self.python.removesuffix('t')}"]

    def download(self, folder: Path, *requirements: str) -> None:
        """Fetch its wheels of some packages, and of those that they need."""
        tags = [f"--python-version={self.python.removesuffix('t')}", f"--abi=cp{self.python.replace('.', '')}"]
        tags += [f"--platform={tag}" for tag in self.system.accepted_tags]
        with tempfile.TemporaryDirectory() as scratch:
            # pip would leave out what only another system needs, and uv cannot download.
            wanted, resolved = Path(scratch, "wanted.txt"), Path(scratch, "resolved.txt")
            wanted.write_text("\n".join(requirements))
            tools.uv_pip("compile", *self.uv_options(), wanted, "--output-file", resolved)
            tools.run(tools.from_pypi("pip"), "download", "--quiet", "--no-deps", *tags, "-d", folder, "-r", resolved)

    def compiler_variables(self) -> dict[str, str]:
        """Return the variables that name its compiler, and NVIDIA's headers for it."""
        folder = WORK / f"headers-{self.system.name}-{self.cuda}"
        # The headers are the same everywhere, but Windows lacks those for EGL and VDPAU. NVIDIA binds them there too.
        source = replace(self, system=X86_64) if self.system is WINDOWS else self
        tools.uv_pip("install", "--no-deps", *source.uv_options(), "--target", folder, *self.header_wheels())
        return {"CC": tools.compiler(self.system), "CUDA_PATH": os.pathsep.join(map(str, wheel_roots([folder])))}


def build(platform: Platform, destination: Path, **variables: str) -> Path:
    """Build a wheel in an empty folder. It has the plain tag of its system."""
    python = platform.install_python()
    options = ["--quiet", "--no-deps", "--no-build-isolation", f"--config-settings=python={python}"]
    command = [sys.executable, "-m", "pip", "wheel", *options]
    tools.run(*command, "--wheel-dir", destination, ROOT, variables=platform.compiler_variables() | variables)
    (wheel,) = destination.iterdir()
    return wheel


def build_portable(platform: Platform, destination: Path) -> Path:
    """Build a wheel that any machine of the system can load. For Linux, auditwheel checks that."""
    with tempfile.TemporaryDirectory() as scratch:
        wheel = build(platform, Path(scratch), LDFLAGS=f"-s {os.environ.get('LDFLAGS', '')}")
        if platform.system is not WINDOWS:
            wheel = _as_manylinux(wheel, platform.system)
        destination.mkdir(parents=True, exist_ok=True)
        return Path(shutil.move(wheel, destination / wheel.name))


def _as_manylinux(wheel: Path, system: System) -> Path:
    # `auditwheel repair` only takes the tags of this machine's processor, and there is no library to bring along.
    audit = json.loads(subprocess.check_output([tools.from_pypi("auditwheel"), "show", "--json", wheel]))
    if audit["overall_tag"] not in system.accepted_tags:
        raise Failure(f"auditwheel finds that the wheel is not {system.wheel}:\n{json.dumps(audit, indent=2)}")
    tools.run(tools.from_pypi("wheel"), "tags", "--remove", f"--platform-tag={system.wheel}", wheel)
    (tagged,) = wheel.parent.iterdir()
    return tagged
