# Borrow other libraries' memory: by the CUDA Array Interface, by DLPack, or by its address.

cdef extern from *:
    """
    #if PY_VERSION_HEX < 0x030D0000
    #define PyObject_GetOptionalAttr _PyObject_LookupAttr
    #endif
    """
    int PyObject_GetOptionalAttr(object source, object name, PyObject** result) except -1

cdef tuple DLPACK_VERSION = (1, 1)


cdef object optional_attribute(source, str name):
    """Like ``getattr(source, name, None)``, without the cost of making an AttributeError."""
    cdef PyObject* found = NULL
    PyObject_GetOptionalAttr(source, name, &found)
    value = None if found == NULL else <object>found
    Py_XDECREF(found)
    return value


cdef dict interface_of(exporter):
    interface = optional_attribute(exporter, "__cuda_array_interface__")
    return interface if interface is None or type(interface) is dict else dict(interface)


@cython.final
cdef class ProducedMemory(Memory):
    """Memory whose owner names its stream, in version 3 of the interface."""

    cdef object exporter
    # Set while the memory serves the one operation that imported it. Later the stream may have been destroyed, as
    # CuPy's are, so the exporter is asked which one it uses by then.
    cdef StreamState stream

    def __cinit__(self):
        self.prepares_each_use = True

    cdef StreamState producer(self):
        if self.stream is not None:
            return self.stream
        return named_stream(self.exporter, interface_of(self.exporter), self.context)


cdef StreamState named_stream(exporter, dict interface, ContextState context):
    stream = interface.get("stream")
    if stream is None:
        return None
    if stream == 0:
        raise bad_interface(exporter, "has stream 0, which the interface forbids as ambiguous")
    return borrowed_stream(context, <CUstream><uintptr_t>PyNumber_Index(stream))


cdef object bad_interface(exporter, str problem):
    return ValueError(f"{type(exporter).__name__}.__cuda_array_interface__ {problem}")


cdef Array borrow(Memory memory, Layout layout, owner, ContextState context, bint is_readonly):
    """Return an array that keeps `owner` alive while work needs it. It gets `memory` and `layout`, both new."""
    cdef cydriver.CUpointer_attribute[6] attributes = [
        cydriver.CU_POINTER_ATTRIBUTE_MEMORY_TYPE, cydriver.CU_POINTER_ATTRIBUTE_IS_MANAGED,
        cydriver.CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, cydriver.CU_POINTER_ATTRIBUTE_CONTEXT,
        cydriver.CU_POINTER_ATTRIBUTE_DEVICE_POINTER, cydriver.CU_POINTER_ATTRIBUTE_HOST_POINTER,
    ]
    cdef unsigned int memory_type = cydriver.CU_MEMORYTYPE_DEVICE, is_managed = 0
    cdef int ordinal = context.ordinal
    cdef cydriver.CUcontext home = NULL
    cdef uint64_t address = layout.address, on_device = 0, on_host = 0
    cdef void* answers[6]
    answers[:] = [&memory_type, &is_managed, &ordinal, &home, &on_device, &on_host]
    cdef bint pushed
    if layout.size:
        if address == 0:
            raise ValueError(f"{type(owner).__name__} has a null pointer for {layout.size} elements")
        pushed = context.enter()
        try:
            with nogil:
                status = cydriver.cuPointerGetAttributes(6, attributes, answers, address)
        finally:
            leave(pushed)
        check(status, "cuPointerGetAttributes")
    if memory_type == 0:
        raise ValueError(f"{address:#x} is not CUDA memory: it was freed, or is ordinary host memory")
    if is_managed:
        place(memory, context, MANAGED)
    elif memory_type == cydriver.CU_MEMORYTYPE_HOST:
        # Registered and write-combined memory may have one address for the host and another for devices.
        place(memory, context, MAPPED if on_device else PINNED)
        layout.address = on_device or address
        memory.host_offset = (on_host or address) - layout.address
    elif home != NULL and home != context.handle:
        place(memory, state_from_handle(home), DEVICE)
    else:
        # Pool memory belongs to a device, and to no context.
        place(memory, context if ordinal == context.ordinal else primary_state(ordinal), DEVICE)
    memory.owner = owner
    return array_of(memory, layout, is_readonly)


cdef Array cuda_array(value, StreamState stream):
    """Return `value` as an Array if it is a CUDA array of any library, else None.

    A foreign array is fit for one operation on `stream`, or for keeping if that is None.
    """
    if isinstance(value, Array):
        return <Array>value
    if is_ndarray(value):
        return None
    cdef dict interface
    try:
        interface = interface_of(value)
    except (KeyError, TypeError):
        # Raised by some libraries for element types that only DLPack can describe.
        if dlpack_device_of(value) is None:
            raise
        interface = None
    # Version 3 of the interface names the producer's stream. Earlier ones say nothing of ordering, but DLPack does.
    cdef bint is_ordered = interface is not None and interface.get("version", 0) >= 3
    dtype = interface_dtype(value, interface) if is_ordered else None
    device = None if dtype is not None else dlpack_device_of(value)
    if device is None and interface is None:
        return None

    cdef ContextState context = current_state() if stream is None else stream.context
    cdef bint names_stream = interface is not None and interface.get("stream") is not None
    cdef Memory memory = ProducedMemory.__new__(ProducedMemory) if names_stream else Memory.__new__(Memory)
    cdef Array array = None
    if device is not None:
        try:
            array = import_dlpack(memory, value, device, context, stream)
        except (BufferError, TypeError):
            # The bytes may really have no type.
            if not is_ordered or memory.context is not None:
                raise
    if array is None:
        if not is_ordered:
            dtype = interface_dtype(value, interface)
        if dtype is None:
            dtype = checked_dtype(f"V{interface['typestr'].lstrip('<>|=Vf')}")
        array = borrow(memory, interface_layout(value, interface, dtype), value, context, False)
    # Even beside DLPack, since an unversioned capsule, such as JAX's, has no such flag.
    if interface is not None and interface.get("data", (0, False))[1]:
        array.is_readonly = True
    if names_stream:
        follow_producer(<ProducedMemory>memory, value, interface, stream)
    return array


cdef int follow_producer(ProducedMemory memory, exporter, dict interface, StreamState used_on) except -1:
    cdef uintptr_t own = 0 if used_on is None else <uintptr_t>used_on.handle
    cdef bint is_own = own > PER_THREAD_STREAM and interface["stream"] == own
    cdef StreamState producer = used_on if is_own else named_stream(exporter, interface, memory.context)
    memory.exporter = exporter
    if used_on is not None:
        memory.stream = producer
    elif memory.ready is None and producer.capture() is None:
        # The exporter may name another stream by the first use, which must still come after this one's work.
        memory.ready, memory.ready_on = Milestone.__new__(Milestone), producer
        memory.ready.marker = producer.mark()
    return 0


cdef object interface_dtype(exporter, dict interface):
    """Return the type of the elements, or None for one that NumPy's notation cannot name, such as bfloat16."""
    if "shape" not in interface or "typestr" not in interface or "data" not in interface:
        missing = [key for key in ("shape", "typestr", "data") if key not in interface]
        raise bad_interface(exporter, f"lacks {', '.join(missing)}")
    if interface.get("mask") is not None:
        raise bad_interface(exporter, "has a mask, which an Array cannot hold. Pass the data and the mask separately.")
    typestr = interface["typestr"]
    if not isinstance(typestr, str) or "V" not in <str>typestr:
        return None if typestr == "<f1" else checked_dtype(typestr)
    for field in interface.get("descr") or ():
        if field[0]:
            return checked_dtype(np.lib.format.descr_to_dtype(interface["descr"]))
    return None


cdef Layout interface_layout(exporter, dict interface, dtype):
    cdef Layout layout = packed(checked_shape(interface["shape"]), dtype, "C", int(interface["data"][0] or 0))
    strides = interface.get("strides")
    if strides is None:
        return layout
    if len(strides) != len(layout.shape):
        raise bad_interface(exporter, f"has strides {strides} for shape {layout.shape}")
    return described(layout.address, layout.shape, tuple([PyNumber_Index(step) for step in strides]), dtype)


cdef object dlpack_device_of(value):
    """Return the DLPack device of an array in CUDA memory, else None."""
    ask = optional_attribute(value, "__dlpack_device__")
    device = None if ask is None else ask()
    return device if device is not None and <int>device[0] in (DLPACK_CUDA, DLPACK_PINNED, DLPACK_MANAGED) else None


cdef Array import_dlpack(Memory memory, foreign, device, ContextState context, StreamState used_on):
    cdef StreamState stream = used_on
    cdef ConsumedCapsule consumed = ConsumedCapsule.__new__(ConsumedCapsule)
    cdef int device_type = device[0]
    if device_type == DLPACK_CUDA and <int>device[1] != context.ordinal:
        context, stream = primary_state(device[1]), None
    if stream is None:
        stream = choose_stream(None, None, context).state
    # A capturing stream cannot wait for a producer outside the capture, so a new stream waits in its place.
    cdef StreamState consumer = stream
    cdef StreamHolder stand_in = None
    if stream.capture() is not None:
        stand_in = private_stream(context)
        stream = stand_in.state
    handle = None if device_type == DLPACK_PINNED else <uintptr_t>stream.handle
    # The producer reads the handle in the current context, and PyTorch exports only from the current device.
    cdef bint pushed = context.enter()
    try:
        try:
            capsule = foreign.__dlpack__(stream=handle, max_version=DLPACK_VERSION)
        except TypeError:
            capsule = foreign.__dlpack__(stream=handle)
    finally:
        leave(pushed)
    consumed.consume(capsule)
    if stand_in is not None:
        notice_capture(stream)
        if stream.capture() is not None:  # the producer is in the capture too
            consumer.wait_for(stream)
    array = borrow(memory, consumed.layout(), consumed, context, consumed.is_readonly)
    if stream is used_on:
        memory.add_user(stream)
    else:
        memory.ready_after(stream)
    return array
