"""What only a simulator can do to its contexts: undo their faults, and stop their work before the process ends."""

from __future__ import annotations

import time

from ... import threads
from ..._generated import driver as cu
from ...boundary import uninterrupted
from ...threads import exclusively
from .machine import machine
from .scheduler import scheduler


def clear_faults() -> list[str]:
    """Make faulted contexts usable again, and return the messages of the faults that no call has returned."""
    unreported: list[str] = []
    for context in [each for each in list(machine.contexts) if each.error]:
        scheduler.wait(context.unfinished)
        unreported += filter(None, [context.unreported])
        context.error, context.explanation, context.unreported = 0, "", None
        context.interrupt.clear()
    return unreported


def abandon_work() -> bool:
    """Stop unfinished work, as the end of the process does on a GPU. Return whether there was any."""

    def abandon() -> bool:
        contexts = {task.context for task in list(scheduler.pending) if task.context}
        for context in contexts:
            context.abort(cu.CUDA_ERROR_DEINITIALIZED)
        deadline = time.monotonic() + 10
        while scheduler.runs_kernels and time.monotonic() < deadline:
            threads.sleep(0.005)
        return bool(contexts)

    return uninterrupted(lambda: exclusively(abandon))
