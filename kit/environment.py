"""A temporary environment: the kit's wheels, and links to all else that this Python has, bar NVIDIA's bindings.

Unlike PYTHONPATH, that also holds for the processes that tests start with -I or with variables of their own.
"""

import os
import platform
import shutil
import site
import sys
import sysconfig
import venv
import zipfile
from pathlib import Path

from . import ROOT, WHEELS, Refusal

# Would put NVIDIA's package back, or hide ours.
_UNWANTED = ("_cuda_bindings_redirector", "__init__.py", "__pycache__")
_CACHES = ("TENON_CACHE_DIR", "CUDA_CACHE_PATH", "CUPY_CACHE_DIR", "TRITON_CACHE_DIR", "HYPOTHESIS_STORAGE_DIRECTORY")


def check_wheel() -> str:
    """Return the version of our wheel, if this Python can load it."""
    (wheel,) = WHEELS.glob("cuda_bindings-*.whl")
    _, version, _, abi, system = wheel.stem.split("-")
    python = sysconfig.get_python_version()
    if abi != f"cp{python.replace('.', '')}{sys.abiflags}" or not system.endswith(platform.machine()):
        raise Refusal(
            f"this kit holds {wheel.name}, and {sys.executable} is Python {python} on {platform.machine()}. "
            "Name another in the variable PYTHON, or "
            f"`make gpu-kit KIT_PYTHON={python} KIT_PROCESSOR={platform.machine()}`."
        )
    return version


def create(folder: Path, wheels: Path = WHEELS) -> Path:
    """Make the environment, and return its interpreter."""
    venv.create(folder, symlinks=True)
    packages = Path(sysconfig.get_path("purelib", "venv", {"base": str(folder)}))
    for wheel in wheels.glob("*.whl"):
        with zipfile.ZipFile(wheel) as archive:
            archive.extractall(packages)
    given = os.environ.get("PYTHONPATH", "").split(os.pathsep)
    sources = {os.path.abspath(each) for each in (*given, *site.getsitepackages(), site.getusersitepackages()) if each}
    for source in (Path(each) for each in sys.path if each in sources):
        if source.resolve() != ROOT:
            _link_missing(source, packages)
            _link_missing(source / "cuda", packages / "cuda")
    return folder / "bin/python"


def _link_missing(source: Path, target: Path) -> None:
    def identity(path: Path) -> str:
        return f"{path.name.partition('-')[0].lower()}.dist-info" if path.suffix == ".dist-info" else path.name

    present = set(map(identity, target.iterdir()))
    for path in source.iterdir() if source.is_dir() else ():
        if identity(path) not in present and not path.name.startswith(_UNWANTED):
            (target / path.name).symlink_to(path)


def variables(scratch: Path) -> dict[str, str]:
    """Return this process's variables without the simulator's, and with all that gets written sent to `scratch`."""
    chosen = {name: value for name, value in os.environ.items() if not name.startswith(("CUDA_SIM", "PYTEST_"))}
    chosen |= {name: str(scratch / name.lower()) for name in (*_CACHES, "PYTHONPYCACHEPREFIX")}
    chosen.pop("PYTHONDONTWRITEBYTECODE", None)
    chosen |= {
        "CUDA_SIM": "0",
        "PYTHONPATH": os.pathsep.join([str(ROOT), str(ROOT / "tests")]),
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
        "TMPDIR": str(scratch),
        "XLA_PYTHON_CLIENT_PREALLOCATE": "false",  # or JAX takes three quarters of the device
    }
    # The wheels that PyTorch brings lack the headers of CCCL and of the compiler.
    if not (chosen.get("CUDA_PATH") or chosen.get("CUDA_HOME")) and (nvcc := shutil.which("nvcc")):
        root = Path(nvcc).resolve().parent.parent
        if (root / "include/cuda.h").exists():
            chosen["CUDA_PATH"] = str(root)
    return chosen
