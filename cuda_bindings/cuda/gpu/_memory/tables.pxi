# Data that a launch makes for itself, such as the addresses in a list of arrays.

cdef Memory uploaded_table(bytes data, StreamState stream):
    """Return device memory that holds `data` for work on `stream`. The host does not wait for the stream."""
    cdef const char* source = data
    cdef size_t size = len(data)
    # A captured copy would read the host's memory at each launch, and cannot be part of a loop.
    cdef StreamState writer = stream if stream.capture() is None else housekeeping_state(stream.context)
    cdef Memory memory = allocate(size, DEVICE, True, writer)
    if size == 0:
        return memory
    memory.use(writer)
    cdef bint pushed = writer.begin_work()
    try:
        with nogil:
            status = cydriver.cuMemcpyHtoDAsync(memory.address, source, size, writer.handle)
    finally:
        leave(pushed)
    check(status, "cuMemcpyHtoDAsync")
    if writer is not stream:
        memory.ready_after(writer)
    return memory
