import ctypes
import importlib.util

import numpy as np
import pytest

from cuda import gpu
from cuda.toolchain import find_compiler, host


def test_integers_are_those_of_the_compilers():
    checks = [
        f"sizeof({name}) == {np.dtype(dtype).itemsize} && (({name})-1 < 0) == {int(dtype[0] == 'i')}"
        for name, dtype in host.c_integers(windows=host.IS_WINDOWS, processor=host.PROCESSOR).items()
    ]
    source = "".join(f'static_assert({check}, "");\n' for check in checks)
    if not host.IS_WINDOWS:  # which need not have a compiler
        find_compiler().run(["-fsyntax-only", "-include", "assert.h", "-include", "stddef.h", "-xc", "-"], source)
    assert gpu.compile(source + "__global__ void k() {}", arch="sm_80").kernel_names == ["k"]
    assert ctypes.sizeof(ctypes.c_long) == (4 if host.IS_WINDOWS else 8)


def test_folders_need_not_have_ascii_names(tmp_path):
    source, included = tmp_path / "José", tmp_path / "Müller"
    for folder, name in ((source, "A"), (included, "B")):
        folder.mkdir()
        (folder / f"{name}.h").write_text(f"#define {name} 1\n")
    (source / "été.cu").write_text('#include "A.h"\n#include <B.h>\n__global__ void k(int *x) { *x = A + B; }')
    assert gpu.compile(source / "été.cu", arch="sm_80", include_dirs=[included]).kernel_names == ["k"]


def test_windows_commands_keep_their_backslashes(monkeypatch):
    monkeypatch.setattr(host, "IS_WINDOWS", True)
    assert host.split_command(r'"C:\My Tools\gcc" -IC:\a#b') == [r"C:\My Tools\gcc", r"-IC:\a#b"]


@pytest.mark.parametrize("windows", [False, True])
def test_demanglers(windows, monkeypatch):
    if windows and not importlib.util.find_spec("pycxxfilt"):
        pytest.skip("needs pycxxfilt")
    monkeypatch.setattr(host, "IS_WINDOWS", windows or host.IS_WINDOWS)
    demangle = host.demangler.__wrapped__()
    assert demangle("_ZN1n1kIfEEvPKT_PA3_i") == "void n::k<float>(float const*, int (*) [3])"
    assert demangle("_Z") is None
