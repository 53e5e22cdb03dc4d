"""Run Python processes that may hang, crash or leave children behind."""

import contextlib
import os
import signal
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from . import ROOT
from .journal import RESTART, Journal, Outcome

# Each holds a context, and the GPU takes turns between them.
MOST_WORKERS = 8
_KEPT_BYTES = 1 << 20
_DETAIL_CHARACTERS = 6000

# Set by Ctrl-C or SIGTERM. Every limit then counts as reached, so that what is known still gets written.
interrupted = threading.Event()


class Ended(NamedTuple):
    """How a process ended. The status is None if it ran out of time."""

    status: int | None
    output: str

    @property
    def cause(self) -> str:
        if self.status is None:
            return "stopped at the time limit"
        return f"exit status {self.status}" if self.status >= 0 else signal.strsignal(-self.status) or "killed"


class Job(NamedTuple):
    """A worker's arguments, and the journal that it keeps."""

    name: str
    arguments: Sequence[str | Path]
    journal: Journal


def is_past(deadline: float) -> bool:
    return interrupted.is_set() or time.time() >= deadline


def shortened(text: str) -> str:
    half = _DETAIL_CHARACTERS // 2
    return text if len(text) <= 2 * half else f"{text[:half]}\n[...]\n{text[-half:]}"


@dataclass(frozen=True)
class Python:
    """An interpreter and its environment variables."""

    executable: str
    variables: Mapping[str, str]

    def run(self, arguments: Sequence[str | Path], deadline: float) -> Ended:
        return self._run(arguments, lambda: deadline)

    def _run(self, arguments: Sequence[str | Path], deadline: Callable[[], float]) -> Ended:
        # A file, because a pipe stays open while any descendant lives.
        with tempfile.TemporaryFile() as output:
            process = subprocess.Popen(
                [self.executable, "-u", "-X", "faulthandler", *arguments],
                env=self.variables,
                cwd=ROOT,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
            while (status := process.poll()) is None and not is_past(deadline()):
                time.sleep(0.05)
            # SIGABRT makes Python print where it was. A process that is stuck in the driver may survive both.
            for number in (signal.SIGABRT, signal.SIGKILL):
                with contextlib.suppress(ProcessLookupError, subprocess.TimeoutExpired):
                    os.killpg(process.pid, number)
                    process.wait(1)
            output.seek(max(0, output.seek(0, os.SEEK_END) - _KEPT_BYTES))
            return Ended(status, output.read().decode(errors="replace"))

    def supervise(self, job: Job, deadline: float, patience: float) -> None:
        """Start workers until each item has an outcome. One that reports nothing for `patience` seconds has hung."""
        journal = job.journal
        while not is_past(deadline):
            journal.path.touch()
            ended = self._run(job.arguments, lambda: min(deadline, journal.path.stat().st_mtime + patience))
            stopped = Outcome.PENDING if is_past(deadline) else Outcome.HUNG
            outcome = stopped if ended.status is None else Outcome.CRASHED
            detail = f"{ended.cause}\n{shortened(ended.output)}"
            if running := journal.named(Outcome.STARTED):
                journal.write(running[0], outcome, detail)
            elif ended.status != RESTART:
                if ended.status != 0:
                    journal.write(f"{job.name}, on starting or exiting", outcome, detail)
                return
        if not journal.path.exists():
            journal.write(job.name, Outcome.PENDING)

    def supervise_together(self, jobs: Iterable[Job], deadline: float, patience: float) -> None:
        with ThreadPoolExecutor(min(MOST_WORKERS, len(os.sched_getaffinity(0)))) as pool:
            list(pool.map(lambda job: self.supervise(job, deadline, patience), jobs))
