"""Misuse to which the runtime has answers of its own."""

from cuda.bindings.runtime import make_cudaExtent, make_cudaPitchedPtr
from probe import statuses
from probe.objects import INVALID, device, pageable
from support.device import rt, struct

WITHIN, UNSIGNED = rt.cudaMemcpyDeviceToDevice, rt.cudaChannelFormatKindUnsigned


def array(*bits):
    return rt.cudaMallocArray(rt.cudaCreateChannelDesc(*(*bits, 0, 0, 0)[:4], UNSIGNED), 4, 4, 0)


def texture(**sampling):
    resource = struct(rt.cudaResourceDesc, resType=rt.cudaResourceTypeArray, res__array__array=array(32))
    rt.cudaCreateTextureObject(resource, struct(rt.cudaTextureDesc, **sampling), None)


def pitched():
    return make_cudaPitchedPtr(device(), 16, 16, 2)


def copy_3d(**ends):
    rt.cudaMemcpy3D(struct(rt.cudaMemcpy3DParms, extent=make_cudaExtent(1, 1, 1), kind=WITHIN, **ends))


QUESTIONS = statuses({
    "no such device": lambda: rt.cudaSetDevice(99),
    "a device as its own peer": lambda: rt.cudaDeviceEnablePeerAccess(0, 0),
    "more valid devices than there are": lambda: rt.cudaSetValidDevices([0] * 99, 99),
    "allocating nothing": lambda: rt.cudaMalloc(0),
    "allocating no managed memory": lambda: rt.cudaMallocManaged(0, rt.cudaMemAttachGlobal),
    "freeing pageable memory": lambda: rt.cudaFree(pageable()),
    "an unknown direction": lambda: rt.cudaMemcpy(device(), device(), 4, INVALID),
    "the wrong direction": lambda: rt.cudaMemcpy(device(), pageable(), 4, rt.cudaMemcpyDeviceToHost),
    "downloading into an array": lambda: rt.cudaMemcpy2DToArray(
        array(8), 0, 0, device(), 4, 4, 1, rt.cudaMemcpyDeviceToHost
    ),
    "a row wider than its pitch": lambda: rt.cudaMemcpy2D(device(), 4, device(), 8, 8, 2, WITHIN),
    "a pitch of 4 GiB": lambda: rt.cudaMemcpy2D(device(), 1 << 32, device(), 8, 8, 2, WITHIN),
    "a copy with no source": lambda: copy_3d(dstPtr=pitched()),
    "a copy with two sources": lambda: copy_3d(srcPtr=pitched(), srcArray=array(8), dstPtr=pitched()),
    "arrays of different elements": lambda: copy_3d(srcArray=array(8), dstArray=array(16)),
    "a memset taller than a slice": lambda: rt.cudaMemset3D(pitched(), 0, make_cudaExtent(4, 3, 2)),
    "three channels": lambda: array(8, 8, 8),
    "unequal channels": lambda: array(8, 16),
    "normalising words": lambda: texture(readMode=rt.cudaReadModeNormalizedFloat),
    "filtering integers": lambda: texture(filterMode=rt.cudaFilterModeLinear),
}) + statuses({"the attributes of no kernel": lambda: rt.cudaFuncGetAttributes(pageable())}, alone=True)  # fmt: skip
