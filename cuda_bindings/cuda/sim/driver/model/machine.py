"""Devices and contexts: what every family of calls stands on."""

from __future__ import annotations

import collections
import contextlib
import functools
import os
import threading
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Protocol, Self

from cuda import toolchain

from ... import failures, ptx, threads
from ..._generated import driver as cu
from ...cdata import Struct
from ...errors import CudaError, require
from ...settings import MAX_DEVICES, SettingError, Settings, read_settings
from ...threads import this_thread
from . import log
from .green_context import GreenContext
from .handles import Resource, next_serial
from .scheduler import Task, scheduler

if TYPE_CHECKING:
    from .pool import Pool
    from .stream import Stream

_DEFAULT_LIMITS = {
    cu.CU_LIMIT_STACK_SIZE: 1024,
    cu.CU_LIMIT_PRINTF_FIFO_SIZE: 1 << 20,
    cu.CU_LIMIT_MALLOC_HEAP_SIZE: 8 << 20,
    cu.CU_LIMIT_DEV_RUNTIME_SYNC_DEPTH: 2,
    cu.CU_LIMIT_DEV_RUNTIME_PENDING_LAUNCH_COUNT: 2048,
    cu.CU_LIMIT_MAX_L2_FETCH_GRANULARITY: 64,
    cu.CU_LIMIT_PERSISTING_L2_CACHE_SIZE: 0,
}


class Caller(threading.local):
    """What CUDA keeps for each thread."""

    # It has no __init__, since a destructor could make a call in the middle of that.
    capture_mode = 0
    default_context: Callable[[], Context] | None = None  # during a runtime call, its lazy initialisation

    @property
    def contexts(self) -> list[Context | GreenContext]:
        """The stack of contexts. The last is current."""
        contexts: list[Context | GreenContext] = vars(self).setdefault("_contexts", [])
        return contexts

    @property
    def green_context(self) -> GreenContext | None:
        """The current context, if it is a green one."""
        contexts = self.contexts
        return contexts[-1] if contexts and isinstance(contexts[-1], GreenContext) else None

    @property
    def identity(self) -> object:
        """Unlike a thread's number, this is never reused."""
        return vars(self).setdefault("_identity", object())

    def as_now(self, action: Callable[[], None]) -> Callable[[], None]:
        """Return `action`, to be run later in the present context and capture mode."""
        contexts, mode = self.contexts.copy(), self.capture_mode

        def run() -> None:
            later, later_mode = self.contexts.copy(), self.capture_mode
            self.contexts[:], self.capture_mode = contexts, mode
            action()
            self.capture_mode = later_mode
            if later != contexts:  # otherwise keep what cuCtxDestroy did to the stack
                self.contexts[:] = later

        return run


caller = Caller()


class Owned(Protocol):
    def destroy(self) -> None: ...


class Device:
    def __init__(self, ordinal: int, number: int, memory: int) -> None:
        self.ordinal = ordinal
        self.number = number  # which does not depend on CUDA_VISIBLE_DEVICES
        self.access_bit = 1 << ordinal
        self.total_memory = memory
        self.free_memory = memory
        self.pools: list[Pool] = []
        self.graph_memory = self.graph_memory_high = 0
        self.primary = Context(self, 0, active=False)
        self.primary_users = 0

    @staticmethod
    def lookup(ordinal: int) -> Device:
        if not 0 <= ordinal < len(machine.devices):
            reason = f"there is no device {ordinal}: CUDA_SIM_DEVICES sets how many there are"
            raise CudaError(reason, cu.CUDA_ERROR_INVALID_DEVICE)
        return machine.devices[ordinal]

    @staticmethod
    def at(location: Struct) -> Device | None:
        """Return the device that a CUmemLocation names, or None if it names the host."""
        if location.type == cu.CU_MEM_LOCATION_TYPE_DEVICE:
            return Device.lookup(location.id)
        on_host = location.type in (cu.CU_MEM_LOCATION_TYPE_HOST, cu.CU_MEM_LOCATION_TYPE_HOST_NUMA_CURRENT)
        only_node = location.type == cu.CU_MEM_LOCATION_TYPE_HOST_NUMA and location.id == 0
        require(on_host or only_node, "the location is neither a device, the host nor NUMA node 0")
        return None

    def charge(self, size: int) -> None:
        """Take `size` bytes from the free memory."""
        if size > self.free_memory:
            for pool in self.pools:
                pool.trim(0)
        if size > self.free_memory:
            reason = f"{size} bytes are needed and {self.free_memory} are free: CUDA_SIM_MEMORY sets the total"
            raise CudaError(reason, cu.CUDA_ERROR_OUT_OF_MEMORY)
        self.free_memory -= size


class Context(Resource):
    noun = "context"
    invalid_status = cu.CUDA_ERROR_INVALID_CONTEXT

    def __init__(self, device: Device, flags: int, *, active: bool = True) -> None:
        # Past 48 contexts some must share a bit, and can then use each other's memory unnoticed.
        users = collections.Counter(other.access_bit for other in list(machine.contexts))
        self.access_bit: int = min((1 << index for index in range(MAX_DEVICES, 64)), key=users.__getitem__)
        super().__init__()
        self.device = device
        self.flags = flags
        self.last_tasks: dict[Task, None] = {}  # the unfinished ones that no other of its tasks follows
        self._clear()
        machine.contexts[self] = None
        if active:
            self.activate()

    @classmethod
    def lookup(cls, handle: int) -> Self:
        green = GreenContext.find(handle)
        return super().lookup(green.underlying.handle if green else handle)

    @property
    def underlying(self) -> Self:
        """The context that owns what is made while this one is current. For a green context that is another."""
        return self

    def _clear(self) -> None:
        self.active = False
        self.error = 0  # a fault, which every later call returns
        self.explanation = ""
        self.unreported: str | None = None  # its message, until a call has returned it
        self.resources: dict[Owned, None] = {}
        self.limits = dict(_DEFAULT_LIMITS)
        self.cache_config = self.shared_config = 0
        self.peers: set[Context] = set()
        self.legacy_stream: Stream | None = None
        self.per_thread = threading.local()
        self.blocking_tails: dict[Stream, Task] = {}  # what the legacy stream's next work must follow
        self.barrier: Task | None = None  # what all later work must follow

    def activate(self) -> None:
        if not self.active:
            with translated_errors():
                self.interrupt = ptx.Interrupt()
                self.heap = ptx.Heap(machine.space, self.limits[cu.CU_LIMIT_MALLOC_HEAP_SIZE])
            self.serial = next_serial()
            self.active = True

    @property
    def unfinished(self) -> list[Task]:
        """Tasks that are done only when all the work submitted so far is."""
        return list(self.last_tasks)

    def finish_work(self) -> None:
        """Wait until it has no work. Other threads can make calls meanwhile."""
        while tasks := self.unfinished:
            scheduler.wait(tasks)

    def reset(self) -> None:
        """Finish the context's work, and destroy all that it owns."""
        self.finish_work()
        if self.active:
            while self.resources:
                self.resources.popitem()[0].destroy()
            self.heap.close()
            for other in list(machine.contexts):
                other.peers.discard(self)
            self._clear()

    def destroy(self) -> None:
        super().destroy()
        del machine.contexts[self]

    @property
    def access(self) -> int:
        """The bits of the address space that this context's kernels may use."""
        return functools.reduce(
            int.__or__, (p.access_bit for p in self.peers), self.access_bit | self.device.access_bit
        )

    def check(self) -> Self:
        """Fail if the context cannot be used."""
        if not self.active:
            raise CudaError("the context has been destroyed or reset", cu.CUDA_ERROR_CONTEXT_IS_DESTROYED)
        if self.error:
            reason = "earlier work in this context failed: destroy or reset it"
            raise CudaError("\n  ".join(filter(None, [reason, self.explanation])), self.tell_error())
        return self

    def tell_error(self) -> int:
        """Return the fault, or 0, to a program that thereby learns of it."""
        self.unreported = None
        return self.error

    def abort(self, status: int) -> None:
        """Stop the context's work for good."""
        self.error = self.error or status
        self.interrupt.set()

    def fault(self, error: CudaError) -> None:
        if not self.error:
            self.explanation = str(error)
            self.unreported = f"{cu.STATUS_NAMES[error.status]}: {error}"
            log.record(self.unreported, loud=True)
        self.abort(error.status)

    def wait(self, tasks: list[Task]) -> None:
        """Wait as a synchronising call does."""
        scheduler.wait(tasks)
        for pool in self.device.pools:
            pool.trim(pool.release_threshold)
        self.check()

    def after_work(self, action: Callable[[], None]) -> None:
        """Call `action` when the work submitted so far is done, and wait for that if this thread can."""
        outstanding = self.unfinished
        task = scheduler.submit(self, outstanding, action)
        # Garbage collection can run a destructor on a worker, which must not wait for itself.
        if not this_thread.is_worker:
            scheduler.wait([task])


class Machine:
    """All the devices. It has none until it is initialised."""

    settings: Settings

    def __init__(self) -> None:
        self.devices: list[Device] = []
        self.contexts: dict[Context, None] = {}
        self._forked = False

    def initialise(self) -> None:
        if self.devices:
            return
        self.refuse_if_forked()
        try:
            self.settings = read_settings()
            if not self.settings.devices:
                raise CudaError("CUDA_SIM_DEVICES and CUDA_VISIBLE_DEVICES leave no device", cu.CUDA_ERROR_NO_DEVICE)
            failures.plan_from_environment()
        except SettingError as error:
            raise CudaError(str(error), loud=True) from None
        scheduler.strict = self.settings.strict
        scheduler.keeps_moments = ptx.Check.STREAMS in self.settings.checks
        self.devices = [Device(i, number, self.settings.memory) for i, number in enumerate(self.settings.devices)]

    @functools.cached_property
    def space(self) -> ptx.AddressSpace:
        """The memory that kernels may touch."""
        with translated_errors():
            return ptx.AddressSpace()

    def refuse_if_forked(self) -> None:
        reason = "CUDA was initialised before this process forked: start it with the spawn method"
        if self._forked:
            raise CudaError(reason, cu.CUDA_ERROR_NOT_INITIALIZED)

    def forget_after_fork(self) -> None:
        threads.reset_after_fork()
        self._forked = self._forked or bool(self.devices)
        self.devices = []
        scheduler.pending.clear()
        scheduler.running.clear()
        for context in self.contexts:
            context.last_tasks.clear()


machine = Machine()
os.register_at_fork(after_in_child=machine.forget_after_fork)


def top_context() -> Context:
    """Return the calling thread's context, even if it has faulted."""
    contexts = caller.contexts
    if caller.default_context and not (contexts and contexts[-1].active):
        return caller.default_context()
    if not contexts:
        raise CudaError("no context is current on this thread: call cuCtxSetCurrent", cu.CUDA_ERROR_INVALID_CONTEXT)
    require(contexts[-1].active, "the current context has been destroyed or reset", cu.CUDA_ERROR_CONTEXT_IS_DESTROYED)
    return contexts[-1].underlying


def current_context() -> Context:
    return top_context().check()


def check_contexts(*handles: int) -> None:
    """Check arguments that only say where a copy or a memset runs, which makes no difference here. They may be NULL."""
    for handle in filter(None, handles):
        if not GreenContext.find_green(handle):  # the runtime's handle for one
            Context.lookup(handle)


def context_or_current(handle: int) -> Context:
    return Context.lookup(handle).check() if handle else current_context()


@contextlib.contextmanager
def translated_errors() -> Iterator[None]:
    """Turn what the kernel translator and the toolchain raise into statuses."""
    try:
        yield
    except ptx.PtxError as error:
        raise CudaError(str(error), getattr(cu, error.code), loud=True) from None
    except toolchain.ToolchainError as error:
        raise CudaError(str(error), cu.CUDA_ERROR_JIT_COMPILER_NOT_FOUND, loud=True) from None
