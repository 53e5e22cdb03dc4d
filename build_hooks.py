"""The PEP 517 backend: find a toolkit, check it, generate, and compile. setuptools does the packaging.

Settings (``pip install . -C name=value``, or the variable):

    cuda-root   CUDA_PATH, CUDA_HOME   roots, separated as in PATH; without any, NVIDIA's wheels are fetched
    libraries   TENON_LIBRARIES        a comma-separated subset of headers/*.toml
    python                             the folder of another Python to build a wheel for, perhaps of another system
"""

from __future__ import annotations

import functools
import os
import re
import sys
import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from setuptools import Extension, build_meta
from setuptools.command.bdist_wheel import bdist_wheel
from setuptools.command.build_ext import build_ext
from setuptools.command.build_py import build_py

from codegen import release, stamp
from codegen.build import SOURCE, Build
from codegen.errors import GeneratorError
from codegen.library import Library, load_libraries
from codegen.read.toolkit import Headers, check_toolkit

# isort: split
from cuda.toolchain import ToolchainError  # importable once codegen has put the source tree on the path
from cuda.toolchain.target import Target, installed_target, running_target
from cuda.toolchain.toolkit import environment_roots

Settings = Mapping[str, str | list[str]] | None

_DEVELOPMENT = [
    "cffi",
    "cython>=3.1,<3.4",
    "cython-lint",
    "distributed",
    "filecheck",
    "furo",
    "hypothesis",
    "lz4",
    "matplotlib",
    "ml_dtypes",
    "mypy",
    "numba-cuda==0.30.4",
    "numpy<2.5",  # numba-cuda uses numpy.row_stack
    "nvidia-ml-py",
    "psutil",
    "pycxxfilt",
    "pyclibrary==0.3.0",
    "pytest",
    "pytest-xdist",
    "ruff",
    "setuptools>=77",
    "sphinx",
    "types-setuptools",
]

_settings: dict[str, str | list[str]] = {}
_is_sdist = False


def _listed(name: str, separator: str) -> list[str]:
    value = _settings.get(name, [])
    return [
        item for text in ([value] if isinstance(value, str) else value) for item in re.split(separator, text) if item
    ]


def _named_target() -> Target | None:
    prefix = _settings.get("python")
    return installed_target(str(prefix)) if prefix else None


def _platform() -> str:
    return (_named_target() or running_target()).platform


def _libraries() -> list[Library]:
    return load_libraries(_listed("libraries", r"[,\s]+") or re.findall(r"\w+", os.environ.get("TENON_LIBRARIES", "")))


def _headers() -> Headers:
    return check_toolkit(_listed("cuda-root", os.pathsep), _libraries(), insist=False)


def _hook(function: Callable[..., Any], settings_position: int) -> Callable[..., Any]:
    """Note a hook's settings for setup.py, and show our errors without a traceback."""

    @functools.wraps(function)
    def run(*arguments: Any, **keywords: Any) -> Any:
        global _is_sdist
        given = arguments[settings_position:][:1] or [keywords.get("config_settings")]
        _settings.clear()
        _settings.update(given[0] or {})
        _is_sdist = function is build_meta.build_sdist
        try:
            return function(*arguments, **keywords)
        except (GeneratorError, ToolchainError) as error:
            sys.exit(f"error: {error}")

    return run


def _header_wheels(config_settings: Settings = None) -> list[str]:
    if _listed("cuda-root", os.pathsep) or environment_roots():
        return []
    return release.header_wheels(names=[library.name for library in _libraries()])


def get_requires_for_build_sdist(config_settings: Settings = None) -> list[str]:
    """A source distribution holds nothing generated, and so needs no headers."""
    return []


get_requires_for_build_wheel = get_requires_for_build_editable = _hook(_header_wheels, 0)
prepare_metadata_for_build_wheel = _hook(build_meta.prepare_metadata_for_build_wheel, 1)
prepare_metadata_for_build_editable = _hook(build_meta.prepare_metadata_for_build_editable, 1)
build_wheel = _hook(build_meta.build_wheel, 1)
build_editable = _hook(build_meta.build_editable, 1)
build_sdist = _hook(build_meta.build_sdist, 1)


@functools.cache
def _build() -> Build:
    build = Build(_headers(), _libraries(), _named_target())
    build.generate()
    return build


class AddGeneratedFiles(build_py):
    """Also installs the generated .pxd, .pyi and simulator files."""

    def run(self) -> None:
        super().run()
        root = SOURCE if self.editable_mode else Path(self.build_lib)
        stamp.save(root, {name: path.read_bytes() for name, path in _build().data_files().items()})


class CompileModules(build_ext):
    """Builds the extension modules, which are only known once they have been generated."""

    def run(self) -> None:
        root = SOURCE if self.editable_mode or self.inplace else Path(self.build_lib)
        suffix = _build().target.suffix
        compiled = _build().compile(_build().modules())
        built = {root / (name.replace(".", "/") + suffix): path for name, path in compiled.items()}
        for stale in set(root.rglob(f"*{suffix}")) - built.keys():
            stale.unlink()
        for target, path in built.items():
            stamp.write_if_changed(target, path.read_bytes())

    def get_source_files(self) -> list[str]:
        return []

    def get_output_mapping(self) -> dict[str, str]:
        return {}


class TagWheel(bdist_wheel):
    """Names the wheel after the Python that it is for."""

    def get_tag(self) -> tuple[str, str, str]:
        return target.wheel_tag if (target := _named_target()) else super().get_tag()


def setup_arguments() -> dict[str, Any]:
    """Return what setup.py passes to setuptools: everything that depends on the toolkit."""
    libraries = {library.name: library for library in load_libraries() if library.is_for(_platform())}
    toolkit = release.PINNED_TOOLKIT if _is_sdist else _headers().version

    def wheels(*names: str) -> list[str]:
        return [wheel for name in names for wheel in release.wheel_requirements(libraries[name], toolkit)]

    cccl = f"nvidia-cuda-cccl{'-cu12' * (toolkit < 13000)}=={toolkit // 1000}.*"
    # Python has zstd from 3.14. lz4 has no wheels for its free-threaded build or for 3.15.
    codecs = [f"{name}; python_version < '3.14'" for name in ("lz4", "zstandard")]
    everything = [*wheels("nvrtc", "nvjitlink", "nvvm", "nvfatbin", "runtime"), cccl, "numpy>=1.26", *codecs]
    core = "cuda-core==1.2.2" if 13000 <= toolkit < 13050 else "cuda-core==1.3.1"  # which refuses those releases
    demangler = "pycxxfilt; sys_platform == 'win32'"
    return {
        "version": release.package_version(toolkit),
        "install_requires": ["cuda-pathfinder>=1.4.2", "filelock", "platformdirs", demangler, wheels("runtime")[0]],
        "extras_require": {"all": everything, "dev": sorted({*everything, *wheels(*libraries), core, *_DEVELOPMENT})},
        # Only tells setuptools that the wheel is platform-specific.
        "ext_modules": [Extension("cuda.bindings._core", [])],
        "cmdclass": {"build_py": AddGeneratedFiles, "build_ext": CompileModules, "bdist_wheel": TagWheel},
        # A fresh folder, so that nothing from a build for another toolkit or subset ends up in the wheel.
        "options": {"build": {"build_base": _scratch().name}},
    }


@functools.cache
def _scratch() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="tenon-build-")
