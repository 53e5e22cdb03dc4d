"""Misuse of devices and contexts."""

from cuda.bindings import driver
from probe import statuses
from probe.objects import INVALID, device, foreign, twice
from support.device import cu, host_function, new_stream, own_context

STACK, HEAP = cu.CU_LIMIT_STACK_SIZE, cu.CU_LIMIT_MALLOC_HEAP_SIZE


def destroyed_context():
    with own_context() as context:
        return context


def in_a_host_function(call, *arguments):
    raised = []

    def attempt(_):
        try:
            call(*arguments)
        except Exception as error:
            raised.append(error)

    cu.cuLaunchHostFunc(0, host_function(attempt), 0)
    cu.cuCtxSynchronize()
    if raised:
        raise raised[0]


def after_reset(call, *arguments):
    cu.cuDevicePrimaryCtxReset(0)
    call(*arguments)


QUESTIONS = [
    *statuses({
        "a device past the last": lambda: cu.cuDeviceGet(cu.cuDeviceGetCount()),
        "a negative device": lambda: cu.cuDeviceGet(-1),
        "an attribute of no device": lambda: cu.cuDeviceGetAttribute(cu.CU_DEVICE_ATTRIBUTE_WARP_SIZE, 99),
        "an unknown attribute": lambda: cu.cuDeviceGetAttribute(INVALID, 0),
        "a name of no length": lambda: cu.cuDeviceGetName(0, 0),
        "a bus id of no length": lambda: cu.cuDeviceGetPCIBusId(0, 0),
        "a malformed bus id": lambda: cu.cuDeviceGetByPCIBusId(b"nonsense"),
        "a bus id with no device": lambda: cu.cuDeviceGetByPCIBusId(b"fffe:fe:1e.0"),
        "an unknown execution affinity": lambda: cu.cuDeviceGetExecAffinitySupport(INVALID, 0),
        "a device's link to itself": lambda: cu.cuDeviceGetP2PAttribute(1, 0, 0),
        "the name of an unknown status": lambda: cu.cuGetErrorName(INVALID),
        "an entry point from the future": lambda: cu.cuGetProcAddress(b"cuInit", 99000, 0),
        "unknown flags of an entry point": lambda: cu.cuGetProcAddress(b"cuInit", 12000, INVALID),
        "a log buffer too small": lambda: (driver.cuDeviceGet(-1), cu.cuLogsDumpToMemory(None, bytearray(2), 2, 0)),
        "a log in no folder": lambda: cu.cuLogsDumpToFile(None, b"/absent/log", 0),
        "two ways of scheduling": lambda: cu.cuDevicePrimaryCtxSetFlags(0, 3),
        "destroying NULL": lambda: cu.cuCtxDestroy(0),
        "pushing NULL": lambda: cu.cuCtxPushCurrent(0),
        "an unknown limit": lambda: cu.cuCtxGetLimit(INVALID),
        "a stack of 1 MiB": lambda: cu.cuCtxSetLimit(STACK, 1 << 20),
        "a heap of 1 PiB": lambda: cu.cuCtxSetLimit(HEAP, 1 << 50),
        "a synchronisation depth": lambda: cu.cuCtxSetLimit(cu.CU_LIMIT_DEV_RUNTIME_SYNC_DEPTH, 4),
        "a fetch granularity of 256": lambda: cu.cuCtxSetLimit(cu.CU_LIMIT_MAX_L2_FETCH_GRANULARITY, 256),
        "an unknown cache configuration": lambda: cu.cuCtxSetCacheConfig(INVALID),
        "an unknown bank size": lambda: cu.cuCtxSetSharedMemConfig(INVALID),
        "a context as its own peer": lambda: cu.cuCtxEnablePeerAccess(cu.cuCtxGetCurrent(), 0),
        "a peer on the same device": lambda: cu.cuCtxEnablePeerAccess(foreign(cu.cuCtxGetCurrent), 0),
        "disabling what was not enabled": lambda: cu.cuCtxDisablePeerAccess(foreign(cu.cuCtxGetCurrent)),
    }),
    *statuses({
        "destroying the primary context": lambda: cu.cuCtxDestroy(cu.cuCtxGetCurrent()),
        "releasing too often": lambda: twice(cu.cuDevicePrimaryCtxRelease, 0),
        "removing a log callback twice": lambda: twice(cu.cuLogsUnregisterCallback, cu.cuLogsRegisterCallback(max, 0)),
        "popping too often": lambda: twice(cu.cuCtxPopCurrent),
        "a destroyed context's id": lambda: cu.cuCtxGetId(destroyed_context()),
        "allocating after a reset": lambda: after_reset(device),
        "freeing after a reset": lambda: after_reset(cu.cuMemFree, device()),
        "allocating in a host function": lambda: in_a_host_function(device),
        "waiting in a host function": lambda: in_a_host_function(cu.cuStreamSynchronize, new_stream()),
    }, alone=True),
    *statuses({
        "counting devices before cuInit": cu.cuDeviceGetCount,
        "allocating before cuInit": device,
        "flags of cuInit": lambda: cu.cuInit(1),
        "allocating with no context": lambda: (cu.cuInit(0), device()),
    }, cold=True),
]  # fmt: skip
