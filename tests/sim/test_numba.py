"""The tests that numba-cuda ships in its wheel, unmodified, on the simulator."""

import collections
import importlib.util
import sys
from xml.etree import ElementTree

import pytest

from support.device import run

pytestmark = pytest.mark.skipif(not importlib.util.find_spec("numba_cuda"), reason="needs numba-cuda")

KNOWN_FAILURES = {
    "test_dispatcher_cpointer_arguments": "its kernel overruns a small array",
    "test_struct_model_type_arr": "its kernel overruns a small array",
    "test_cpu_and_cuda_targets": "numba's and numba-cuda's disk caches drop each other's entries",
    "test_cpu_and_cuda_reuse": "numba's and numba-cuda's disk caches drop each other's entries",
}


def unexpected(found):
    return [name for name in found["failed"] if name.rpartition(".")[2] not in KNOWN_FAILURES]


def outcomes(tmp_path, *packages, timeout=900):
    """Return the names of the tests, by outcome. A test with a failed subtest has failed."""
    report = tmp_path / "report.xml"
    options = ["-q", "--tb=line", "-p", "support.numba_fixtures", "--import-mode=importlib", f"--junitxml={report}"]
    targets = [f"numba.cuda.tests.{package}" for package in packages]
    command = [sys.executable, "-m", "cuda.sim", "-m", "pytest", *options, "--pyargs", *targets]
    done = run(command, cwd=tmp_path, timeout=timeout)
    assert done.returncode in (0, 1), done.stdout[-3000:] + done.stderr[-3000:]
    found = collections.defaultdict(list)
    for case in ElementTree.parse(report).iter("testcase"):
        tags = {child.tag for child in case}
        outcome = "failed" if tags & {"failure", "error"} else "skipped" if "skipped" in tags else "passed"
        found[outcome].append(f"{case.get('classname')}.{case.get('name')}")
    print({outcome: len(names) for outcome, names in found.items()}, *found["failed"], sep="\n")
    return found


def test_the_driver_tests(tmp_path):
    found = outcomes(tmp_path, "cudadrv")
    assert unexpected(found) == [] and len(found["passed"]) >= 230


def test_some_kernel_tests(tmp_path):
    names = ("sync", "cooperative_groups", "constmem", "matmul", "exception")
    found = outcomes(tmp_path, *(f"cudapy.test_{name}" for name in names))
    assert unexpected(found) == [] and len(found["passed"]) >= 30


@pytest.mark.slow
def test_all_the_kernel_tests(tmp_path):
    found = outcomes(tmp_path, "cudapy", timeout=3 * 3600)
    assert unexpected(found) == [] and len(found["passed"]) >= 1550
