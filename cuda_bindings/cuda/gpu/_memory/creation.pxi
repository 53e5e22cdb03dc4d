# Make arrays, and move them between the host and a device.

cdef object pointer_type = driver.CUdeviceptr


cdef str order_of(array):
    if isinstance(array, Array):
        return array.order or "C"
    return "F" if array.ndim > 1 and array.flags.fnc else "C"


cdef tuple inferred(shape, dtype, order, like):
    """Take from `like` whichever of the three is not given."""
    template = cuda_array(like, None)
    model = np.asarray(like) if template is None else template
    return (
        model.shape if shape is None else shape,
        native(model.dtype) if dtype is None else dtype,
        order or order_of(model),
    )


cdef int require_agreement(out, shape, dtype) except -1:
    if shape is not None and resolve_shape(shape, out.size) != out.shape:
        raise ValueError(f"shape {shape} was asked for, but `out` has shape {out.shape}")
    if dtype is not None and np.dtype(dtype) != out.dtype:
        raise TypeError(f"dtype {np.dtype(dtype)} was asked for, but `out` has dtype {out.dtype}")
    return 0


cdef object reshaped(data, tuple shape, StreamState stream):
    """Reshape as NumPy does, with a copy if there is no such view."""
    try:
        return data.reshape(shape)
    except ValueError:
        packed_copy = new_array(packed(data.shape, data.dtype, "C"), DEVICE, True, stream)
        copy(packed_copy, <Array?>data, stream)
        return packed_copy.reshape(shape)


def alloc(
    shape=None, dtype=None, order=None, *, like=None, fill=None, memory="device", stream=None, pool=True,
    bint shareable=False,
):
    """Return a new array in the current context, uninitialised unless `fill` is given.

    Whatever is not given comes from `like`, a host or CUDA array. Failing that, the dtype is that of `fill` or
    float64, and the order is C. `pool` is where device memory comes from: anything that `set_allocator` takes, or
    False for ``cuMemAlloc``. A `shareable` array pickles as the same memory, for another process.
    """
    if like is not None:
        shape, dtype, order = inferred(shape, dtype, order, like)
    if shape is None:
        raise TypeError("alloc() needs a shape, or an array as like=")
    if dtype is None:
        dtype = "f8" if fill is None else np.asarray(fill).dtype
    layout = packed(checked_shape(shape), checked_dtype(dtype), order or "C")
    element = None if fill is None else element_bytes(fill, layout)
    chosen = choose_stream(stream, None, None)
    cdef Kind kind = checked_kind(memory)
    array = new_array(layout, kind, checked_source(pool, kind, shareable), chosen.state)
    if element is not None:
        fill_with(array, element, chosen.state)
    return initialised(array, chosen.state)


def to_device(
    source, shape=None, dtype=None, order=None, *, like=None, out=None, memory="device", stream=None, wait_for=None,
    pool=True, bint shareable=False,
):
    """Copy host data or a CUDA array into a new array in the current context, or into `out`, and return that.

    `shape` reshapes, `dtype` converts host data, and `order` chooses the layout. Whatever is not given comes from
    `like`, else from `source`. A copy of host data is complete on return; one of a CUDA array is only queued.
    """
    cdef Array target = None
    if like is not None:
        shape, dtype, order = inferred(shape, dtype, order, like)
    if order:
        checked_order(order)
    if out is not None:
        target = as_array(out)
        target.require_writable()
        if shareable and not target.shareable:
            raise ValueError("shareable=True was asked for, but `out` was not made with it")
        require_agreement(target, shape, dtype)
        dtype = target.dtype if dtype is None and not hasattr(source, "dtype") else dtype
    chosen = choose_stream(stream, wait_for, None if target is None else target.keeper.state)
    data = <object>cuda_array(source, chosen.state)
    if data is None:
        data = host_array(source, dtype)
    if shape is not None:
        data = reshaped(data, resolve_shape(shape, data.size), chosen.state)
    if target is None:
        element = checked_dtype(native(data.dtype) if dtype is None else dtype).base
        layout = packed(data.shape, element, order or order_of(data))
        kind = checked_kind(memory)
        target = new_array(layout, kind, checked_source(pool, kind, shareable), chosen.state)
    if isinstance(data, Array):
        copy(target, <Array>data, chosen.state)
    else:
        upload(target, data, chosen.state)
    if out is not None:
        return target
    if isinstance(data, Array) or target.block.users is not None:
        return initialised(target, chosen.state)
    # A copy of host data has been waited for, so no stream needs to wait for it.
    target.block.ready_on, target.block.last_user = chosen.state, None
    return target


def from_device(source, shape=None, dtype=None, order=None, *, like=None, out=None, stream=None, wait_for=None):
    """Wait for the work queued on a CUDA array, on every stream, and return a NumPy copy of it, or fill `out`.

    `shape` reshapes, `dtype` converts the values, and `order` chooses the layout. Whatever is not given comes from
    `like`, else from `source`. For a ``CUdeviceptr``, the three describe the memory that it points to.
    """
    if like is not None:
        shape, dtype, order = inferred(shape, dtype, order, like)
    if order:
        checked_order(order)
    if out is not None:
        if not is_ndarray(out):
            raise TypeError(f"`out` must be a NumPy array, not {type(out).__name__}. To only queue, use copy_to().")
        require_agreement(out, shape, dtype)
    if not isinstance(source, Array):
        source = source_array(source, shape, dtype, order, out, stream, wait_for)
    cdef Array array = <Array>source
    cdef Layout layout = array.layout
    new_shape = layout.shape if shape is None else resolve_shape(shape, layout.size)
    new_dtype = layout.dtype if dtype is None else np.dtype(dtype)
    cdef bint is_converted = not (shape is None and dtype is None) and (
        (new_shape, new_dtype) != (layout.shape, layout.dtype)
    )
    host = np.empty(layout.shape, layout.dtype, order_of(array)) if out is None or is_converted else out
    chosen = choose_stream(stream, wait_for, array.keeper.state)
    download(host, array, chosen.state)
    if host is out or not (is_converted or order):
        return host
    result = host.reshape(new_shape).astype(new_dtype, order or "K", copy=False)
    if out is None:
        return result
    require_alike(out.shape, out.dtype, result.shape, result.dtype)
    out[...] = result
    return out


cdef Array source_array(source, shape, dtype, order, out, stream, wait_for):
    """Return what `from_device` copies, when that is not an Array."""
    if hasattr(type(source), "__finished_array__"):  # a texture or a surface
        return <Array?>source.__finished_array__(stream, wait_for)
    if not isinstance(source, pointer_type):
        return as_array(source)
    if out is not None:
        shape, dtype, order = inferred(shape, dtype, order, out)
    if shape is None or dtype is None:
        raise TypeError("from_device() of a pointer needs shape= and dtype=, or like= or out=")
    return from_pointer(source, shape, dtype, order or "C")


def as_array(foreign):
    """Return an Array that shares the memory of an object with the CUDA Array Interface or DLPack."""
    array = cuda_array(foreign, None)
    if array is None:
        is_host = hasattr(foreign, "__array__") or isinstance(foreign, (list, tuple))
        remedy = "Copy host data with gpu.to_device()." if is_host else "For an address, use gpu.from_pointer()."
        raise TypeError(f"{type(foreign).__name__} is not a CUDA array. {remedy}")
    return array


def from_pointer(address, shape, dtype, order="C", *, owner=None):
    """Return an Array over CUDA memory that something else allocated. It keeps `owner` alive, and frees nothing."""
    if int(address) >> 64:
        raise OverflowError(f"{address} is not an address: it must be from 0 to 2**64 - 1")
    layout = packed(checked_shape(shape), checked_dtype(dtype), order, int(address))
    if layout.size and not layout.address:
        raise ValueError("the address is null")
    return borrow(Memory.__new__(Memory), layout, owner, current_state(), False)


def array_within(Resource owner not None, address, tuple shape not None, dtype):
    """Return a contiguous Array over device memory that lasts as long as `owner`, such as a module's variable."""
    cdef Memory memory = Memory.__new__(Memory)
    place(memory, owner.context, DEVICE)
    memory.owner = owner
    return array_of(memory, packed(shape, dtype, "C", address), False)
