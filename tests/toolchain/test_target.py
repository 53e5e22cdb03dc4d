import importlib.machinery
import sys

import pytest

from cuda.toolchain import Compiler, ToolchainError, find_compiler, python_options
from cuda.toolchain.target import installed_target, running_target

# As conda-forge lays them out.
ON_ARM = [
    "lib/python3.14t/lib-dynload/math.cpython-314t-aarch64-linux-gnu.so",
    "include/python3.14t/Python.h",
    "include/python3.14t/patchlevel.h",
]
ON_WINDOWS = ["libs/python3.lib", "libs/python312.lib", "libs/_tkinter.lib", "include/Python.h", "include/patchlevel.h"]


def install(prefix, files):
    for name in files:
        (prefix / name).parent.mkdir(parents=True, exist_ok=True)
        (prefix / name).touch()
    return prefix


def test_the_running_python():
    from packaging.tags import sys_tags

    target = running_target()
    assert target.wheel_tag in [(tag.interpreter, tag.abi, tag.platform) for tag in sys_tags()]
    assert target.suffix == importlib.machinery.EXTENSION_SUFFIXES[0]
    target.require_compiler(find_compiler())


def test_a_python_for_arm(tmp_path):
    target = installed_target(install(tmp_path, ON_ARM))
    assert (target.wheel_tag, target.suffix) == (("cp314", "cp314t", "linux_aarch64"), ON_ARM[0].partition("math")[2])
    assert python_options(target).link_arguments() == []


def test_a_python_for_windows(tmp_path):
    target = installed_target(install(tmp_path, ON_WINDOWS))
    assert (target.wheel_tag, target.suffix) == (("cp312", "cp312", "win_amd64"), ".cp312-win_amd64.pyd")
    assert str(tmp_path / "libs/python312.lib") in python_options(target).link_arguments()


@pytest.mark.parametrize(("files", "count"), [([], 0), (ON_ARM[:1], 0), (ON_ARM + ON_WINDOWS, 2)])
def test_a_folder_must_hold_one_python(tmp_path, files, count):
    with pytest.raises(ToolchainError, match=f"holds {count} Pythons"):
        installed_target(install(tmp_path, files))


@pytest.mark.skipif(sys.platform == "win32", reason="its compiler is for Windows")
def test_a_compiler_for_another_system_is_refused(tmp_path):
    with pytest.raises(ToolchainError, match=r"does not compile for win_amd64.*Set CC"):
        installed_target(install(tmp_path, ON_WINDOWS)).require_compiler(find_compiler())
    with pytest.raises(ToolchainError, match="does not compile for linux"):
        running_target().require_compiler(Compiler((*find_compiler().command, "-U__linux__")))
