"""Run those tests of a file that a journal has no outcome for."""

import argparse
import os
import sys
from pathlib import Path

import pytest

from .journal import RESTART, Journal, Outcome
from .processes import shortened


class Reporter:
    """A pytest plugin."""

    def __init__(self, journal: Journal, *, alone: bool) -> None:
        self._journal = journal
        self._alone = alone
        self._skipped: dict[str, str] = {}

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed:
            self._journal.write(report.nodeid, Outcome.FAILED, shortened(report.longreprtext))
        elif report.skipped:
            self._journal.write(report.nodeid, Outcome.SKIPPED, _reason(report))

    @pytest.hookimpl(trylast=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        for item in items:
            if item.get_closest_marker("whole_device") and not self._alone:
                self._journal.write(item.nodeid, Outcome.DEFERRED)
        pending = set(self._journal.pending([item.nodeid for item in items]))
        items[:] = [item for item in items if item.nodeid in pending]

    def pytest_runtest_logstart(self, nodeid: str) -> None:
        self._journal.write(nodeid, Outcome.STARTED)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if report.skipped:
            self._skipped[report.nodeid] = _reason(report)
        elif report.failed:
            text = "\n".join([report.longreprtext, report.capstdout, report.capstderr]).strip()
            self._journal.write(report.nodeid, Outcome.FAILED, shortened(text))
            # It may have left a sticky fault, an open capture or a blocked stream, which teardown would wait for.
            os._exit(RESTART)

    def pytest_runtest_logfinish(self, nodeid: str) -> None:
        reason = self._skipped.get(nodeid)
        self._journal.write(nodeid, Outcome.PASSED if reason is None else Outcome.SKIPPED, reason or "")


def _reason(report: pytest.CollectReport | pytest.TestReport) -> str:
    return report.longrepr[2].removeprefix("Skipped: ") if isinstance(report.longrepr, tuple) else "expected to fail"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file")
    parser.add_argument("journal", type=Path)
    parser.add_argument("--alone", action="store_true", help="no other process is using the device")
    given = parser.parse_args()
    options = ["-q", "--tb=short", "--continue-on-collection-errors", "-pno:cacheprovider", "-pcuda.sim.pytest_plugin"]
    status = pytest.main([*options, given.file], [Reporter(Journal(given.journal), alone=given.alone)])
    is_in_journal = status in (pytest.ExitCode.TESTS_FAILED, pytest.ExitCode.NO_TESTS_COLLECTED)
    return 0 if is_in_journal else status


if __name__ == "__main__":
    sys.exit(main())
