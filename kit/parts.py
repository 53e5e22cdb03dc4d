"""The parts of a visit. Each writes one file, and returns its lines of the summary."""

import json
import time
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from . import ROOT, TEST_FOLDERS, recording
from .journal import Outcome
from .processes import Ended, Python
from .testing import run_tests

SIMULATED = "SIMULATED: a rehearsal on the CPU. Nothing here comes from a GPU."
_SECONDS_A_QUESTION, _SECONDS_A_TEST = 20, 75
_LISTED = 8


@dataclass(frozen=True)
class Visit:
    python: Python
    peer: str | None
    machine: Mapping[str, str]
    is_rehearsal: bool
    time_scale: float
    scratch: Path
    out: Path

    def save(self, name: str, text: str) -> None:
        (self.out / name).write_text(f"{SIMULATED}\n\n{text}" if self.is_rehearsal else text, "utf-8", "replace")


class Report(NamedTuple):
    succeeded: bool
    lines: list[str]


def _some(lines: list[str], where: str) -> list[str]:
    return lines[:_LISTED] + [f"and {len(lines) - _LISTED} more in {where}"] * (len(lines) > _LISTED)


def _program_report(ended: Ended) -> Report:
    return Report(ended.status == 0, ended.output.splitlines()[-_LISTED:] + [ended.cause] * (ended.status != 0))


def demo(visit: Visit, deadline: float) -> Report:
    ended = visit.python.run(["examples/demo.py"], deadline)
    diagnosis = visit.python.run(["-m", "cuda.gpu"], deadline)
    visit.save("demo.txt", f"{ended.output}\n$ python -m cuda.gpu\n{diagnosis.output}")
    return _program_report(ended)


def probe(visit: Visit, deadline: float) -> Report:
    asked = recording.record(
        visit.python, recording.families(), visit.scratch, deadline, _SECONDS_A_QUESTION * visit.time_scale
    )
    source = {name: visit.machine[name] for name in ("device", "capability", "driver", "driver_release", "bindings")}
    heading = {"format": recording.FORMAT, "simulated": visit.is_rehearsal, "date": time.strftime("%Y-%m-%d")}
    (visit.out / "answers.json").write_text(json.dumps(heading | source | asked, indent=1) + "\n")
    counts = ", ".join(f"{len(entries)} {section}" for section, entries in asked.items())
    missing = [f"unanswered: {name}" for name in asked["unanswered"]]
    return Report(bool(asked["answers"]) and not missing, [counts, *_some(missing, "answers.json")])


def tests(visit: Visit, deadline: float) -> Report:
    files = [str(path.relative_to(ROOT)) for name in TEST_FOLDERS for path in sorted((ROOT / name).rglob("test_*.py"))]
    results = run_tests(visit.python, files, visit.scratch, deadline, _SECONDS_A_TEST * visit.time_scale)
    counts = Counter(
        "passed on a second try, alone" if outcome is Outcome.PASSED and detail else outcome
        for outcome, detail in results.values()
    )
    totals = ", ".join(f"{count} {outcome}" for outcome, count in counts.most_common())
    listing, details = [], []
    for name, (outcome, detail) in results.items():
        listing.append(f"{outcome}: {name}" + f" ({detail})" * (outcome is Outcome.SKIPPED))
        if detail and outcome is not Outcome.SKIPPED:
            details.append(f"==== {'passed only alone' if outcome is Outcome.PASSED else outcome}: {name}\n{detail}\n")
    visit.save("tests.txt", "\n".join([totals, "", *details, "==== every test", *listing, ""]))
    problems = [f"{entry.outcome}: {name}" for name, entry in results.items() if entry.is_problem]
    reasons = Counter(detail for outcome, detail in results.values() if outcome is Outcome.SKIPPED)
    skips = [f"{count} skipped: {reason}" for reason, count in reasons.most_common()]
    succeeded = not problems and Outcome.PASSED in counts
    return Report(succeeded, [totals, *_some(problems, "tests.txt"), *_some(skips, "tests.txt")])


def benchmarks(visit: Visit, deadline: float) -> Report:
    options = [f"--seconds={deadline - time.time():.0f}", *["--rehearse"] * visit.is_rehearsal]
    ended = visit.python.run(["benchmarks/device.py", *options, *filter(None, [visit.peer])], deadline)
    visit.save("benchmarks.txt", ended.output)
    return _program_report(ended)


# With the second by which each must end, so that a part has the time that earlier ones did not use.
PARTS: dict[str, tuple[Callable[[Visit, float], Report], int]] = {
    "demo": (demo, 50),
    "probe": (probe, 170),
    "tests": (tests, 455),
    "benchmarks": (benchmarks, 525),
}
