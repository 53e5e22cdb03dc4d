"""Put the questions of tests/probe to a device, and gather the answers as a recording."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from . import ROOT
from .journal import Journal, Outcome
from .processes import Job, Python

FORMAT = "tenon-answers-1"
# Other processes hold a GPU up, which would look like waiting, and a fault could disturb them.
_ASKED_ALONE = ("waiting", "faults")


def families() -> list[str]:
    return sorted(path.stem for path in (ROOT / "tests/probe/questions").glob("[!_]*.py"))


def record(python: Python, chosen: Iterable[str], folder: Path, deadline: float, patience: float) -> dict[str, Any]:
    """Return the answers, and the reason for each that is missing. To crash or to hang is an answer."""
    jobs = [Job(name, ["-m", "probe", name, folder / name], Journal(folder / name)) for name in chosen]
    python.supervise_together([job for job in jobs if job.name not in _ASKED_ALONE], deadline, patience)
    for job in (job for name in _ASKED_ALONE for job in jobs if job.name == name):
        python.supervise(job, deadline, patience)
    sections: dict[str, Any] = {"answers": {}, "skipped": {}, "unanswered": {}}
    for job in jobs:
        for name, (outcome, detail) in job.journal.read().items():
            if outcome is Outcome.PASSED:
                sections["answers"][name] = detail
            elif outcome is Outcome.SKIPPED:
                sections["skipped"][name] = detail
            elif outcome in (Outcome.CRASHED, Outcome.HUNG) and name.startswith(f"{job.name}/"):
                sections["answers"][name] = f"the process {outcome}"
            else:
                sections["unanswered"][name] = f"{outcome}: {detail}"
    return sections
