"""Memory and events that two processes share."""

import ctypes
import os
import subprocess

import numpy as np
import pytest

from support.device import (
    cu,
    download,
    environment,
    fails,
    held,
    kernel,
    launch,
    new_stream,
    on_device,
    python_command,
    require_attribute,
    start,
    struct,
    upload,
)


def to_bytes(handle):
    return ctypes.string_at(handle.getPtr(), 64)


def from_bytes(kind, data):
    handle = kind()
    ctypes.memmove(handle.getPtr(), data, 64)
    return handle


def add_after_the_event(memory_handle, event_handle):
    start()
    address = cu.cuIpcOpenMemHandle(from_bytes(cu.CUipcMemHandle, memory_handle), 1)
    event, add = cu.cuIpcOpenEventHandle(from_bytes(cu.CUipcEventHandle, event_handle)), kernel("add")
    cu.cuStreamWaitEvent(0, event, 0)
    launch(add, address, np.int32(2))
    with fails("NOT_READY"):
        cu.cuEventQuery(event)
    print("waiting", flush=True)
    assert download(address, 2) == [42, 9]
    cu.cuIpcCloseMemHandle(address)


def test_another_process_waits_for_our_event_and_writes_our_memory(context):
    require_attribute("IPC_EVENT_SUPPORTED")
    address, stream = upload([0, 9]), new_stream()
    event = cu.cuEventCreate(cu.CU_EVENT_INTERPROCESS | cu.CU_EVENT_DISABLE_TIMING)
    handles = to_bytes(cu.cuIpcGetMemHandle(address)), to_bytes(cu.cuIpcGetEventHandle(event))
    with held(stream):
        cu.cuMemsetD32Async(address, 40, 1, stream)
        cu.cuEventRecord(event, stream)
        child = subprocess.Popen(
            python_command(add_after_the_event, *handles), env=environment(), stdout=subprocess.PIPE
        )
        first_line = child.stdout.readline()
    child.communicate(timeout=60)
    assert (first_line, child.returncode) == (b"waiting\n", 0)
    assert download(address, 2) == [42, 9]


@pytest.mark.cuda_sim  # a GPU may put both streams in one queue, and then never get to the write
def test_memory_can_be_shared_while_a_stream_waits_for_it(context):
    word, waiter, writer = upload([0]), new_stream(), new_stream()
    cu.cuStreamWaitValue32(waiter, word, 1, cu.CU_STREAM_WAIT_VALUE_EQ)
    cu.cuIpcGetMemHandle(word)
    cu.cuStreamWriteValue32(writer, word, 1, 0)
    cu.cuCtxSynchronize()
    assert download(word) == [1]


def test_what_cannot_be_shared(context):
    with fails("INVALID_CONTEXT"):
        cu.cuIpcOpenMemHandle(cu.cuIpcGetMemHandle(upload([0])), 1)
    with fails("INVALID_VALUE"):
        cu.cuIpcGetMemHandle(cu.cuMemAllocManaged(4, 1))
    with fails("INVALID_VALUE"):
        cu.cuEventCreate(cu.CU_EVENT_INTERPROCESS)


def read_from_the_pool(file, pointer_data):
    start()
    pool = cu.cuMemPoolImportFromShareableHandle(file, cu.CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR, 0)
    address = cu.cuMemPoolImportPointer(pool, from_bytes(cu.CUmemPoolPtrExportData, pointer_data))
    assert download(address) == [31]
    cu.cuMemFree(address)


def test_a_pool_is_shared_through_a_file_descriptor(context):
    require_attribute("MEMPOOL_SUPPORTED_HANDLE_TYPES")
    kind, descriptor = cu.CU_MEM_ALLOCATION_TYPE_PINNED, cu.CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR
    pool = cu.cuMemPoolCreate(struct(cu.CUmemPoolProps, allocType=kind, handleTypes=descriptor, location=on_device()))
    file, address = cu.cuMemPoolExportToShareableHandle(pool, descriptor, 0), cu.cuMemAllocFromPoolAsync(4, pool, 0)
    cu.cuMemsetD32Async(address, 31, 1, 0)
    cu.cuCtxSynchronize()
    command = python_command(read_from_the_pool, file, to_bytes(cu.cuMemPoolExportPointer(address)))
    subprocess.run(command, env=environment(), pass_fds=[file], timeout=60, check=True)
    os.close(file)
    cu.cuMemFree(address)
    cu.cuMemPoolDestroy(pool)
