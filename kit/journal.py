"""What a worker process has done so far. It outlives the worker, so that another can carry on after a crash."""

import enum
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

# The exit status of a worker that wants the remaining items to go to a fresh process.
RESTART = 75


class Outcome(enum.StrEnum):
    PENDING = "not run"
    STARTED = "started"
    DEFERRED = "left to run alone, and not run"
    PASSED = "passed"
    SKIPPED = "skipped"
    FAILED = "failed"
    CRASHED = "crashed"
    HUNG = "hung"


class Entry(NamedTuple):
    outcome: Outcome
    detail: Any = ""

    @property
    def is_problem(self) -> bool:
        return self.outcome not in (Outcome.PASSED, Outcome.SKIPPED)


@dataclass(frozen=True)
class Journal:
    """A file of JSON lines. An item's last line gives its state."""

    path: Path

    def write(self, name: str, outcome: Outcome, detail: object = "") -> None:
        line = json.dumps([name, outcome, detail]) + "\n"
        with self.path.open("ab", buffering=0) as file:  # in one write, which a kill does not cut
            file.write(line.encode())

    def read(self) -> dict[str, Entry]:
        lines = self.path.read_bytes().splitlines() if self.path.exists() else []
        return {name: Entry(Outcome(outcome), detail) for name, outcome, detail in map(json.loads, lines)}

    def named(self, *outcomes: Outcome) -> list[str]:
        return [name for name, entry in self.read().items() if entry.outcome in outcomes]

    def pending(self, names: list[str]) -> list[str]:
        """Enter those of `names` that are new, and return those that no worker has started."""
        known = self.read()
        for name in names:
            if name not in known:
                self.write(name, Outcome.PENDING)
        return [name for name in names if name not in known or known[name].outcome is Outcome.PENDING]
