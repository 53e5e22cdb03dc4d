"""What happens around every NVML call."""

from __future__ import annotations

from typing import NoReturn

from .._generated import nvml
from ..cdata import Struct, define_records, size_of, write_text
from ..dispatch import Api, Binding
from ..driver.model import log
from ..errors import CudaError
from ..settings import Settings


class NvmlError(CudaError):
    """A failure with one of NVML's statuses, which are numbered differently from CUDA's."""


class NvmlApi(Api):
    settings: Settings  # as they were at the first nvmlInit
    users = 0

    def run(self, binding: Binding, arguments: tuple[int, ...]) -> int | None:
        if binding.needs_init:
            self._require_init()
        return binding(arguments)

    def unimplemented(self) -> NoReturn:
        # Real devices lack much of NVML too, so programs expect this and it is not announced.
        self._require_init()
        raise NvmlError("simulated devices do not have this", nvml.NVML_ERROR_NOT_SUPPORTED)

    def failed(self, name: str, error: CudaError) -> int:
        is_ours = isinstance(error, NvmlError) or error.status == nvml.NVML_ERROR_UNKNOWN
        status = error.status if is_ours else nvml.NVML_ERROR_INVALID_ARGUMENT
        log.show(f"{name} returned {nvml.STATUS_NAMES[status]}: {error}", loud=error.loud)
        return status

    def _require_init(self) -> None:
        if not self.users:
            raise NvmlError("nvmlInit has not succeeded", nvml.NVML_ERROR_UNINITIALIZED)


def give_text(address: int, capacity: int, text: str) -> None:
    if len(text) >= capacity:
        raise NvmlError(f"the buffer needs {len(text) + 1} bytes", nvml.NVML_ERROR_INSUFFICIENT_SIZE)
    write_text(address, capacity, text)


def require_version(record: Struct, name: str, number: int) -> None:
    """Check the field that NVML_STRUCT_VERSION fills."""
    if record.version != size_of(f"nvml{name}_v{number}_t") | number << 24:
        raise NvmlError(f"the version field must be nvml{name}_v{number}", nvml.NVML_ERROR_ARGUMENT_VERSION_MISMATCH)


define_records(nvml.RECORDS, nvml.RECORD_ALIASES)
api = NvmlApi(nvml.ENTRY_POINTS, releasing=set())
entry, entry_for = api.entry, api.entry_for
