# Lend memory to other libraries: by the CUDA Array Interface, by DLPack, and as NumPy views of host-visible memory.

cdef enum:
    NO_ORDERING = -1  # as a DLPack stream


@cython.final
cdef class HostViews(ContextPart):
    cdef Py_ssize_t count

    cdef void add(self, int change) noexcept:
        with cython.critical_section(self):
            self.count += change

    cdef int refuse_close(self, Context context) except -1:
        if self.count:
            raise BufferError(
                f"cannot close or reset {context!r}: NumPy arrays still view its pinned or managed memory. Delete them."
            )
        return 0


@cython.final
@cython.no_gc_clear
cdef class HostView:
    """The base of an array that the host can read. Its context cannot be reset while it lives."""

    cdef Memory memory
    cdef Layout layout
    cdef HostViews views

    def __cinit__(self, Memory memory not None, Layout layout not None):
        self.memory, self.layout, self.views = memory, layout, <HostViews>memory.context.part(HostViews)
        self.views.add(1)

    @property
    def __array_interface__(self):
        cdef Layout layout = self.layout
        cdef uint64_t start = layout.address + self.memory.host_offset + layout.low
        return {"version": 3, "typestr": "|u1", "shape": (layout.high - layout.low,), "data": (start, False)}

    def __dealloc__(self):
        if self.views is not None:
            self.views.add(-1)


cdef object host_view(Array array):
    """Wait for the work queued on host-visible memory, and return a NumPy view of it."""
    cdef Memory memory = array.open_memory()
    cdef Layout layout = array.layout
    refuse_current_capture("wait for an array")
    memory.synchronize()
    if layout.size == 0:
        return np.empty(layout.shape, layout.dtype)
    buffer = np.asarray(HostView(memory, layout))
    if array.is_readonly:
        buffer.flags.writeable = False
    return ndarray(layout.shape, layout.dtype, buffer, -layout.low, layout.strides)


cdef int hand_over(Memory memory, StreamState stream) except -1:
    memory.gather_on(stream)
    producer = memory.producer()
    return 0 if producer is None else stream.wait_for(producer)


cdef dict export_interface(Array array):
    """Return version 3 of the CUDA Array Interface."""
    cdef Memory memory = array.open_memory()
    cdef Layout layout = array.layout
    refuse_current_capture("hand an array to another library")
    memory.is_exposed = True
    # The consumer keeps only the Array alive, and must survive its close().
    with cython.critical_section(array):
        array.exported = memory
    # The consumer may use the stream for as long as the array lives, which only the default stream is sure to do.
    hand_over(memory, default_state(memory.context))
    # One of ml_dtypes' 8-bit floats calls itself "<f1", which NumPy cannot read back.
    dtype = np.dtype("V1") if layout.dtype.str == "<f1" else layout.dtype
    return {
        "version": 3,
        "shape": layout.shape,
        "strides": None if layout.is_c_contiguous else layout.strides,
        "typestr": dtype.str,
        "descr": dtype.descr,
        "data": (layout.address if layout.size else 0, array.is_readonly),
        "stream": <int>LEGACY_STREAM,
    }


cdef tuple dlpack_device(Memory memory):
    if memory.kind == DEVICE:
        return <int>DLPACK_CUDA, memory.context.ordinal
    return <int>(DLPACK_MANAGED if memory.kind == MANAGED else DLPACK_PINNED), 0


cdef object export_dlpack(Array array, stream, bint versioned, dl_device, copy):
    """Return a DLPack capsule whose contents are ready for work on the consumer's `stream`."""
    cdef Memory memory = array.open_memory()
    cdef tuple device = dlpack_device(memory)
    refuse_current_capture("hand an array to another library")
    if stream is not None and PyNumber_Index(stream) < NO_ORDERING:
        raise ValueError(f"{stream} is not a DLPack stream")
    if dl_device is not None and tuple(dl_device) != device:
        if dl_device[0] != DLPACK_CPU or (copy is False and memory.kind == DEVICE):
            raise BufferError(f"the array is on DLPack device {device}, not {dl_device}")
        device = (<int>DLPACK_CPU, 0)
        if copy or memory.kind == DEVICE:
            host = np.empty(array.layout.shape, array.layout.dtype)
            array.copy_to(host)
            return new_capsule(host, packed(host.shape, host.dtype, "C"), host.ctypes.data, device, versioned, IS_COPY)
    if copy:
        memory.gather_on(choose_stream(None, None, memory.context).state)
        array = array.copy()
        memory = array.open_memory()
    if array.is_readonly and not versioned:
        raise BufferError("a read-only array needs a consumer that supports DLPack 1.0")

    cdef Layout layout = array.layout
    cdef uint64_t flags = (READ_ONLY if array.is_readonly else 0) | (IS_COPY if copy else 0)
    owner = memory if memory.kind == DEVICE else HostView(memory, layout)
    capsule = new_capsule(owner, layout, layout.address + memory.host_offset, device, versioned, flags)
    memory.is_exposed = True
    if stream == NO_ORDERING:
        return capsule
    if memory.kind == DEVICE:
        hand_over(memory, borrowed_stream(memory.context, <CUstream><uintptr_t>(stream or 0)))
    else:
        # The consumer may read it from the host.
        memory.synchronize()
    return capsule
