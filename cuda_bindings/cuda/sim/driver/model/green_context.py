"""A green context: the primary context, as seen through some of its multiprocessors."""

from __future__ import annotations

from typing import TYPE_CHECKING, Self

from ..._generated import driver as cu
from ...errors import CudaError
from .handles import Resource

if TYPE_CHECKING:
    from ...cdata import Struct
    from .machine import Context
    from .scheduler import Task
    from .stream import Stream

_GREEN_OFFSET = 8


class GreenContext(Resource):
    """Its `handle` is a CUcontext, which stands for the primary context in most calls."""

    noun = "green context"

    def __init__(self, primary: Context, resources: dict[int, Struct]) -> None:
        super().__init__(primary)
        self.green_handle = self.handle + _GREEN_OFFSET  # the CUgreenCtx
        self.underlying, self.device = primary, primary.device
        self.resources = resources  # by type
        self.multiprocessors: int = resources[cu.CU_DEV_RESOURCE_TYPE_SM].sm.smCount
        self.tails: dict[Stream, Task] = {}
        self.barrier: Task | None = None  # what all its later work must follow

    @classmethod
    def find_green(cls, green_handle: int) -> Self | None:
        return cls.find(green_handle - _GREEN_OFFSET)

    @classmethod
    def lookup(cls, handle: int) -> Self:
        if not (found := cls.find_green(handle)):
            raise CudaError(f"{handle:#x} is no green context, or it has been destroyed", cu.CUDA_ERROR_INVALID_CONTEXT)
        return found

    @property
    def active(self) -> bool:
        return self.alive  # resetting the primary context destroys it

    @property
    def flags(self) -> int:
        return self.underlying.flags

    def tell_error(self) -> int:
        return self.underlying.tell_error()

    @property
    def unfinished(self) -> list[Task]:
        """Tasks that are done only when all the work submitted through it is."""
        return [task for task in (*self.tails.values(), self.barrier) if task and not task.is_past]
