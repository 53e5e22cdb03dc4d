"""Run test files side by side, and then, one at a time, the tests that failed or that need the whole device."""

import itertools
import time
from collections.abc import Sequence
from pathlib import Path

from .journal import Entry, Journal, Outcome
from .processes import Job, Python, is_past

_SHARE_FOR_RUNNING_TOGETHER = 0.8


def run_tests(python: Python, files: Sequence[str], folder: Path, deadline: float, patience: float) -> dict[str, Entry]:
    """Return each test's outcome. One that passed only when alone has its first failure as its detail."""
    jobs = [_job(file, folder / f"together-{number}") for number, file in enumerate(files)]
    start = time.time()
    python.supervise_together(jobs, start + (deadline - start) * _SHARE_FOR_RUNNING_TOGETHER, patience)
    results = {name: entry for job in jobs for name, entry in job.journal.read().items()}

    # What has not run comes before what gets a second try.
    for outcome, job in itertools.product((Outcome.DEFERRED, Outcome.PENDING, Outcome.FAILED), jobs):
        if (names := job.journal.named(outcome)) and not is_past(deadline):
            alone = _run_alone(python, job, outcome, deadline, patience)
            for name in names:
                if outcome is not Outcome.FAILED:
                    del results[name]
                elif name in alone and alone[name].outcome is Outcome.PASSED:
                    results[name] = Entry(Outcome.PASSED, results[name].detail)
            results = alone | results
    return results


def _job(file: str, journal: Path, *options: str) -> Job:
    return Job(file, ["-m", "kit.pytest_worker", file, journal, *options], Journal(journal))


def _run_alone(python: Python, job: Job, outcome: Outcome, deadline: float, patience: float) -> dict[str, Entry]:
    alone = _job(job.name, job.journal.path.with_suffix(f".{outcome.name}"), "--alone")
    others = job.journal.read().keys() - job.journal.named(outcome)
    for name in others:
        alone.journal.write(name, Outcome.SKIPPED)
    python.supervise(alone, deadline, patience)
    return {name: entry for name, entry in alone.journal.read().items() if name not in others}
