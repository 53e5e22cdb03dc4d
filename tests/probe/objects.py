"""What questions are asked about. Nothing is freed: the process is short-lived."""

import functools

import numpy as np

from support.device import cu, kernel, new_stream, on_device, own_context, require_attribute, struct

MIB = 1 << 20
INVALID = 9999  # a value of no enum, and flags that do not exist
FILE_DESCRIPTOR = cu.CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR
PINNED = cu.CU_MEM_ALLOCATION_TYPE_PINNED
ONE_THREAD = {f"{part}Dim{axis}": 1 for part in ("grid", "block") for axis in "XYZ"}

# Loading waits for the device on some drivers, and is no part of most questions.
loaded = functools.cache(kernel)
_kept = []


def device(size=1024):
    return int(cu.cuMemAlloc(size))


def locked(size=1024):
    return int(cu.cuMemAllocHost(size))


def managed(size=1024):
    return int(cu.cuMemAllocManaged(size, cu.CU_MEM_ATTACH_GLOBAL))


def pageable(size=1024):
    """Return the address of whole pages, so that registering them touches nothing else."""
    _kept.append(np.zeros(size + (2 << 16), "u1"))
    return _kept[-1].ctypes.data + 0xFFFF & ~0xFFFF


def registered():
    address = pageable()
    cu.cuMemHostRegister(address, 1024, 0)
    return address


def event(flags=0):
    return cu.cuEventCreate(flags)


def recorded(stream=0, flags=0):
    made = event(flags)
    cu.cuEventRecord(made, stream)
    return made


def pool(**properties):
    require_attribute("MEMORY_POOLS_SUPPORTED")
    return cu.cuMemPoolCreate(struct(cu.CUmemPoolProps, **{"allocType": PINNED, "location": on_device()} | properties))


def array(**fields):
    usual = {"Width": 16, "Format": cu.CU_AD_FORMAT_SIGNED_INT32, "NumChannels": 1}
    return cu.cuArray3DCreate(struct(cu.CUDA_ARRAY3D_DESCRIPTOR, **usual | fields))


def after(release, handle):
    """Return a handle that `release` has been called with."""
    release(handle)
    return handle


def twice(function, *arguments):
    function(*arguments)
    function(*arguments)


def foreign(make=new_stream):
    """Return something that was made in another context, which lives on."""
    _kept.append(own_context())
    _kept[-1].__enter__()
    made = make()
    cu.cuCtxPopCurrent()
    return made
