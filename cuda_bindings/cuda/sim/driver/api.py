"""What happens around every driver call."""

from __future__ import annotations

from collections.abc import Callable

from .._generated import driver as cu
from ..cdata import define_records
from ..dispatch import Api, Binding
from ..errors import CudaError
from .model import log
from .model.machine import caller, machine


class DriverApi(Api):
    def bind(self, symbol: str) -> Binding | None:
        """An older form that has no code of its own is the next form, if their prototypes are the same."""
        if (binding := super().bind(symbol)) or symbol not in cu.NEXT_FORMS:
            return binding
        later, same_prototype = cu.NEXT_FORMS[symbol]
        if not (binding := self.bind(later)) or same_prototype:
            return binding

        def refuse(*_: int) -> None:
            reason = f"the symbol {symbol} is an earlier form of this call, with other arguments: call {later}"
            raise CudaError(reason, cu.CUDA_ERROR_NOT_SUPPORTED, loud=True)

        return Binding(refuse, (None,) * len(cu.ENTRY_POINTS[symbol][2]), needs_init=True)

    def run(self, binding: Binding, arguments: tuple[int, ...]) -> int | None:
        if binding.needs_init and not machine.devices:
            machine.refuse_if_forked()
            raise CudaError("cuInit has not succeeded", cu.CUDA_ERROR_NOT_INITIALIZED)
        return binding(arguments)

    def postpone(self, action: Callable[[], None]) -> None:
        super().postpone(caller.as_now(action))

    def failed(self, name: str, error: CudaError) -> int:
        log.record(f"{name} returned {cu.STATUS_NAMES.get(error.status, error.status)}: {error}", loud=error.loud)
        return error.status


define_records(cu.RECORDS, cu.RECORD_ALIASES)
api = DriverApi(cu.ENTRY_POINTS, cu.RELEASING)
entry, entry_for = api.entry, api.entry_for
