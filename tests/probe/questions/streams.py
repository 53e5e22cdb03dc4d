"""Misuse of streams, events, stream memory operations and semaphores."""

from probe import statuses
from probe.objects import INVALID, after, device, event, foreign, pageable, recorded
from support.device import cu, held, new_stream, struct

UNTIMED = cu.CU_EVENT_DISABLE_TIMING


def elapsed(start, end):
    cu.cuCtxSynchronize()
    cu.cuEventElapsedTime(start, end)


def writes(count, operation=cu.CU_STREAM_MEM_OP_WRITE_VALUE_32):
    write = struct(cu.CUstreamBatchMemOpParams, writeValue__operation=operation, writeValue__address=device())
    cu.cuStreamBatchMemOp(new_stream(), count, [write] * count, 0)


def semaphore(kind, descriptor):
    cu.cuImportExternalSemaphore(struct(cu.CUDA_EXTERNAL_SEMAPHORE_HANDLE_DESC, type=kind, handle__fd=descriptor))


def while_held(call):
    with held(stream := new_stream()):
        call(stream)


QUESTIONS = statuses({
    "unknown stream flags": lambda: cu.cuStreamCreate(INVALID),
    "destroying stream 0": lambda: cu.cuStreamDestroy(0),
    "an unknown stream attribute": lambda: cu.cuStreamGetAttribute(new_stream(), INVALID),
    "setting a kernel's attribute on a stream": lambda: cu.cuStreamSetAttribute(
        new_stream(), cu.CUstreamAttrID.CU_LAUNCH_ATTRIBUTE_COOPERATIVE, cu.CUstreamAttrValue()
    ),
    "querying a busy stream": lambda: while_held(cu.cuStreamQuery),
    "querying a pending event": lambda: while_held(lambda stream: cu.cuEventQuery(recorded(stream))),
    "timing pending events": lambda: while_held(lambda stream: cu.cuEventElapsedTime(*map(recorded, [stream] * 2))),
    "unknown flags of a write": lambda: cu.cuStreamWriteValue32(new_stream(), device(), 0, INVALID),
    "attributes from another context": lambda: cu.cuStreamCopyAttributes(new_stream(), foreign()),
    "unknown event flags": lambda: event(INVALID),
    "a timed interprocess event": lambda: event(cu.CU_EVENT_INTERPROCESS),
    "recording NULL": lambda: cu.cuEventRecord(0, 0),
    "destroying a NULL event": lambda: cu.cuEventDestroy(0),
    "recording another context's event": lambda: cu.cuEventRecord(foreign(event), 0),
    "recording a context in another's event": lambda: cu.cuCtxRecordEvent(cu.cuCtxGetCurrent(), foreign(event)),
    "an external record with no capture": lambda: cu.cuEventRecordWithFlags(event(), new_stream(), 1),
    "an external wait with no capture": lambda: cu.cuStreamWaitEvent(new_stream(), recorded(), 1),
    "unknown flags of a wait": lambda: cu.cuStreamWaitEvent(new_stream(), recorded(), INVALID),
    "timing an unrecorded event": lambda: elapsed(recorded(), event()),
    "timing an untimed event": lambda: elapsed(recorded(), recorded(flags=UNTIMED)),
    "timing across contexts": lambda: elapsed(foreign(lambda: after(cu.cuEventSynchronize, recorded())), recorded()),
    "flags of a callback": lambda: cu.cuStreamAddCallback(new_stream(), lambda *_: None, 0, 1),
    "writing a misaligned value": lambda: cu.cuStreamWriteValue32(new_stream(), device() + 1, 0, 0),
    "writing a value to pageable memory": lambda: cu.cuStreamWriteValue32(new_stream(), pageable(), 0, 0),
    "a batch of 256 writes": lambda: writes(256),
    "an unknown memory operation": lambda: writes(1, INVALID),
    "an unknown kind of semaphore": lambda: semaphore(INVALID, -1),
    "a semaphore from no file": lambda: semaphore(cu.CU_EXTERNAL_SEMAPHORE_HANDLE_TYPE_OPAQUE_FD, -1),
}) + statuses({
    "destroying the legacy stream": lambda: cu.cuStreamDestroy(cu.CU_STREAM_LEGACY),
    "a destroyed stream": lambda: cu.cuStreamQuery(after(cu.cuStreamDestroy, new_stream())),
    "a destroyed event": lambda: cu.cuEventQuery(after(cu.cuEventDestroy, event())),
}, alone=True)  # fmt: skip
