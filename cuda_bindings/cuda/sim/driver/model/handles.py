"""The table of the objects that handles stand for."""

from __future__ import annotations

import itertools
from typing import TYPE_CHECKING, ClassVar, Self

from ..._generated import driver as cu
from ...errors import CudaError

if TYPE_CHECKING:
    from .machine import Context

_serials = itertools.count(1)
_resources: dict[int, Resource] = {}


def next_serial() -> int:
    return next(_serials)


class Resource:
    """Something that a handle stands for. Handles are never reused, so a stale one is always recognised."""

    noun: ClassVar[str]
    invalid_status: ClassVar[int] = cu.CUDA_ERROR_INVALID_HANDLE

    def __init__(self, owner: Context | None = None) -> None:
        self.serial = next_serial()
        self.handle = 0x51_0000_0000 + 16 * self.serial
        self._owner = owner
        _resources[self.handle] = self
        if owner:
            owner.resources[self] = None

    @classmethod
    def find(cls, handle: int) -> Self | None:
        resource = _resources.get(handle)
        return resource if isinstance(resource, cls) else None

    @classmethod
    def lookup(cls, handle: int) -> Self:
        resource = _resources.get(handle)
        if not isinstance(resource, cls):
            raise CudaError(f"{handle:#x} is no {cls.noun}, or it has been destroyed", cls.invalid_status)
        return resource

    @property
    def alive(self) -> bool:
        return self.handle in _resources

    def revive(self) -> None:
        _resources[self.handle] = self

    def destroy(self) -> None:
        _resources.pop(self.handle, None)
        if self._owner:
            self._owner.resources.pop(self, None)
