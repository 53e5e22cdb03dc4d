"""Run device work on threads, in any order that its dependencies allow.

In strict mode a task is held until something waits for it. Tasks then run one at a time, those of the newest waited-for
task first, so that a consumer which forgot to wait for its producer runs before it.
"""

from __future__ import annotations

import _thread
import collections
import contextlib
import itertools
import queue
import time
import traceback
from collections.abc import Callable, Iterable
from enum import Enum, auto
from typing import TYPE_CHECKING

from ... import threads
from ..._generated import driver as cu
from ...errors import CudaError, Interrupted, raised_by_signal_handler, report
from ...threads import exclusively, this_thread

if TYPE_CHECKING:
    from .machine import Context

_PATIENCE = 1.0  # seconds without progress before strict mode overlaps tasks, in case one is waiting for the next
_MAX_WORKERS = 128  # as many kernels as a GPU runs at once
_serials = itertools.count()


class Style(Enum):
    """How a task's action runs."""

    BOOKKEEPING = auto()  # with the lock, as soon as it is ready, even in strict mode or after a fault
    BRIEF = auto()  # with the lock, on whichever thread finds it ready
    LOCKED = auto()  # with the lock, on a worker
    DEVICE = auto()  # on a worker; Ctrl-C aborts its context
    POLLING = auto()  # as DEVICE, but it touches memory only with the lock: see `poll_until`
    HOST = auto()  # on a worker
    NOTIFICATION = auto()  # on a worker, even after a fault


class Task:
    def __init__(self, context: Context | None, action: Callable[[], None] | None, style: Style) -> None:
        self.context = context
        self.action = action
        self.style = style
        self.serial = next(_serials)
        self.blockers: set[Task] = set()
        self.successors: list[Task] = []
        self.released = False
        self.awaited = False
        self.started = False
        self.finished_at = 0.0

    @property
    def done(self) -> bool:
        return self.finished_at != 0.0


Tasks = Iterable[Task | None]


class Scheduler:
    """Every method needs the lock."""

    def __init__(self) -> None:
        self.strict = False
        self.pending: dict[Task, None] = {}
        self.running: set[Task] = set()
        self._released: collections.deque[Task] = collections.deque()
        self._last_progress = 0.0
        self._handoff: queue.SimpleQueue[Task] = queue.SimpleQueue()
        self._workers = 0

    def submit(
        self,
        context: Context | None,
        after: Tasks,
        action: Callable[[], None] | None = None,
        style: Style = Style.BOOKKEEPING,
    ) -> Task:
        """Arrange for `action` to run after the given tasks. Without one, the task marks a point in time."""
        task = Task(context, action, style)
        task.blockers = {other for other in after if other and not other.done}
        self.pending[task] = None
        for blocker in task.blockers:
            blocker.successors.append(task)
        if not task.blockers:
            self._advance([task])
        return task

    def of_context(self, context: Context) -> list[Task]:
        return [task for task in self.pending if task.context is context]

    def poll(self, tasks: Tasks) -> bool:
        """Return whether the tasks are done. Asking counts as waiting, so that a polling loop ends in strict mode."""
        unfinished = [task for task in tasks if task and not task.done]
        self.release(unfinished)
        return not unfinished

    def wait(self, tasks: Tasks) -> None:
        forbid_in_callback("wait for the device")
        unfinished = [task for task in tasks if task and not task.done]
        self.release(unfinished)
        for task in reversed(unfinished):
            task.awaited = True
            while not task.done:
                self.pause(0.1)

    def pause(self, seconds: float) -> None:
        """Let work proceed for a while. If a signal handler raises, running kernels are stopped."""
        try:
            threads.sleep(seconds)
        except BaseException as exception:
            for task in self.running:
                if task.style in (Style.DEVICE, Style.POLLING) and task.context:
                    task.context.abort(cu.CUDA_ERROR_LAUNCH_TIMEOUT)
            raise Interrupted from exception
        self._advance([])

    def release(self, tasks: Iterable[Task]) -> None:
        """In strict mode, let the tasks and all that they depend on run."""
        if not self.strict:
            return
        stack = [(task, False) for task in sorted(tasks, key=_age)]
        while stack:
            task, expanded = stack.pop()
            if expanded:
                self._released.append(task)
            elif not task.released:
                task.released = True
                stack += [(task, True), *((blocker, False) for blocker in sorted(task.blockers, key=_age))]
        self._advance([])

    def release_everything(self) -> None:
        """In strict mode, let all tasks run, beside those that are running."""
        self._last_progress = 0.0
        self.release(list(self.pending))

    def _advance(self, ready: list[Task]) -> None:
        """Start tasks that have just become ready, then released ones whose turn it is, and whatever follows."""
        while True:
            if ready:
                task = ready.pop()
                if self.strict and task.style is not Style.BOOKKEEPING and task.context:
                    continue
            elif turn := self._next_released():
                task = turn
            else:
                return
            if task.started:
                continue
            if task.style not in (Style.BOOKKEEPING, Style.BRIEF) and self._ensure_worker():
                self._last_progress = time.monotonic()
                self.running.add(task)
                task.started = True
                self._handoff.put(task)
            else:
                task.started = True
                _perform(task)
                ready += self._finish(task)

    def _next_released(self) -> Task | None:
        while self._released and self._released[0].started:
            self._released.popleft()
        if not self._released or (self.running and time.monotonic() - self._last_progress < _PATIENCE):
            return None
        return next((task for task in self._released if not (task.blockers or task.started)), None)

    def _ensure_worker(self) -> bool:
        """Give every ready task a thread, because any of them may block until another has run."""
        if self._workers <= len(self.running) and self._workers < _MAX_WORKERS:
            # Unlike threading.Thread, this cannot be interrupted half way, and the program does not see the thread.
            with contextlib.suppress(RuntimeError):  # as when Python is exiting
                _thread.start_new_thread(self._work, ())
                self._workers += 1
        return self._workers > 0

    def repair(self) -> None:
        """Restart whatever an exception from a signal handler, which can come at any point, has left stranded."""
        for task in list(self.pending):
            if task.started and task not in self.running:
                self._finish(task)
            elif not task.started:
                self.running.discard(task)
                task.released = False
                task.blockers = {blocker for blocker in task.blockers if not blocker.done}
                for blocker in task.blockers:
                    blocker.successors.append(task)  # twice does no harm
        self._released.clear()
        self._advance([task for task in self.pending if not task.blockers])
        self.release([task for task in self.pending if task.awaited])

    def _finish(self, task: Task) -> list[Task]:
        """Mark a task as done, and return those that were waiting only for it."""
        task.finished_at = time.monotonic()
        task.action = None
        del self.pending[task]
        successors, task.successors = task.successors, []
        for successor in successors:
            successor.blockers.discard(task)
        if task.awaited:
            threads.wake_sleepers()
        return [successor for successor in successors if not successor.blockers]

    def _work(self) -> None:
        this_thread.is_worker = True
        while True:
            task = self._handoff.get()
            if task.style is Style.LOCKED:
                exclusively(_perform, task)
            else:
                _perform(task)
            this_thread.contexts.clear()
            exclusively(self._return_from, task)

    def _return_from(self, task: Task) -> None:
        self.running.remove(task)
        self._advance(self._finish(task))


def poll_until(context: Context, attempt: Callable[[], bool]) -> None:
    """On a worker, repeat `attempt` with the lock until it succeeds or the context fails."""
    while not context.error and not exclusively(attempt):
        exclusively(scheduler.release_everything)  # any task may be the one that it needs
        time.sleep(0.001)


def forbid_in_callback(attempt: str) -> None:
    if this_thread.is_worker:
        raise CudaError(f"a host function must not {attempt}", cu.CUDA_ERROR_NOT_PERMITTED, loud=True)


def _age(task: Task) -> int:
    return task.serial


def _perform(task: Task) -> None:
    context = task.context
    if not task.action or (context and context.error and task.style not in (Style.BOOKKEEPING, Style.NOTIFICATION)):
        return
    try:
        task.action()
    except CudaError as fault:
        if context:
            exclusively(context.fault, fault)
    except Exception as error:
        if raised_by_signal_handler(error):
            raise
        report(f"internal error; please report it:\n{traceback.format_exc()}")
        if context:
            context.abort(cu.CUDA_ERROR_UNKNOWN)


scheduler = Scheduler()
