"""Run a test suite on the simulator: ``pytest --cuda-sim``. Installing the package registers this plugin."""

from __future__ import annotations

import gc
import os
import warnings
from collections.abc import Generator
from typing import Any

import pytest

from . import environment
from .leaks import clear_faults, live_allocations, take_warnings
from .libraries import preload, preload_compilers
from .settings import SettingError, enable, enabled, read_checks

_LEAKS = "cuda-sim leaks"
_MARKERS = {
    "cuda_hardware": "needs a real GPU, and is skipped on the simulator",
    "cuda_sim": "needs the simulator, and is skipped without it",
}


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("cuda-sim", "simulated CUDA devices")
    group.addoption("--cuda-sim", action="store_true", help="run CUDA calls on the simulator, as CUDA_SIM=1 does")
    group.addoption(
        "--cuda-sim-check",
        nargs="?",
        const="all",
        metavar="CHECKS",
        help="run on the simulator with all its checks, or with =NAME,NAME some, as CUDA_SIM_CHECK does",
    )
    group.addoption(
        "--cuda-sim-leaks",
        choices=("report", "fail", "off"),
        help="what to do about memory that a test allocates and does not free (default: report, with --cuda-sim)",
    )
    group.addoption("--cuda-sim-keep-faults", action="store_true", help="let a kernel's fault fail later tests too")


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    """Switch before any conftest.py can import the bindings."""
    options, before = early_config.known_args_namespace, os.environ.copy()
    if options.cuda_sim_check is not None:
        os.environ["CUDA_SIM_CHECK"] = options.cuda_sim_check
        try:
            read_checks()
        except SettingError as error:
            raise pytest.UsageError(f"--cuda-sim-check: {error}. Before a path, write --cuda-sim-check=all") from None
    if options.cuda_sim or options.cuda_sim_check is not None:
        try:
            enable()
            os.environ.update(environment.variables())
            preload()
            preload_compilers()
        except (SettingError, RuntimeError) as error:
            raise pytest.UsageError(f"--cuda-sim: {error}") from None
        # CUDA_SIM stays, since a process cannot leave the simulator, and its bindings open each library on first use.
        changed = [name for name, value in os.environ.items() if before.get(name) != value and name != "CUDA_SIM"]
        early_config.add_cleanup(lambda: _restore({name: before.get(name) for name in changed}))


def _restore(variables: dict[str, str | None]) -> None:
    """Leave no trace in a program that goes on after ``pytest.main``."""
    for name, value in variables.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value


def pytest_configure(config: pytest.Config) -> None:
    for name, meaning in _MARKERS.items():
        config.addinivalue_line("markers", f"{name}: {meaning}")
    mode = config.getoption("cuda_sim_leaks") or ("report" if config.getoption("cuda_sim") else "off")
    if mode != "off":
        if not enabled():
            raise pytest.UsageError("--cuda-sim-leaks needs --cuda-sim")
        config.pluginmanager.register(LeakCheck(fail=mode == "fail"))


def pytest_report_header() -> str | None:
    return "cuda: simulated devices" if enabled() else None


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item: pytest.Item) -> None:
    if item.get_closest_marker("cuda_hardware" if enabled() else "cuda_sim"):
        # A marker, so that the skip is reported at the test and not here.
        item.add_marker(pytest.mark.skip("needs a real GPU" if enabled() else "needs the CUDA simulator"))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_teardown(item: pytest.Item) -> Generator[None, None, None]:
    """Confine a kernel's fault to its test. On a GPU every later test in the process would fail with it."""
    if item.config.getoption("cuda_sim_keep_faults"):
        yield
        return
    unnoticed = clear_faults()  # first, so that fixtures can clean up
    try:
        yield
    finally:
        unnoticed += clear_faults()
    if unnoticed:
        pytest.fail("\n".join(["a kernel faulted, and the test did not notice:", *unnoticed]), pytrace=False)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call() -> Generator[None, None, None]:
    yield
    _issue_warnings()


@pytest.hookimpl(wrapper=True, specname="pytest_runtest_teardown")
def pytest_runtest_last_warnings() -> Generator[None, None, None]:
    """Those of a test that failed, or of its fixtures, must not be left for the next test."""
    try:
        yield
    finally:
        _issue_warnings()


def _issue_warnings() -> None:
    """A passing test's standard error is not shown, so make the checks' warnings Python's."""
    for message in take_warnings():
        warnings.warn(f"cuda.sim: {message}", RuntimeWarning, stacklevel=1)


class LeakCheck:
    """Finds what the body of a test allocated that is still there after its teardown. Fixtures may keep memory."""

    def __init__(self, *, fail: bool) -> None:
        self._fail = fail
        self._suspects: set[int] = set()
        self._found: dict[str, list[str]] = {}

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self) -> Generator[None, None, None]:
        earlier = {allocation.serial for allocation in live_allocations()}
        self._suspects = set()
        # A test that fails is not blamed: it did not reach its own clean-up, and its traceback holds its locals.
        yield
        self._suspects = {allocation.serial for allocation in live_allocations()} - earlier

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_teardown(self, item: pytest.Item) -> Generator[None, None, None]:
        yield
        if self._leaks():
            gc.collect()
        leaks = self._leaks()
        self._suspects = set()
        if leaks and self._fail:
            pytest.fail("\n  ".join(["the test did not free:", *leaks]), pytrace=False)
        if leaks:
            item.user_properties.append((_LEAKS, leaks))  # which reaches the main process under xdist

    def _leaks(self) -> list[str]:
        return [str(each) for each in live_allocations() if each.serial in self._suspects] if self._suspects else []

    def pytest_runtest_logreport(self, report: Any) -> None:
        if leaks := dict(report.user_properties).get(_LEAKS):
            self._found[report.nodeid] = leaks

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        if self._found:
            terminalreporter.section("CUDA memory that was not freed")
        for test, leaks in self._found.items():
            terminalreporter.line("\n  ".join([test, *leaks]))
