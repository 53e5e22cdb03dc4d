"""Misuse of copies and memsets."""

from probe import Question, statuses
from probe.objects import MIB, after, array, device, locked, pageable
from support.device import cu, new_stream, require_cuda, struct

ON_DEVICE = dict.fromkeys(("srcMemoryType", "dstMemoryType"), cu.CU_MEMORYTYPE_DEVICE)


def rows(**fields):
    usual = {"srcDevice": device(), "dstDevice": device(), "srcPitch": 16, "dstPitch": 16, "WidthInBytes": 16}
    return ON_DEVICE | usual | {"Height": 2} | fields


def copy_2d(**fields):
    cu.cuMemcpy2D(struct(cu.CUDA_MEMCPY2D, **rows(**fields)))


def copy_3d(**fields):
    cu.cuMemcpy3D(struct(cu.CUDA_MEMCPY3D, **rows(**{"Depth": 2, "srcHeight": 2, "dstHeight": 2} | fields)))


def batch(stream, count=1, order=cu.CU_MEMCPY_SRC_ACCESS_ORDER_STREAM, first=0):
    require_cuda(13000)
    to, from_ = ([cu.CUdeviceptr(device())] for _ in range(2))
    cu.cuMemcpyBatchAsync(
        to, from_, [4], count, [struct(cu.CUmemcpyAttributes, srcAccessOrder=order)], [first], 1, stream
    )


def captured(copy, *arguments):
    """Return the memory types and pitches that a graph records."""
    stream = new_stream()
    cu.cuStreamBeginCapture(stream, cu.CU_STREAM_CAPTURE_MODE_RELAXED)
    copy(*arguments, 16, stream)
    node = cu.cuGraphMemcpyNodeGetParams(cu.cuGraphGetNodes(cu.cuStreamEndCapture(stream), 1)[0][0])
    return [int(node.dstMemoryType), int(node.srcMemoryType), node.dstPitch, node.srcPitch]


QUESTIONS = [
    Question("a captured copy from pinned memory", lambda: captured(cu.cuMemcpyAsync, device(), locked())),
    Question("a captured copy from pageable memory", lambda: captured(cu.cuMemcpyAsync, device(), pageable())),
    Question("a captured upload", lambda: captured(cu.cuMemcpyHtoDAsync, device(), locked())),
    Question("captured pinned memory as a device's", lambda: captured(cu.cuMemcpyDtoDAsync, device(), locked())),
    Question("a captured upload to an array", lambda: captured(cu.cuMemcpyHtoAAsync, array(), 0, locked())),
]
QUESTIONS += statuses({
    "copying nothing between NULLs": lambda: cu.cuMemcpyHtoD(0, 0, 0),
    "uploading to NULL": lambda: cu.cuMemcpyHtoD(0, pageable(), 4),
    "uploading one byte too many": lambda: cu.cuMemcpyHtoD(device(100), pageable(), 101),
    "uploading far too much": lambda: cu.cuMemcpyHtoD(device(), pageable(8 * MIB), 8 * MIB),
    "uploading to freed memory": lambda: cu.cuMemcpyHtoD(after(cu.cuMemFree, device()), pageable(), 4),
    "uploading to pageable memory": lambda: cu.cuMemcpyHtoD(pageable(), pageable(), 4),
    "uploading past the end of pinned memory": lambda: cu.cuMemcpyHtoD(device(), locked(100), 101),
    "downloading from NULL": lambda: cu.cuMemcpyDtoH(pageable(), 0, 4),
    "downloading one byte too many": lambda: cu.cuMemcpyDtoH(pageable(), device(100), 101),
    "pinned memory as a device's": lambda: cu.cuMemcpyDtoD(device(), locked(), 4),
    "pageable memory as a device's": lambda: cu.cuMemcpyDtoD(device(), pageable(), 4),
    "no memory type": lambda: copy_2d(srcMemoryType=0),
    "a row wider than its pitch": lambda: copy_2d(dstPitch=8),
    "one row wider than its pitch": lambda: copy_2d(dstPitch=8, Height=1),
    "an odd pitch": lambda: copy_2d(srcPitch=17),
    "a pitch of 4 GiB": lambda: copy_2d(srcPitch=1 << 32),
    "rows past the end": lambda: copy_2d(Height=1 << 20),
    "no rows": lambda: copy_2d(Height=0),
    "a slice taller than its height": lambda: copy_3d(dstHeight=1),
    "a level of detail": lambda: copy_3d(srcLOD=1),
    "past the end of an array": lambda: cu.cuMemcpyHtoA(array(), 60, pageable(), 8),
    "rows outside an array": lambda: copy_2d(dstMemoryType=cu.CU_MEMORYTYPE_ARRAY, dstArray=array()),
    "rows that split an array's element": lambda: copy_2d(
        dstMemoryType=cu.CU_MEMORYTYPE_ARRAY, dstArray=array(Height=2), WidthInBytes=6
    ),
    "half an element of an array": lambda: cu.cuMemcpyHtoA(array(), 0, pageable(), 2),
    "from the middle of an array's element": lambda: cu.cuMemcpyAtoH(pageable(), array(), 2, 4),
    "a batch on the legacy stream": lambda: batch(0),
    "an empty batch": lambda: batch(new_stream(), count=0),
    "a batch with no order": lambda: batch(new_stream(), order=0),
    "a batch whose attributes start late": lambda: batch(new_stream(), first=1),
    "a batch of untyped boxes": lambda: (
        require_cuda(13000), cu.cuMemcpy3DBatchAsync(1, [cu.CUDA_MEMCPY3D_BATCH_OP()], 0, new_stream())
    ),
    "setting NULL": lambda: cu.cuMemsetD8(0, 0, 1),
    "setting one byte too many": lambda: cu.cuMemsetD8(device(100), 0, 101),
    "setting pageable memory": lambda: cu.cuMemsetD8(pageable(), 0, 1),
    "setting misaligned halves": lambda: cu.cuMemsetD16(device() + 1, 0, 1),
    "setting misaligned words": lambda: cu.cuMemsetD32(device() + 2, 0, 1),
    "setting rows wider than their pitch": lambda: cu.cuMemsetD2D8(device(), 4, 0, 8, 2),
    "setting rows of words with an odd pitch": lambda: cu.cuMemsetD2D32(device(), 17, 0, 2, 2),
}) + statuses({
    "uploading from NULL": lambda: cu.cuMemcpyHtoD(device(), 0, 4),
    "device memory as the host's": lambda: cu.cuMemcpyHtoD(device(), device(), 4),
}, alone=True)  # fmt: skip
