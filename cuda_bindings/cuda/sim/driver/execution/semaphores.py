"""External semaphores.

There is no graphics driver to export one, so a semaphore is an unnamed file that holds its value as a 64-bit word.
Every descriptor of that file, in any process, stands for the same semaphore.
"""

from __future__ import annotations

import contextlib
import fcntl
import functools
import os
import stat
import sys
from collections.abc import Iterator
from typing import ClassVar, Self

from ..._generated import driver as cu
from ...cdata import Pointer, Struct
from ...dispatch import Nullable
from ...errors import CudaError, require, require_flags
from ..api import entry
from ..model.handles import Resource
from ..model.machine import Context, context_or_current, current_context
from ..model.scheduler import Style, Task, poll_until, scheduler, signal_outside
from ..model.stream import Stream
from ..model.work import Work

_BINARY = cu.CU_EXTERNAL_SEMAPHORE_HANDLE_TYPE_OPAQUE_FD
_TIMELINE = cu.CU_EXTERNAL_SEMAPHORE_HANDLE_TYPE_TIMELINE_SEMAPHORE_FD
_WORD = 8


class Semaphore(Resource):
    noun = "external semaphore"

    def __init__(self, context: Context, descriptor: int, *, timeline: bool) -> None:
        _check_file(descriptor)
        super().__init__(context)
        self._descriptor = descriptor
        self._timeline = timeline

    def check(self) -> None:
        require(self.alive, "an external semaphore was destroyed while still in use", cu.CUDA_ERROR_INVALID_HANDLE)

    def signal(self, value: int) -> None:
        with self._locked():
            self._store(value if self._timeline else 1)

    def acquire(self, value: int) -> bool:
        """Return whether a wait is over. A wait for a binary semaphore uses up its signal."""
        with self._locked():
            found = int.from_bytes(os.pread(self._descriptor, _WORD, 0), sys.byteorder)
            if found and not self._timeline:
                self._store(0)
        return found >= (value if self._timeline else 1)

    def destroy(self) -> None:
        super().destroy()
        with contextlib.suppress(OSError):
            os.close(self._descriptor)

    def _store(self, value: int) -> None:
        os.pwrite(self._descriptor, value.to_bytes(_WORD, sys.byteorder), 0)

    @contextlib.contextmanager
    def _locked(self) -> Iterator[None]:
        """Keep other processes out. The simulator's own lock does that for other threads."""
        self.check()
        try:
            fcntl.lockf(self._descriptor, fcntl.LOCK_EX)
            try:
                yield
            finally:
                fcntl.lockf(self._descriptor, fcntl.LOCK_UN)
        except OSError as error:
            reason = f"a semaphore's descriptor, which CUDA owns once it is imported, failed: {error.strerror}"
            raise CudaError(reason, cu.CUDA_ERROR_OPERATING_SYSTEM) from None


def _check_file(descriptor: int) -> None:
    """Refuse any file whose contents a signal could damage."""
    try:
        status = os.fstat(descriptor)
        mode = fcntl.fcntl(descriptor, fcntl.F_GETFL) & (os.O_ACCMODE | os.O_APPEND)
    except OSError:
        raise CudaError(f"{descriptor} is not an open file descriptor", cu.CUDA_ERROR_OPERATING_SYSTEM) from None
    if not stat.S_ISREG(status.st_mode) or status.st_nlink or status.st_size not in (0, _WORD) or mode != os.O_RDWR:
        reason = "a semaphore here is an unnamed, writable file of 0 or 8 bytes, as tempfile.TemporaryFile makes"
        raise CudaError(reason, cu.CUDA_ERROR_NOT_SUPPORTED, loud=True)


class _Operations(Work):
    """The same operation on each of several semaphores."""

    record: ClassVar[str]
    context: Context

    def __init__(self, context: Context, handles: Pointer, parameters: Pointer, count: int) -> None:
        self.context = context
        given = handles.read(count)
        semaphores, records = [Semaphore.lookup(handle) for handle in given], parameters.read(count)
        for each in records:
            require_flags(each.flags, 0)  # the only flags are for NvSciSync
        self.steps = [(semaphore, r.params.fence.value) for semaphore, r in zip(semaphores, records, strict=True)]
        self._handles = Pointer.holding("Q", given)
        self._parameters = Pointer.holding(self.record, records)

    @classmethod
    def from_parameters(cls, given: Struct) -> Self:
        context = context_or_current(given.ctx if "ctx" in given else 0)
        return cls(context, Pointer("Q", given.extSemArray), Pointer(cls.record, given.paramsArray), given.numExtSems)

    def describe(self, parameters: Struct) -> None:
        parameters.update(
            extSemArray=self._handles.address, paramsArray=self._parameters.address, numExtSems=len(self.steps)
        )
        if "ctx" in parameters:
            parameters.ctx = self.context.handle

    def check_launch(self, flags: int) -> None:
        self.context.check()
        for semaphore, _ in self.steps:
            semaphore.check()

    def update_result(self, replacement: Work) -> int:
        assert isinstance(replacement, _Operations)
        if len(replacement.steps) != len(self.steps):
            return cu.CU_GRAPH_EXEC_UPDATE_ERROR_PARAMETERS_CHANGED
        return cu.CU_GRAPH_EXEC_UPDATE_SUCCESS


class Signal(_Operations):
    node_type = cu.CU_GRAPH_NODE_TYPE_EXT_SEMAS_SIGNAL
    record = "CUDA_EXTERNAL_SEMAPHORE_SIGNAL_PARAMS"
    style = Style.LOCKED

    def schedule(self, context: Context, after: list[Task]) -> Task:
        task = super().schedule(context, after)
        scheduler.release([task])  # whoever waits for it may be outside CUDA, where strict mode cannot see
        return task

    def run(self) -> None:
        signal_outside()
        for semaphore, value in self.steps:
            semaphore.signal(value)


class Wait(_Operations):
    node_type = cu.CU_GRAPH_NODE_TYPE_EXT_SEMAS_WAIT
    record = "CUDA_EXTERNAL_SEMAPHORE_WAIT_PARAMS"
    style = Style.POLLING

    def run(self) -> None:
        for semaphore, value in self.steps:
            poll_until(self.context, functools.partial(semaphore.acquire, value))


@entry
def cuImportExternalSemaphore(result: Pointer, given: Struct) -> None:
    require_flags(given.flags, 0)
    known = _BINARY <= given.type <= cu.CU_EXTERNAL_SEMAPHORE_HANDLE_TYPE_TIMELINE_SEMAPHORE_WIN32
    require(known, f"{given.type} is not a type of semaphore handle")
    if given.type not in (_BINARY, _TIMELINE):
        raise CudaError("only semaphores from file descriptors are simulated", cu.CUDA_ERROR_NOT_SUPPORTED, loud=True)
    result.set(Semaphore(current_context(), given.handle.fd, timeline=given.type == _TIMELINE).handle)


@entry
def cuDestroyExternalSemaphore(semaphore: Semaphore) -> None:
    semaphore.destroy()


@entry
def cuSignalExternalSemaphoresAsync(handles: Nullable, parameters: Nullable, count: int, stream: Stream) -> None:
    stream.submit(Signal(stream.context, handles, parameters, count))


@entry
def cuWaitExternalSemaphoresAsync(handles: Nullable, parameters: Nullable, count: int, stream: Stream) -> None:
    stream.submit(Wait(stream.context, handles, parameters, count))
