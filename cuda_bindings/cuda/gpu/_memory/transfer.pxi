# Copies and fills, between any layouts and any two places.

cdef str PINNED_ADVICE = 'A graph can copy to and from an array made with memory="pinned".'


cdef int require_alike(tuple target_shape, target_dtype, tuple source_shape, source_dtype) except -1:
    cdef Py_ssize_t axis
    cdef bint is_same = len(target_shape) == len(source_shape)
    for axis in range(len(target_shape) if is_same else 0):
        is_same = is_same and (target_shape[axis] is source_shape[axis] or target_shape[axis] == source_shape[axis])
    if not is_same:
        raise ValueError(f"cannot copy an array of shape {source_shape} into one of shape {target_shape}")
    if target_dtype is not source_dtype and native(target_dtype) != native(source_dtype):
        raise TypeError(
            f"cannot copy {source_dtype} elements into {target_dtype}. Convert them on the host, or use view()."
        )
    return 0


cdef object native(dtype):
    return dtype if dtype.isnative else dtype.newbyteorder("=")


cdef Array scratch_for(Layout layout, StreamState stream):
    if layout.is_dense:
        return new_array(described(0, layout.shape, layout.strides, layout.dtype), DEVICE, True, stream)
    return new_array(packed(layout.shape, layout.dtype, "C"), DEVICE, True, stream)


cdef inline int follow(StreamState follower, StreamState stream) except -1:
    """Finish what `Resource.use` began."""
    return 0 if follower is None else follower.wait_for(stream)


cdef StreamState detour(StreamState stream, Memory memory):
    """Return a stream for a step in the context of `memory`. It has waited for `stream`, which must wait in turn."""
    stream.refuse_capture_with("use another device's memory", "Call enable_peer_access() first.")
    cdef StreamState far_stream = default_state(memory.context)
    far_stream.wait_for(stream)
    return far_stream


cdef int copy(Array target, Array source, StreamState stream) except -1:
    """Queue a copy between arrays of one shape and dtype."""
    cdef Memory to = target.open_memory(), origin = source.open_memory()
    require_alike(target.layout.shape, target.layout.dtype, source.layout.shape, source.layout.dtype)
    if target.layout.size == 0:
        return 0
    if target.layout.overlaps(source.layout):
        scratch = scratch_for(source.layout, stream)
        copy(scratch, source, stream)
        return copy(target, scratch, stream)
    if target.layout.matches(source.layout.strides):
        return copy_bytes(to, target.layout, origin, source.layout, stream)
    if not origin.is_reachable_from(stream.context):
        if not source.layout.is_dense:
            far_stream = detour(stream, origin)
            far_scratch = scratch_for(source.layout, far_stream)
            copy(far_scratch, source, far_stream)
            stream.wait_for(far_stream)
            source = far_scratch
        scratch = scratch_for(source.layout, stream)
        copy(scratch, source, stream)
        return copy(target, scratch, stream)
    if not to.is_reachable_from(stream.context):
        far_stream = detour(stream, to)
        copy(target, source, far_stream)
        return stream.wait_for(far_stream)
    first, second = to.use(stream), origin.use(stream)
    copy_strided(target.layout, source.layout, stream)
    follow(first, stream)
    return follow(second, stream)


cdef int copy_bytes(Memory to, Layout target, Memory origin, Layout source, StreamState stream) except -1:
    # Only the peer copy works on pool memory that the stream's device cannot address, and it cannot be captured.
    cdef bint is_peer_copy = (
        to.context.memory_id != origin.context.memory_id
        and to.kind == DEVICE and origin.kind == DEVICE and stream.capture() is None
    )
    if not is_peer_copy and not (to.is_reachable_from(stream.context) and origin.is_reachable_from(stream.context)):
        far_stream = detour(stream, origin if to.is_reachable_from(stream.context) else to)
        copy_bytes(to, target, origin, source, far_stream)
        return stream.wait_for(far_stream)
    if is_peer_copy:
        # Their handles are passed, so both must still exist.
        leave(to.context.enter())
        leave(origin.context.enter())
    first, second = to.use(stream), origin.use(stream)
    cdef bint pushed = stream.begin_work()
    try:
        with nogil:
            if is_peer_copy:
                status = cydriver.cuMemcpyPeerAsync(
                    target.address, to.context.handle, source.address, origin.context.handle, source.nbytes,
                    stream.handle,
                )
            else:
                status = cydriver.cuMemcpyAsync(target.address, source.address, source.nbytes, stream.handle)
    finally:
        leave(pushed)
    check(status, "cuMemcpyPeerAsync" if is_peer_copy else "cuMemcpyAsync")
    follow(first, stream)
    return follow(second, stream)


cdef object host_array_like(Layout layout):
    return ndarray(layout.shape, layout.dtype, np.empty(layout.nbytes, np.uint8), strides=layout.strides)


cdef inline bint is_direct(Layout layout, Memory memory, StreamState stream) except -1:
    return layout.is_dense and memory.is_reachable_from(stream.context)


cdef bint lies_alike(Layout layout, const Py_buffer* view) except -1:
    cdef int axis
    if view.ndim != len(layout.shape):
        return False
    for axis in range(view.ndim):
        if view.shape[axis] != <Py_ssize_t>layout.shape[axis]:
            return False
        if view.shape[axis] != 1 and view.strides[axis] != <Py_ssize_t>layout.strides[axis]:
            return False
    return True


cdef bint copy_directly(Array array, host, bint to_host, StreamState stream) except -1:
    """Copy to or from a NumPy array and wait, or return False if one plain copy of bytes would not do."""
    cdef Py_buffer view
    cdef Memory memory = array.open_memory()
    cdef Layout layout = array.layout
    cdef CUresult waited = cydriver.CUDA_SUCCESS
    cdef bint pushed = False
    dtype = host.dtype
    if not (layout.size and is_direct(layout, memory, stream) and (dtype is layout.dtype or dtype == layout.dtype)):
        return False
    PyObject_GetBuffer(host, &view, PyBUF_STRIDES)
    try:
        if (to_host and view.readonly) or not lies_alike(layout, &view):
            return False
        follower = memory.use(stream)
        # Since the stream is waited for, its milestone needs no event.
        milestone = stream.end_milestone()
        pushed = stream.begin_work()
        with nogil:
            if to_host:
                status = cydriver.cuMemcpyAsync(<uintptr_t>view.buf, layout.address, layout.nbytes, stream.handle)
            else:
                status = cydriver.cuMemcpyAsync(layout.address, <uintptr_t>view.buf, layout.nbytes, stream.handle)
            # The driver may read or write the NumPy array after that call returns, when its owner is free to change it.
            if status == 0:
                waited = cydriver.cuStreamSynchronize(stream.handle)
    finally:
        PyBuffer_Release(&view)
        leave(pushed)
    check(status, "cuMemcpyAsync")
    check(waited, "cuStreamSynchronize")
    if milestone is not None:
        milestone.is_passed = True
    follow(follower, stream)
    return True


cdef int upload(Array target, source, StreamState stream) except -1:
    """Copy a NumPy array. On return the copy is complete."""
    stream.refuse_capture_with("copy a NumPy array", PINNED_ADVICE)
    if copy_directly(target, source, False, stream):
        return 0
    require_alike(target.layout.shape, target.layout.dtype, source.shape, source.dtype)
    if target.layout.size == 0:
        return 0
    if is_direct(target.layout, target.open_memory(), stream):
        staged = host_array_like(target.layout)
        staged[...] = source
        return upload(target, staged, stream)
    scratch = scratch_for(target.layout, stream)
    upload(scratch, source, stream)
    copy(target, scratch, stream)
    return stream.synchronize()


cdef int download(target, Array source, StreamState stream) except -1:
    """Copy into a NumPy array, after all the work that we have queued on the source."""
    cdef Memory memory = source.open_memory()
    stream.refuse_capture_with("copy to a NumPy array", PINNED_ADVICE)
    memory.gather_on(stream)
    if copy_directly(source, target, True, stream):
        return 0
    if not target.flags.writeable:
        raise ValueError("cannot copy into a read-only NumPy array")
    require_alike(target.shape, target.dtype, source.layout.shape, source.layout.dtype)
    if source.layout.size == 0:
        return 0
    if is_direct(source.layout, memory, stream):
        staged = host_array_like(source.layout)
        download(staged, source, stream)
        target[...] = staged
        return 0
    scratch = scratch_for(source.layout, stream)
    copy(scratch, source, stream)
    return download(target, scratch, stream)


cdef int set_words(CUdeviceptr address, const char* word, size_t width, size_t count, StreamState stream) except -1:
    cdef uint32_t value = 0
    memcpy(&value, word, width)
    cdef bint pushed = stream.begin_work()
    try:
        with nogil:
            if width == 1:
                status = cydriver.cuMemsetD8Async(address, <uint8_t>value, count, stream.handle)
            elif width == 2:
                status = cydriver.cuMemsetD16Async(address, <uint16_t>value, count, stream.handle)
            else:
                status = cydriver.cuMemsetD32Async(address, value, count, stream.handle)
    finally:
        leave(pushed)
    return check(status, "cuMemsetD8Async" if width == 1 else "cuMemsetD16Async" if width == 2 else "cuMemsetD32Async")


cdef size_t memset_width(Layout layout, const char* element) noexcept:
    """Return the width of the word that a memset could repeat, or 0."""
    cdef size_t width, size = layout.itemsize
    for width in (1, 2, 4):
        if (size | layout.address) & (width - 1) == 0 and memcmp(element, element + width, size - width) == 0:
            return width
    return 0


cdef int fill_with(Array target, bytes element, StreamState stream) except -1:
    """Queue work that sets every element. It reads no host memory, so it can be captured."""
    cdef Memory memory = target.open_memory()
    cdef Layout layout = target.layout
    cdef size_t width = 0
    if layout.size == 0:
        return 0
    if not memory.is_reachable_from(stream.context):
        far_stream = detour(stream, memory)
        fill_with(target, element, far_stream)
        return stream.wait_for(far_stream)
    # A memset of host memory would make the host wait.
    if layout.is_dense and (memory.kind == DEVICE or memory.kind == MANAGED):
        width = memset_width(layout, element)
    if width == 0 and layout.itemsize > PATTERN_BYTES:
        return copy(target, repeated(element, layout, stream), stream)
    follower = memory.use(stream)
    if width:
        set_words(layout.address, element, width, <size_t>layout.nbytes // width, stream)
    else:
        fill_strided(layout, element, stream)
    return follow(follower, stream)


cdef Array repeated(bytes element, Layout like, StreamState stream):
    """Return an array of the shape of `like`, all of whose elements are one copy of `element` on the device."""
    cdef Py_ssize_t offset
    cdef bytes padded = element + bytes(-len(element) % 4)
    cdef Memory memory = allocate(len(padded), DEVICE, True, stream)
    memory.use(stream)
    for offset in range(0, len(padded), 4):
        set_words(memory.address + offset, <const char*>padded + offset, 4, 1, stream)
    return array_of(memory, described(memory.address, like.shape, (0,) * len(like.shape), like.dtype), False)


cdef bytes element_bytes(value, Layout layout):
    """Return one element. Python's own numbers are converted here when they fit a built-in type."""
    cdef int overflow = 0
    cdef int64_t whole = 0
    cdef double real
    cdef float narrow
    cdef Py_ssize_t size = layout.itemsize
    cdef Py_UCS4 code
    if type(value) is int:
        whole = PyLong_AsLongLongAndOverflow(value, &overflow)
    if not overflow and (type(value) is int or type(value) is float):
        code = (<str>layout.dtype.kind)[0]
        real = <double>whole if type(value) is int else <double>value
        if code == "f" and size == 8:
            return PyBytes_FromStringAndSize(<char*>&real, size)
        if code == "f" and size == 4 and fabs(real) <= FLT_MAX:
            narrow = <float>real
            return PyBytes_FromStringAndSize(<char*>&narrow, size)
        # Every CUDA host is little-endian, so a narrower type reads the right bytes.
        if code in "iu" and type(value) is int and size <= 8:
            if whole >> (8 * size - 1) == 0 or (code == "i" and whole >> (8 * size - 1) == -1):
                return PyBytes_FromStringAndSize(<char*>&whole, size)
    return elements.to_bytes(value, layout.dtype)
