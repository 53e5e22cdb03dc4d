"""Injected failures, the list of live allocations, and the pytest plugin."""

import sys

import pytest

from cuda import sim
from support.device import cu, fails, isolated, rt, run, start

pytestmark = pytest.mark.cuda_sim


def test_the_third_allocation_fails_and_takes_nothing(context):
    free = cu.cuMemGetInfo()[0]
    with sim.fail("cuMemAlloc", call=3) as failure:
        cu.cuMemAlloc(512), cu.cuMemAlloc(512)
        with fails("OUT_OF_MEMORY"):
            cu.cuMemAlloc(512)
        cu.cuMemAlloc(512)
    assert (failure.calls, failure.fired, cu.cuMemGetInfo()[0]) == (4, 1, free - 3 * 512)


def test_every_call_of_a_runtime_function_fails_within_the_block(context):
    with sim.fail("cudaStreamCreate", "cudaErrorNotPermitted", call=None):
        for call in (rt.cudaStreamCreate, rt.cudaStreamCreate, rt.cudaGetLastError):
            with fails("NotPermitted"):
                call()
    rt.cudaStreamCreate()


@pytest.mark.parametrize(
    ("function", "error", "call"),
    [
        ("cuMalloc", 2, 1),
        ("cuMemAlloc", 0, 1),
        ("cuMemAlloc", "CU_LIMIT_MALLOC_HEAP_SIZE", 1),
        ("cuMemAlloc", 2, 0),
        ("cudaGetErrorString", 2, 1),
    ],
)
def test_a_failure_that_could_never_happen_is_refused(function, error, call):
    with pytest.raises(ValueError, match="is not"), sim.fail(function, error, call=call):
        pass


@isolated(CUDA_SIM_FAIL="cuMemAlloc:2:CUDA_ERROR_OUT_OF_MEMORY,cuInit:1:CUDA_ERROR_NO_DEVICE")
def test_failures_from_the_environment():
    with fails("NO_DEVICE"):
        cu.cuInit(0)
    start()
    cu.cuMemAlloc(4)
    with fails("OUT_OF_MEMORY"):
        cu.cuMemAlloc(4)


SUITE = """
import pytest
from cuda.bindings import driver

@pytest.fixture(scope="module", autouse=True)
def context():
    driver.cuInit(0)
    driver.cuCtxSetCurrent(driver.cuDevicePrimaryCtxRetain(0)[1])
    driver.cuMemAlloc(77)

def test_tidy():
    assert driver.cuMemFree(driver.cuMemAlloc(11)[1]) == (0,)

def test_leaky():
    driver.cuMemAlloc(1234)

@pytest.mark.cuda_hardware
def test_hardware():
    assert False

@pytest.mark.cuda_sim
def test_simulator():
    assert b"simulated" in driver.cuDeviceGetName(99, 0)[1]
"""


@pytest.mark.parametrize(
    ("options", "summary"),
    [([], "3 passed, 1 skipped in"), (["--cuda-sim-leaks=fail"], "3 passed, 1 skipped, 1 error in")],
)
def test_the_plugin_switches_skips_and_finds_leaks(tmp_path, options, summary):
    (tmp_path / "conftest.py").write_text("import cuda.bindings.driver")
    (tmp_path / "test_suite.py").write_text(SUITE)
    done = run(
        [sys.executable, "-m", "pytest", "--cuda-sim", "--strict-markers", "-rs", *options], cwd=tmp_path, CUDA_SIM=""
    )
    assert summary in done.stdout, done.stdout + done.stderr
    assert "SKIPPED [1] test_suite.py:17: needs a real GPU" in done.stdout
    leaks = {line.split()[0]: line for line in done.stdout.splitlines() if line.startswith("  ") and "bytes of" in line}
    assert list(leaks) == ["1234"] and leaks["1234"].endswith("test_suite.py:15")


FAULTY_SUITE = """
import time
import numpy as np
from support.device import cu, download, kernel, launch, runtime, start, upload

start()
fill, kept = kernel("fill"), upload([7])

def test_overrun():
    launch(fill, upload([0]), np.int32(1), block=2)
    cu.cuCtxSynchronize()

def test_later():
    launch(fill, upload([0]), np.int32(1))
    assert download(kept) == [7]

def test_noticed_as_the_last_error():
    launch(fill, 0, np.int32(1))
    while not runtime.cudaGetLastError()[0]:
        time.sleep(0.01)

def test_unnoticed():
    launch(fill, 0, np.int32(1))
    from cuda.sim.driver.model.scheduler import scheduler
    while scheduler.pending:
        time.sleep(0.01)
"""


@pytest.mark.parametrize(
    ("options", "summary"), [([], "1 failed, 3 passed, 1 error"), (["--cuda-sim-keep-faults"], "4 failed")]
)
def test_a_fault_fails_only_its_own_test(tmp_path, options, summary):
    (tmp_path / "test_suite.py").write_text(FAULTY_SUITE)
    done = run([sys.executable, "-m", "pytest", *options], cwd=tmp_path)
    assert f"= {summary} in" in done.stdout, done.stdout


WARNING_SUITE = """
import pytest
from support.device import cu, download, start

start()

def test_warns_and_fails():
    assert download(cu.cuMemAlloc(4)) == [0]

def test_innocent():
    pass

@pytest.fixture
def warns_afterwards():
    yield
    download(cu.cuMemAlloc(4))

def test_warns(warns_afterwards):
    download(cu.cuMemAlloc(4))

def test_innocent_too():
    pass
"""


def test_a_warning_is_blamed_only_on_its_own_test(tmp_path):
    (tmp_path / "test_suite.py").write_text(WARNING_SUITE)
    options = ["--cuda-sim-check=init", "-W", "error::RuntimeWarning", "-rp"]
    done = run([sys.executable, "-m", "pytest", *options], cwd=tmp_path)
    passed = [line.rpartition("::")[2] for line in done.stdout.splitlines() if line.startswith("PASSED")]
    assert passed == ["test_innocent", "test_innocent_too"], done.stdout


def test_the_command_runs_pytest_without_warnings(tmp_path):
    (tmp_path / "test_suite.py").write_text("import pytest\n@pytest.mark.cuda_sim\ndef test_simulator(): pass")
    done = run([sys.executable, "-m", "cuda.sim", "-m", "pytest"], cwd=tmp_path, CUDA_SIM="")
    assert "= 1 passed in" in done.stdout, done.stdout


def test_the_plugin_changes_nothing_unless_asked(tmp_path):
    (tmp_path / "test_suite.py").write_text(
        "import os, pytest\n@pytest.mark.cuda_sim\ndef test_simulator(): assert False\n"
        "@pytest.mark.cuda_hardware\ndef test_hardware(): assert not os.environ['CUDA_SIM']"
    )
    assert "1 passed, 1 skipped" in run([sys.executable, "-m", "pytest"], cwd=tmp_path, CUDA_SIM="").stdout
