"""An unchanged C++ project, built and tested through ``python -m cuda.sim --exec``. It needs nvcc and CMake."""

import shutil
import sys
from pathlib import Path

import pytest

from support.device import run

PROJECT = Path(__file__).parent / "project"
# So that only --exec puts the commands on the simulator, though these tests are on it too.
PLAIN = dict.fromkeys(["CUDA_SIM", "LD_AUDIT", "LD_LIBRARY_PATH", "LIBRARY_PATH", "NVCC_APPEND_FLAGS"], "")


def execute(*command, cwd, **settings):
    return run([sys.executable, "-m", "cuda.sim", "--exec", *command], cwd=cwd, timeout=900, **PLAIN, **settings)


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("build")
    for command in (["cmake", PROJECT], ["cmake", "--build", "."]):
        done = execute(*command, cwd=folder)
        assert done.returncode == 0, done.stdout + done.stderr
    return folder


@pytest.mark.parametrize("checks", ["", "all"])
@pytest.mark.parametrize("name", ["reverse", "thrust", "cub"])
def test_ctest_passes(built, name, checks):
    done = execute("ctest", "--verbose", "-R", f"^{name}$", cwd=built, CUDA_SIM_CHECK=checks)
    assert done.returncode == 0 and "0 tests failed out of 1" in done.stdout, done.stdout
    assert "cuda.sim:" not in done.stdout, done.stdout


def test_ctest_reports_the_planted_race_with_its_line(built):
    lines = (PROJECT / "reverse.cu").read_text().splitlines()
    (planted,) = (number for number, line in enumerate(lines, 1) if line.endswith("// the race"))
    done = execute("ctest", "--output-on-failure", "-R", "racing", cwd=built, CUDA_SIM_CHECK="race")
    assert done.returncode != 0 and f"reverse.cu:{planted}" in done.stdout, done.stdout


def test_make_builds_and_tests(tmp_path):
    done = execute("make", "test", cwd=shutil.copytree(PROJECT, tmp_path / "project"))
    assert (done.returncode, done.stderr) == (0, "") and "\n./test_reverse\n" in done.stdout
