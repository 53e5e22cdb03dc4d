"""Time statements in two interpreters that take short turns on one CPU, so that a ratio holds on a noisy machine."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple

import null_driver

from cuda import toolchain

TIME_STATEMENTS = """
import json, sys, time, timeit
for line in sys.stdin:
    setup, statement, number = json.loads(line)
    timer = timeit.Timer(statement, setup, timer=time.process_time, globals=globals())
    print(min(timer.repeat(2, number)) / number * 1e9, flush=True)
"""


class Comparison(NamedTuple):
    """Median nanoseconds on each side, and the median ratio over pairs of turns."""

    ours: float
    peer: float
    ratio: float

    @classmethod
    def of(cls, turns: Sequence[Sequence[float]]) -> "Comparison":
        ours, peer = map(statistics.median, zip(*turns, strict=True))
        return cls(ours, peer, statistics.median(peer / ours for ours, peer in turns))

    def report(self, name: str) -> float:
        print(f"{name[:66]:66} {self.ours:12,.0f} {self.peer:12,.0f} {self.ratio:9.2f}", flush=True)
        return self.ratio


class Contest:
    """Our interpreter and the peer's, each with a program that sets up the names that the statements use."""

    def __init__(self, pythons: Sequence[str], workers: Sequence["subprocess.Popen[str]"]) -> None:
        self._pythons = pythons
        self._workers = workers

    def compare(self, ours: str, peer: str = "", *, setup: str = "", turns: int = 31, number: int = 5000) -> Comparison:
        requests = [json.dumps([setup, statement, number]) for statement in (ours, peer or ours)]
        return Comparison.of([list(map(_ask, self._workers, requests)) for _ in range(turns)])

    def compare_programs(self, ours: str, peer: str = "") -> Comparison:
        """Run programs that print their own time, each in a new process."""
        return Comparison.of([list(map(float, map(output, self._pythons, (ours, peer or ours)))) for _ in range(9)])


@contextmanager
def null_driver_in_place() -> Iterator[None]:
    """Make the processes started inside this block load the null driver."""
    header = toolchain.find_toolkit().find_header("cuda.h") or sys.exit("cuda.h was not found. Set CUDA_PATH.")
    os.environ.pop("CUDA_SIM", None)
    with tempfile.TemporaryDirectory() as folder:
        null_driver.build(header, Path(folder))
        os.environ["LD_LIBRARY_PATH"] = folder
        yield


@contextmanager
def on_null_driver(pythons: Sequence[str], programs: Sequence[str]) -> Iterator[Contest]:
    with null_driver_in_place(), in_turns(pythons, programs) as contest:
        yield contest


@contextmanager
def in_turns(pythons: Sequence[str], programs: Sequence[str]) -> Iterator[Contest]:
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    # Otherwise the threads of NumPy's BLAS spin, and count as CPU time.
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    with ExitStack() as stack:
        workers = []
        for python, program in zip(pythons, programs, strict=True):
            command = [python, "-I", "-c", program + TIME_STATEMENTS]
            worker = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
            workers.append(stack.enter_context(worker))
        print(f"{'':66} {'ours ns':>12} {'peer ns':>12} peer/ours")
        yield Contest(pythons, workers)


def output(python: str, code: str) -> str:
    return subprocess.check_output([python, "-I", "-c", code], text=True).strip()


def _ask(worker: "subprocess.Popen[str]", request: str) -> float:
    assert worker.stdin and worker.stdout
    print(request, file=worker.stdin, flush=True)
    return float(worker.stdout.readline() or sys.exit(f"failed: {request}"))
