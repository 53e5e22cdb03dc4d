"""What is tested on each platform. Every check starts from a wheel, in fresh environments."""

import shutil
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from codegen import release

from . import ROOT, WORK, environments, sanitizer, tools, wheels
from .environments import WINE_PREFIX, Environment
from .systems import AARCH64, WINDOWS
from .wheels import Platform

TEST_PACKAGES = ("pytest", "pytest-xdist", "hypothesis", "pyclibrary==0.3.0")
# The rest of the dev extra that tests need. numba-cuda and Dask do not support every Python, and their tests skip.
_FOR_ALL_TESTS = ("cffi", "cython", "ml_dtypes", "mypy", "nvidia-ml-py", "psutil", "setuptools")
_CUDA_CORE = "cuda-core==1.3.1"

# These build recording libraries and start Pythons, so they run here, with the target's compiler and Python.
_FROM_OUTSIDE = (
    "tests/bindings/test_marshalling.py",
    "tests/platforms/test_surface.py",
    "tests/platforms/test_on_target.py",
)
_WITH_CHILDREN_ON_TARGET = "import sys, pytest; sys.executable = sys.argv.pop(1); sys.exit(pytest.main())"
_COMPILERS_AND_TYPES = ("tests/bindings/test_compilers.py", "tests/bindings/test_types.py")
_IN_EMULATOR = {
    WINDOWS: (*_COMPILERS_AND_TYPES, "tests/toolchain/test_cache.py", "tests/toolchain/test_host.py"),
    AARCH64: (*_COMPILERS_AND_TYPES, "tests/device/kernels/test_corpus.py"),
}
_BINDINGS_STRESS = "tests/bindings/test_threads.py"
_LAYERS_STRESS = "tests/platforms/test_threads.py"


def install(platform: Platform) -> Environment:
    """Build the wheel, and install and use it by pip and by uv. Return uv's environment."""
    folder = WORK / f"test-{platform.system.name}-{platform.python}"
    wheel = f"{wheels.build_portable(platform, folder)}[all]"
    by_pip, by_uv = (environments.create(platform, folder / name) for name in ("pip", "uv"))
    by_pip.install_with_its_pip(wheel)
    by_uv.install(wheel)
    for environment in (by_pip, by_uv):
        with tempfile.TemporaryDirectory() as empty:
            script = shutil.copy(ROOT / "platforms/installed.py", empty)
            tools.run(environment.python, "-I", "-Werror", script, variables={"PATH": empty}, folder=Path(empty))
    shutil.rmtree(by_pip.folder)
    return by_uv


def _prepare(platform: Platform, *packages: str) -> tuple[Environment, dict[str, tools.Argument]]:
    """Return an environment that can run tests, and the variables that they need."""
    ours = install(platform)
    ours.install(*TEST_PACKAGES, *packages)
    peer = environments.create(platform, ours.folder.with_name("peer"))
    version = release.package_version(release.PINNED_TOOLKIT).rpartition(".")[0]
    peer.install(
        f"cuda-bindings=={version}", "numpy", f"cuda-toolkit[cudart,nvrtc,nvfatbin,nvjitlink,nvvm]=={platform.cuda}.*"
    )
    return ours, {"TENON_PEER": peer.python, "TENON_CACHE_DIR": WORK / "cache"}


def native(platform: Platform, options: Sequence[str]) -> None:
    """Run all the tests on a Python of this machine."""
    ours, variables = _prepare(platform, *_FOR_ALL_TESTS, _CUDA_CORE, *platform.header_wheels())
    ours.install("--no-binary=lz4", "lz4")
    tools.run(ours.python, "-m", "pytest", "-n", "auto", "--dist", "loadfile", *options, variables=variables)


def emulated(platform: Platform, options: Sequence[str]) -> None:
    """Run the tests that bear on another system."""
    ours, variables = _prepare(platform, _CUDA_CORE)
    variables |= platform.compiler_variables()
    outside = variables | {"CUDA_SIM": "0", "TENON_REQUIRE_REFERENCES": "1", "WINEPREFIX": str(WINE_PREFIX)}
    tools.run(sys.executable, "-c", _WITH_CHILDREN_ON_TARGET, ours.python, *options, *_FROM_OUTSIDE, variables=outside)
    inside = variables | {"CUDA_SIM": "0" if platform.system is WINDOWS else "1"}
    tools.run(ours.python, "-m", "pytest", *options, *_IN_EMULATOR[platform.system], variables=inside)


def _install_special(platform: Platform, name: str, **variables: str) -> Environment:
    """Return an environment for tests, with a wheel that was built with these variables."""
    with tempfile.TemporaryDirectory() as scratch:
        wheel = wheels.build(platform, Path(scratch), **variables)
        ours = environments.create(platform, WORK / f"test-{name}")
        ours.install(f"{wheel}[all]", *TEST_PACKAGES, *platform.header_wheels())
    return ours


def stressed(platform: Platform, options: Sequence[str]) -> None:
    """Run the stress test on a build of the driver module alone, which is quick."""
    ours = _install_special(platform, "stress", TENON_LIBRARIES="driver")
    tools.run(ours.python, "-m", "pytest", *options, _BINDINGS_STRESS)


def sanitized(platform: Platform, options: Sequence[str]) -> None:
    """Run the stress tests under ThreadSanitizer."""
    ours = _install_special(platform, "tsan", CFLAGS=" ".join(["-O0", *sanitizer.FLAGS]))
    variables = sanitizer.variables(ours.folder / f"include/python{platform.python}", ours.folder)
    # Older sanitizers need the address space that they expect.
    command = ["setarch", "--addr-no-randomize", "env", *(f"{name}={value}" for name, value in variables.items())]
    tests = [_BINDINGS_STRESS, _LAYERS_STRESS]
    tools.run(*command, ours.python, "-m", "pytest", *options, *tests, variables={"TENON_CACHE_DIR": WORK / "cache"})
    sanitizer.require_no_reports(ours.folder)
