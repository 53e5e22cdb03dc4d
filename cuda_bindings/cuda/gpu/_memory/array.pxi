# Typed, strided arrays in CUDA memory.

@cython.freelist(16)
cdef class Array:
    """Array()\n--\n
    An array in CUDA memory, made by `alloc`, `to_device` or `as_array`.

    Indexing, `reshape`, `transpose` and `view` give views. The memory is freed when every view is closed or
    unreferenced, and no queued work, graph or other library needs it.
    """

    def __init__(self):
        raise TypeError("make an Array with gpu.alloc(), gpu.to_device() or gpu.as_array()")

    cdef Memory open_memory(self):
        with cython.critical_section(self):
            memory = self.block
        if memory is None:
            raise ClosedError("the array was closed")
        if memory.context.closed:
            memory.context.require_open()
        return memory

    cdef int require_writable(self) except -1:
        if self.is_readonly:
            raise ValueError("the array is read-only. Write to a copy().")
        return 0

    cdef Array view_as(self, Layout layout):
        return array_of(self.open_memory(), layout, self.is_readonly)

    @property
    def shape(self):
        """The length of each axis."""
        return self.layout.shape

    @property
    def strides(self):
        """The step along each axis, in bytes."""
        return self.layout.strides

    @property
    def dtype(self):
        """The type of an element."""
        return self.layout.dtype

    @property
    def ndim(self):
        """The number of axes."""
        return len(self.layout.shape)

    @property
    def size(self):
        """The number of elements."""
        return self.layout.size

    @property
    def itemsize(self):
        """The size of an element, in bytes."""
        return self.layout.itemsize

    @property
    def nbytes(self):
        """The size of all elements, in bytes."""
        return self.layout.nbytes

    @property
    def order(self):
        """``"C"`` or ``"F"`` if the array is contiguous in that order (``"C"`` if in both), else None."""
        return "C" if self.layout.is_c_contiguous else "F" if self.layout.is_f_contiguous else None

    @property
    def readonly(self):
        """Whether the array's producer forbids writing."""
        return self.is_readonly

    @property
    def shareable(self):
        """Whether it pickles as the same memory, for another process."""
        return isinstance(self.open_memory(), SharedMemory)

    @property
    def memory(self):
        """The kind of memory: ``"device"``, ``"pinned"``, ``"mapped"`` or ``"managed"``."""
        return KIND_NAMES[self.kind]

    @property
    def context(self):
        """The context that the memory belongs to."""
        return self.keeper

    @property
    def device(self):
        """The device of that context."""
        return self.keeper.device

    @property
    def closed(self):
        """Whether the array or its context has been closed."""
        return self.block is None or self.keeper.state.closed

    @property
    def address(self):
        """The device's address of the first element, valid while the array is open.

        Once it has been read, the memory is freed only after all work queued in the context by then.
        """
        self.open_memory().is_exposed = True
        return self.layout.address

    @property
    def pointer(self):
        """The first element, as a kernel's argument. It is checked and ordered as the array is, but may have gaps."""
        cdef ArrayPointer pointer = ArrayPointer.__new__(ArrayPointer)
        pointer.array = self.view_as(self.layout)
        return pointer

    def item(self, *, stream=None):
        """Wait for the work queued on an array of one element, and return that as a Python value."""
        if self.layout.size != 1:
            raise ValueError(f"item() needs one element, not {self.layout.size}. Index it, or use gpu.from_device().")
        chosen = choose_stream(stream, None, self.keeper.state)
        chosen.state.refuse_capture("read an element on the host")
        host = np.empty(self.layout.shape, self.layout.dtype)
        download(host, self, chosen.state)
        return host.item()

    # There is no __int__, since the bindings would then take the element's value for the array's address.
    def __float__(self):
        return float(only_number(self, "float"))

    def __complex__(self):
        return complex(only_number(self, "complex"))

    def __len__(self):
        if not self.layout.shape:
            raise TypeError("a 0-d array has no length")
        return self.layout.shape[0]

    def __bool__(self):
        raise TypeError("an Array has no truth value. Test its item(), gpu.from_device(array), or its size.")

    def __eq__(self, other):
        if other is self:
            return True
        # Whole arrays are told apart by identity, so that they can be found in lists.
        if isinstance(other, Array) and self.layout.shape and (<Array>other).layout.shape:
            return False
        if isinstance(other, Array) or elements.is_comparable(other):
            raise TypeError("an Array's values are not on the host, so == cannot compare them. Use gpu.from_device().")
        return NotImplemented

    def __hash__(self):
        return <Py_ssize_t>(<uintptr_t><void*>self >> 4)

    def __iter__(self):
        return map(self.__getitem__, range(len(self)))

    def __getitem__(self, key):
        return self.view_as(self.layout.select(key))

    def __setitem__(self, key, value):
        view = self[key]
        if elements.is_one_value(value, view.dtype):
            view.fill(value)
        else:
            view.copy_from(value)

    def reshape(self, *shape, order="C"):
        """Return a view of another shape, in which one length may be -1. It never copies."""
        return self.view_as(self.layout.reshape(shape[0] if len(shape) == 1 else shape, order))

    def transpose(self, *axes):
        """Return a view with the axes in the given order (default: reversed)."""
        chosen = axes[0] if len(axes) == 1 and not isinstance(axes[0], (int, np.integer)) else axes or None
        return self.view_as(self.layout.transpose(chosen))

    @property
    def T(self):
        """A view with the axes reversed."""
        return self.view_as(self.layout.transpose(None))

    def view(self, dtype):
        """Return a view of the same bytes as another type. The last axis absorbs any change of size."""
        return self.view_as(self.layout.reinterpret(checked_dtype(dtype)))

    def fill(self, value, *, stream=None, wait_for=None):
        """Queue work that sets every element to `value`."""
        self.require_writable()
        element = element_bytes(value, self.layout)
        chosen = choose_stream(stream, wait_for, self.keeper.state)
        fill_with(self, element, chosen.state)

    def copy(self, order=None, *, stream=None, wait_for=None):
        """Queue a copy into a new contiguous array, in the same context and kind of memory, and return that."""
        cdef Memory memory = self.open_memory()
        layout = packed(self.layout.shape, self.layout.dtype, order or self.order or "C")
        chosen = choose_stream(stream, wait_for, memory.context)
        home = chosen.state if chosen.state.context is memory.context else default_state(memory.context)
        source = not (isinstance(memory, PlainMemory) and layout.size) if memory.source is None else memory.source
        target = new_array(layout, self.kind, source, home)
        if home is not chosen.state:
            target.block.ready_after(home)
        copy(target, self, chosen.state)
        return initialised(target, chosen.state)

    def copy_from(self, source, *, stream=None, wait_for=None):
        """Copy an array of the same shape and dtype into this one.

        A copy from a CUDA array of any library, on any device, is only queued. One from the host is waited for.
        """
        self.require_writable()
        chosen = choose_stream(stream, wait_for, self.keeper.state)
        other = cuda_array(source, chosen.state)
        if other is None:
            upload(self, host_array(source, None if hasattr(source, "dtype") else self.dtype), chosen.state)
        else:
            copy(self, other, chosen.state)

    def copy_to(self, target, *, stream=None, wait_for=None):
        """Copy this array into one of the same shape and dtype.

        A copy to a CUDA array of any library, on any device, is only queued. One to a NumPy array is waited for.
        """
        chosen = choose_stream(stream, wait_for, self.keeper.state)
        other = cuda_array(target, chosen.state)
        if other is not None:
            other.require_writable()
            copy(other, self, chosen.state)
        elif is_ndarray(target):
            download(target, self, chosen.state)
        else:
            raise TypeError(f"can copy into a NumPy array or a CUDA array, not into {type(target).__name__}")

    def host_view(self):
        """Wait for the work queued on pinned, mapped or managed memory, and return a NumPy view of it."""
        if self.kind == DEVICE:
            raise TypeError("the host cannot address device memory. Copy it with gpu.from_device(array).")
        return host_view(self)

    def prefetch(self, to=None, *, stream=None, wait_for=None):
        """Queue a move of a managed array's pages to a device or to ``"host"`` (default: the stream's device)."""
        from . import managed

        cdef Memory memory = managed_memory(self, "prefetch")
        cdef Layout layout = self.layout
        chosen = choose_stream(stream, wait_for, memory.context)
        cdef StreamState state = chosen.state
        state.refuse_capture("prefetch")
        location = managed.location_of(state.context.ordinal if to is None else to, state.context.ordinal)
        if layout.size:
            follower = memory.use(state)
            leave(state.begin_work())
            with state.context.current():
                start = layout.address + layout.low
                managed.prefetch(start, layout.high - layout.low, location, <uintptr_t>state.handle)
            follow(follower, state)

    def advise(self, *, read_mostly=None, preferred=None, accessed_by=None):
        """Tell the driver how a managed array will be used. What is not given stays as it was.

        :param read_mostly: whether each processor that reads it should get a copy of its own.
        :param preferred: the device, or ``"host"``, that its pages should stay on. False withdraws that.
        :param accessed_by: the list of all places that should have it mapped wherever it lies, and so never fault.
        """
        from . import managed

        cdef Memory memory = managed_memory(self, "advise")
        cdef Layout layout = self.layout
        start, size = layout.address + layout.low, layout.high - layout.low if layout.size else 0
        with memory.context.current():
            managed.advise(start, size, memory.context.ordinal, read_mostly, preferred, accessed_by)

    def __array__(self, dtype=None, copy=None):
        view = self.host_view()
        if copy is False and dtype is not None and np.dtype(dtype) != view.dtype:
            raise ValueError(f"converting {view.dtype} to {np.dtype(dtype)} needs a copy")
        return view.astype(view.dtype if dtype is None else dtype, copy=bool(copy))

    @property
    def __cuda_array_interface__(self):
        return export_interface(self)

    def __dlpack_device__(self):
        return dlpack_device(self.open_memory())

    def __dlpack__(self, *, stream=None, max_version=None, dl_device=None, copy=None):
        return export_dlpack(self, stream, max_version is not None and max_version[0] >= 1, dl_device, copy)

    def close(self):
        """Let go of the memory. Other views of it stay valid."""
        with cython.critical_section(self):
            # It goes outside the section, since that may call the driver.
            _memory, self.block = self.block, None

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.close()

    def __reduce__(self):
        if not isinstance(self.block, SharedMemory):
            raise TypeError(
                "an Array cannot be pickled, unless it was made with shareable=True. Send gpu.from_device(array), or "
                "gpu.to_device(array, shareable=True)."
            )
        return reduce_shareable(self)

    def __deepcopy__(self, memo=None):
        raise TypeError("an Array cannot be copied by the copy module. Use array.copy().")

    def __copy__(self):
        return self.__deepcopy__()

    def __repr__(self):
        condition = "closed " if self.closed else "read-only " if self.is_readonly else ""
        condition += "shareable " * isinstance(self.block, SharedMemory)
        order = "" if self.order == "C" else ", order F," if self.order else f", strides {self.strides},"
        where = f"{self.memory} memory, device {self.keeper.state.ordinal}"
        return f"<{condition}Array {self.shape} of {self.dtype}{order} in {where}>"


@cython.final
cdef class ArrayPointer:
    """What `Array.pointer` gives: an array that a kernel may have even if it is not contiguous."""

    def __init__(self):
        raise TypeError("take a pointer from an array, as array.pointer")

    def __reduce__(self):
        raise TypeError("a pointer belongs to one process and cannot be pickled or copied")

    def __repr__(self):
        return f"<pointer to {self.array!r}>"


cdef Memory managed_memory(Array array, str method):
    if array.kind != MANAGED:
        raise TypeError(f'{method}() is for managed memory, not {array.memory}. Make the array with memory="managed".')
    return array.open_memory()


cdef object only_number(Array array, str conversion):
    if array.layout.size != 1:
        raise TypeError(f"{conversion}() needs one element, not {array.size}. Index it, or use gpu.from_device().")
    return array.item()


cdef inline Array array_of(Memory memory, Layout layout, bint is_readonly):
    cdef Array array = Array.__new__(Array)
    array.block, array.layout, array.is_readonly = memory, layout, is_readonly
    array.keeper, array.kind = memory.keeper, memory.kind
    return array


cdef Array new_array(Layout layout, Kind kind, source, StreamState stream):
    """Allocate an array for use on `stream`. It gets `layout`, which is new and dense."""
    cdef Memory memory = allocate(layout.nbytes, kind, source, stream)
    layout.address = memory.address
    return array_of(memory, layout, False)


cdef Array initialised(Array array, StreamState stream):
    """Return a new array, fit for any stream, once `stream` has been given the work that makes its contents."""
    if array.block.last_user is not None:
        array.block.ready_after(stream)
    return array


cdef object host_array(value, dtype):
    """Return host data as a NumPy array, without a copy if possible."""
    if type(value) is ndarray and dtype is None:
        return value
    if is_ndarray(value) and hasattr(value, "mask"):
        raise TypeError("an Array has no mask, so a masked array would lose it. Pass array.filled(value).")
    if isinstance(value, (bytes, bytearray)):
        value = np.frombuffer(value, np.uint8 if dtype is None else dtype)
    return np.asarray(value, dtype)
