"""Helpers for the tests of cuda.gpu."""

import contextlib
import functools
import inspect
import os
import re
import subprocess
import sys
import textwrap
import threading
from pathlib import Path

import pytest

SAXPY = """
extern "C" __global__ void saxpy(float a, const float* x, float* y, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) y[i] = a * x[i] + y[i];
}
"""
_SKIPPED = "skipped: "
_PRELUDE = """
import gc, os, sys, numpy as np, pytest
sys.path.insert(0, {tests!r})
from cuda import gpu
from cuda.bindings import driver
from support.gpu import *
"""


def skip_unless(condition, lack):
    """Skip a test that runs `in_new_process`."""
    if not condition:
        print(_SKIPPED + lack)
        sys.exit()


@contextlib.contextmanager
def stalled(stream):
    """Keep the work that is queued on `stream` within the block from starting until the block ends."""
    released = threading.Event()
    stream.add_callback(released.wait, 20)
    try:
        yield
    finally:
        released.set()


def run_python(*arguments, cwd=None, **settings):
    """Run Python, require success, and return the finished process. A setting of None is removed."""
    environment = {name: value for name, value in (os.environ | settings).items() if value is not None}
    command = [sys.executable, *map(str, arguments)]
    done = subprocess.run(command, env=environment, cwd=cwd, capture_output=True, text=True, timeout=300, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    return done


def in_new_process(**settings):
    """Run a test's body in a process of its own. One that needs the simulator even beside a GPU sets CUDA_SIM="1".

    A GPU ignores the simulator's other settings, so a test that is to run on both must hold without them.
    """

    def decorate(function):
        def test(tmp_path):
            lines, _ = inspect.getsourcelines(function)
            start = next(number for number, line in enumerate(lines) if line.startswith("def ")) + 1
            script = tmp_path / "body.py"
            script.write_text(
                _PRELUDE.format(tests=str(Path(__file__).parents[1])) + textwrap.dedent("".join(lines[start:]))
            )
            done = run_python(script, **settings)
            assert "Exception ignored" not in done.stderr
            if done.stdout.startswith(_SKIPPED):
                pytest.skip(done.stdout.removeprefix(_SKIPPED).strip())

        return test

    return decorate


@contextlib.contextmanager
def driver_calls():
    """Count the simulated driver's calls within the block, but for cuCtxGetId, which reads the thread's own state."""
    counts, before = {}, [(each, each.calls) for each in _call_counters()[1]]
    yield counts
    counts.update((each.function, each.calls - calls) for each, calls in before if each.calls > calls)


@functools.cache
def _call_counters():
    """Plan a failure that never comes, for the rest of the process, for each of the driver's functions."""
    from cuda import sim
    from cuda.bindings import driver

    names = {name for name in dir(driver) if re.fullmatch(r"cu[A-Z][a-zA-Z\d]+", name)}
    stack = contextlib.ExitStack()
    return stack, [stack.enter_context(sim.fail(name, call=10**9)) for name in names - {"cuCtxGetId"}]


def foreign_context():
    """Make a context as another library would, which is then current."""
    from cuda.bindings import driver

    driver.cuInit(0)
    return driver.cuCtxCreate(*[None] * (driver.CUDA_VERSION >= 13000), 0, 0)[1]


class Foreign:
    """Another library's array, which offers the CUDA Array Interface only."""

    def __init__(self, owner, **changes):
        self.owner = owner
        self.__cuda_array_interface__ = owner.__cuda_array_interface__ | changes
