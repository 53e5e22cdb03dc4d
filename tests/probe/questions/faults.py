"""The status of each kind of fault in a kernel, and what works afterwards."""

from functools import partial

import numpy as np

from probe import Question, status_of
from probe.objects import MIB, after, device, event, foreign
from support.device import cu, kernel, launch, new_stream, own_context, start

BODIES = {
    "a null pointer": "*(volatile int *)zero = 1;",
    "a misaligned store": "*(volatile int *)((char *)data + 1 + zero) = 1;",
    "one word past an allocation": "data[25] = 1;",
    "1 TiB past an allocation": "data[1ull << 38] = 1;",
    "1 MiB past shared memory": "__shared__ volatile int cells[4]; cells[zero + (1 << 18)] = 1;",
    "a trap": "__trap();",
    "a failed assertion": "assert(zero);",
    "a call through a null pointer": "((void (*)())zero)();",
}


def fault(body, data=None):
    function = kernel("faulty", f'extern "C" __global__ void faulty(int *data, size_t zero) {{ {body} }}')
    launch(function, data() if data else device(100), 0)
    return status_of(cu.cuCtxSynchronize)


def works():
    launch(kernel("fill"), device(), np.int32(1))
    cu.cuCtxSynchronize()


def calls_after_a_fault():
    stream, marker, address = new_stream(), event(), device()
    fault(BODIES["a null pointer"])
    calls = {
        "cuCtxGetDevice": cu.cuCtxGetDevice,
        "cuCtxGetId": lambda: cu.cuCtxGetId(cu.cuCtxGetCurrent()),
        "cuDeviceGetAttribute": lambda: cu.cuDeviceGetAttribute(cu.CU_DEVICE_ATTRIBUTE_WARP_SIZE, 0),
        "cuEventQuery": lambda: cu.cuEventQuery(marker),
        "cuMemAlloc": device,
        "cuMemFree": lambda: cu.cuMemFree(address),
        "cuMemGetInfo": cu.cuMemGetInfo,
        "cuStreamDestroy": lambda: cu.cuStreamDestroy(stream),
    }
    return {name: status_of(call) for name, call in calls.items()}


def recovery_by_reset():
    fault(BODIES["a null pointer"])
    return [status_of(step) for step in (partial(cu.cuDevicePrimaryCtxReset, 0), start, works)]


def recovery_in_a_new_context():
    with own_context():
        fault(BODIES["a null pointer"])
    with own_context():
        return status_of(works)


def another_context():
    foreign(partial(fault, BODIES["a null pointer"]))
    return status_of(works)


ASKED = {
    **{name: partial(fault, body) for name, body in BODIES.items()},
    "freed memory": partial(fault, "*data = 1;", lambda: after(cu.cuMemFree, device(64 * MIB))),
    "calls afterwards": calls_after_a_fault,
    "recovery by a reset": recovery_by_reset,
    "recovery in a new context": recovery_in_a_new_context,
    "recovery of another context": another_context,
}
QUESTIONS = [Question(name, ask, alone=True) for name, ask in ASKED.items()]
