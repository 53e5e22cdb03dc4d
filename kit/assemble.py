"""Write a kit for a processor, a Python and a toolkit. `make gpu-kit` runs this."""

import argparse
import shutil
import sys
import tempfile
import zipfile
from importlib import metadata
from pathlib import Path

from platforms import Failure
from platforms.systems import AARCH64, SYSTEMS, X86_64
from platforms.wheels import Platform, build_portable

from . import ROOT, TEST_FOLDERS, WHEELS

SIZE_LIMIT = 40 << 20
# The tests run the examples, and the code in the manual.
FOLDERS = (*TEST_FOLDERS, "tests/probe", "tests/support", "kit", "benchmarks", "examples")
FILES = ("tests/conftest.py", "pyproject.toml", "LICENSE", "docs/*.rst")
TEST_PACKAGES = ("pytest", "hypothesis", "lz4")


def requirements(wheel: Path) -> list[str]:
    """Return what a wheel always needs, but for NVIDIA's libraries, which the GPU's machine has."""
    (information,) = (each for each in zipfile.Path(wheel).iterdir() if each.name.endswith(".dist-info"))
    listed = metadata.PathDistribution(information).requires or []
    return [each for each in listed if "extra ==" not in each and not each.startswith("nvidia-")]


def copy_sources(kit: Path) -> None:
    for folder in FOLDERS:
        shutil.copytree(ROOT / folder, kit / folder, ignore=shutil.ignore_patterns("__pycache__", "*.so"))
    for path in (path for pattern in FILES for path in ROOT.glob(pattern)):
        target = kit / path.relative_to(ROOT)
        target.parent.mkdir(exist_ok=True)
        shutil.copy(path, target)
    (kit / "kit/run").rename(kit / "run")


def add_wheels(folder: Path, platform: Platform) -> None:
    platform.download(folder, *requirements(build_portable(platform, folder)), *TEST_PACKAGES)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("system", choices=[X86_64.name, AARCH64.name])
    parser.add_argument("python", help="such as 3.12")
    parser.add_argument("cuda", help="such as 13.0")
    given = parser.parse_args()
    destination = ROOT / "build/gpu-kit"
    with tempfile.TemporaryDirectory() as scratch:
        kit = Path(scratch, "kit")
        copy_sources(kit)
        add_wheels(kit / WHEELS.name, Platform(SYSTEMS[given.system], given.python, given.cuda))
        size = sum(path.stat().st_size for path in kit.rglob("*"))
        if size > SIZE_LIMIT:
            sys.exit(f"The kit would take {size >> 20} MiB, and the limit is {SIZE_LIMIT >> 20}. Is -g in CFLAGS?")
        shutil.rmtree(destination, ignore_errors=True)
        shutil.move(kit, destination)
    print(f"{destination} holds {size / 2**20:.1f} MiB. Copy it to the GPU's machine, and there: gpu-kit/run OUT")


if __name__ == "__main__":
    try:
        main()
    except Failure as failure:
        sys.exit(f"error: {failure}")
