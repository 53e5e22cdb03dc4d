"""Find the folders of a CUDA toolkit, in system, conda and wheel layouts."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from . import host
from .errors import ToolchainError

_TARGETS = {"x86_64": ["x86_64-linux"], "aarch64": ["sbsa-linux", "aarch64-linux"]}
if host.IS_WINDOWS:
    _LIBRARY_FOLDERS = ["lib/arm64" if host.PROCESSOR == "aarch64" else "lib/x64", "lib"]
    _LIBRARY_FILES = ["{}.lib"]
else:
    _LIBRARY_FOLDERS = ["lib64", "lib"]
    _LIBRARY_FILES = ["lib{}.so", "lib{}.so.*", "lib{}.a"]


@dataclass(frozen=True)
class Toolkit:
    """CUDA roots in search order. A root is a folder that holds ``include/``."""

    roots: tuple[Path, ...]

    @property
    def include_dirs(self) -> tuple[Path, ...]:
        """The header folders, in search order."""
        return tuple(folder for root in self.roots for folder in _folders(root, "include"))

    @property
    def library_dirs(self) -> tuple[Path, ...]:
        """The library folders, in search order."""
        return tuple(folder for root in self.roots for name in _LIBRARY_FOLDERS for folder in _folders(root, name))

    def find_library(self, name: str) -> Path | None:
        """Return the library that ``-l<name>`` means. Wheels lack the unversioned link that the linker looks for."""
        stubs = [folder / "stubs" for folder in self.library_dirs]
        for folder in (*self.library_dirs, *stubs):
            for pattern in _LIBRARY_FILES:
                if matches := sorted(folder.glob(pattern.format(name))):
                    return matches[0]
        return None

    def find_header(self, name: str) -> Path | None:
        """Return the first header called `name`."""
        return next((folder / name for folder in self.include_dirs if (folder / name).is_file()), None)


def _folders(root: Path, name: str) -> list[Path]:
    targets = [root / "targets" / target for target in _TARGETS.get(host.PROCESSOR, [])]
    candidates = [base / name for base in (root, *targets, root / "nvvm")]
    return [folder for folder in candidates if folder.is_dir()]


def wheel_roots(site_packages: Iterable[str | Path]) -> list[Path]:
    """Return the roots of NVIDIA's wheels in the first folder that has their cuda.h."""
    for site in site_packages:
        nvidia = Path(site).absolute() / "nvidia"
        # CUDA 13 wheels share one root; each CUDA 12 wheel has its own.
        if (nvidia / "cu13/include/cuda.h").is_file():
            return [nvidia / "cu13"]
        if (nvidia / "cuda_runtime/include/cuda.h").is_file():
            return sorted(root for root in nvidia.iterdir() if root.name != "cu13" and _folders(root, "include"))
    return []


def environment_roots() -> list[Path]:
    """Return the roots in ``CUDA_PATH``, or else ``CUDA_HOME``, separated as in ``PATH``."""
    setting = os.environ.get("CUDA_PATH") or os.environ.get("CUDA_HOME") or ""
    return [Path(root) for root in setting.split(os.pathsep) if root]


def find_toolkit(roots: str | os.PathLike[str] | Iterable[str | os.PathLike[str]] = ()) -> Toolkit:
    """Return the toolkit at `roots`, else at ``CUDA_PATH`` or ``CUDA_HOME``, else in NVIDIA's installed wheels."""
    given = [roots] if isinstance(roots, str | os.PathLike) else roots
    chosen = [Path(root) for root in given] or environment_roots() or wheel_roots(sys.path)
    if not chosen:
        raise ToolchainError(
            "no CUDA headers: set CUDA_PATH to a toolkit, or `pip install nvidia-cuda-runtime nvidia-cuda-crt`."
        )
    for root in chosen:
        if not _folders(root, "include"):
            raise ToolchainError(
                f"{root} is not a CUDA root: it has no include/ folder. "
                "Name the folder that holds include/cuda.h, or unset CUDA_PATH and CUDA_HOME."
            )
    return Toolkit(tuple(root.absolute() for root in chosen))
