"""What happens around every driver call."""

from __future__ import annotations

from .._generated import driver as cu
from ..cdata import define_records
from ..dispatch import Api
from ..errors import CudaError
from .model import log
from .model.machine import machine
from .model.scheduler import scheduler


class DriverApi(Api):
    def before(self, needs_init: bool) -> None:
        if needs_init and not machine.devices:
            machine.refuse_if_forked()
            raise CudaError("cuInit has not succeeded", cu.CUDA_ERROR_NOT_INITIALIZED)

    def interrupted(self) -> None:
        scheduler.repair()

    def failed(self, name: str, error: CudaError) -> int:
        log.record(f"{name} returned {cu.STATUS_NAMES.get(error.status, error.status)}: {error}", loud=error.loud)
        return error.status


define_records(cu.RECORDS, cu.RECORD_ALIASES)
api = DriverApi(cu.ENTRY_POINTS)
entry, entry_for = api.entry, api.entry_for
