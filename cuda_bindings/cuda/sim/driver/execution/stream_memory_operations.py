"""Writing a word of memory, and waiting for one, in stream order."""

from __future__ import annotations

from ..._generated import driver as cu
from ...cdata import Pointer, Struct, size_of
from ...errors import CudaError, require, require_flags
from ...threads import exclusively
from ..api import entry
from ..model import allocations
from ..model.machine import Context, machine
from ..model.scheduler import Style, poll_until, signal_outside
from ..model.stream import Stream
from ..model.work import Work

_WAITS = {cu.CU_STREAM_MEM_OP_WAIT_VALUE_32: "I", cu.CU_STREAM_MEM_OP_WAIT_VALUE_64: "Q"}
_WRITES = {cu.CU_STREAM_MEM_OP_WRITE_VALUE_32: "I", cu.CU_STREAM_MEM_OP_WRITE_VALUE_64: "Q"}
_OPERATION = "CUstreamBatchMemOpParams"


class _Word:
    """One wait or write."""

    def __init__(self, operation: Struct) -> None:
        self.waits = operation.operation in _WAITS
        code = (_WAITS | _WRITES).get(operation.operation)
        if code is None:
            raise CudaError(f"memory operation {operation.operation} is not simulated", cu.CUDA_ERROR_NOT_SUPPORTED)
        given = operation.waitValue  # a write has the same layout
        self._flags, self._value = given.flags, given.value if code == "I" else given.value64
        require(
            not self._flags & cu.CU_STREAM_WAIT_VALUE_FLUSH, "flushing is not simulated", cu.CUDA_ERROR_NOT_SUPPORTED
        )
        require_flags(self._flags, 3 if self.waits else cu.CU_STREAM_WRITE_VALUE_NO_MEMORY_BARRIER)
        require(given.address % size_of(code) == 0, "the address is misaligned")
        self._holders = allocations.spanning(given.address, size_of(code), writing=not self.waits)
        self._word = Pointer(code, given.address)
        self._modulus = 1 << 8 * size_of(code)

    def write(self) -> None:
        allocations.check_live(self._holders)
        holder = self._holders[0]
        if holder.on_host or holder.managed:
            signal_outside()
        if holder.is_watched:
            machine.space.mark_written(self._word.address, self._modulus.bit_length() // 8)
        self._word.set(self._value)

    def is_reached(self) -> bool:
        allocations.check_live(self._holders)
        found = self._word.get()
        satisfied = {
            cu.CU_STREAM_WAIT_VALUE_GEQ: (found - self._value) % self._modulus < self._modulus // 2,
            cu.CU_STREAM_WAIT_VALUE_EQ: found == self._value,
            cu.CU_STREAM_WAIT_VALUE_AND: found & self._value,
            cu.CU_STREAM_WAIT_VALUE_NOR: found | self._value != self._modulus - 1,
        }[self._flags]
        return bool(satisfied)


class MemoryOperations(Work):
    node_type = cu.CU_GRAPH_NODE_TYPE_BATCH_MEM_OP
    style = Style.POLLING
    context: Context

    def __init__(self, context: Context, operations: Pointer, count: int, flags: int) -> None:
        require_flags(flags, 0)
        require(count < 256, "a batch holds fewer than 256 operations")
        self.context = context
        self._count = count
        self._operations = Pointer.holding(_OPERATION, operations.read(count))
        self._words = [_Word(each) for each in operations.read(count) if each.operation != cu.CU_STREAM_MEM_OP_BARRIER]

    def run(self) -> None:
        for word in self._words:
            if word.waits:
                poll_until(self.context, word.is_reached)
            elif not self.context.error:
                exclusively(word.write)

    def describe(self, parameters: Struct) -> None:
        parameters.update(ctx=self.context.handle, count=self._count, paramArray=self._operations.address, flags=0)


def _submit_one(stream: Stream, kind: int, address: int, value: int, flags: int) -> None:
    operation = Pointer.zeroed(_OPERATION)
    operation.get().waitValue.update(operation=kind, address=address, value64=value, flags=flags)
    cuStreamBatchMemOp_v2(stream, 1, operation, 0)


@entry
def cuStreamBatchMemOp_v2(stream: Stream, count: int, operations: Pointer, flags: int) -> None:
    stream.submit(MemoryOperations(stream.context, operations, count, flags))


@entry
def cuStreamWaitValue32_v2(stream: Stream, address: int, value: int, flags: int) -> None:
    _submit_one(stream, cu.CU_STREAM_MEM_OP_WAIT_VALUE_32, address, value, flags)


@entry
def cuStreamWaitValue64_v2(stream: Stream, address: int, value: int, flags: int) -> None:
    _submit_one(stream, cu.CU_STREAM_MEM_OP_WAIT_VALUE_64, address, value, flags)


@entry
def cuStreamWriteValue32_v2(stream: Stream, address: int, value: int, flags: int) -> None:
    _submit_one(stream, cu.CU_STREAM_MEM_OP_WRITE_VALUE_32, address, value, flags)


@entry
def cuStreamWriteValue64_v2(stream: Stream, address: int, value: int, flags: int) -> None:
    _submit_one(stream, cu.CU_STREAM_MEM_OP_WRITE_VALUE_64, address, value, flags)
