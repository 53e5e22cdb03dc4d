"""Use an installed wheel as its user would. This runs outside the checkout, with no compiler and no toolkit."""

import importlib
import importlib.machinery
import shutil
import sys
import sysconfig
from pathlib import Path

import cuda.bindings
from cuda import gpu

package = Path(cuda.bindings.__file__).resolve().parent.parent
assert package.is_relative_to(Path(sys.prefix).resolve()), package
assert not any(map(shutil.which, ["cc", "gcc", "clang", "nvcc"]))

suffix = importlib.machinery.EXTENSION_SUFFIXES[0]
modules = [path for part in ("bindings", "gpu") for path in (package / part).rglob(f"*{suffix}")]
assert len(modules) > 10
for path in modules:
    importlib.import_module(".".join(path.relative_to(package.parent).parts).removesuffix(suffix))
if sysconfig.get_config_var("Py_GIL_DISABLED"):
    assert not sys._is_gil_enabled()  # type: ignore[attr-defined, unused-ignore]

runtime = importlib.import_module("cuda.bindings.runtime")
status, _ = runtime.cudaGetDeviceCount()
assert status.name in ("cudaSuccess", "cudaErrorNoDevice", "cudaErrorInsufficientDriver"), status
program = gpu.compile("__global__ void twice(long* x) { *x *= 2; }", arch="sm_80", cache=False)
assert program.image.startswith(b"\x7fELF")
print(f"Tenon {cuda.bindings.__version__}: {len(modules)} modules load, and NVRTC compiles, on {sys.version}")
