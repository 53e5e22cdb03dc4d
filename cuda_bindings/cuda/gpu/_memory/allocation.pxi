# Blocks of memory: allocating them, and ordering the streams that use them.

cdef tuple KIND_NAMES = ("device", "pinned", "mapped", "managed")
cdef object SHAREABLE = object()


cdef class Memory(Resource):
    """A block of memory that something else frees. Each allocator has a subclass that overrides `free`."""

    cdef int ready_after(self, StreamState stream) except -1:
        """Make every stream's first use wait for the work now on `stream`. Call it before the memory is shared."""
        if stream.capture() is None:
            self.ready, self.ready_on = stream.milestone(), stream
            if self.users is None and self.last_user is stream:
                self.last_user = None
        return 0

    cdef int admit(self, StreamState stream) except -1:
        if self.ready is not None and stream is not self.ready_on:
            if stream.capture() is not None:
                return await_first_contents(self)
            marker = self.ready_on.marker_at(self.ready)
            if marker is not None:
                stream.wait(marker)
        return 0

    cdef StreamState producer(self):
        """Return the stream on which the library that owns the memory works on it, if it names one."""
        return None

    cdef StreamState use(self, StreamState stream):
        Resource.use(self, stream)
        cdef StreamState partner = self.producer()
        # A program that names no stream expects its work to run in order, even across devices.
        if partner is None and stream.context is not self.context and <uintptr_t>stream.handle == LEGACY_STREAM:
            partner = default_state(self.context)
        if partner is None or partner.is_same(stream) or stream.capture() is not None:
            return None
        stream.wait_for(partner)
        return partner

    cdef list markers(self, StreamState except_for):
        if self.last_user is not None or self.ready is None or self.ready_on is except_for:
            return Resource.markers(self, except_for)
        marker = self.ready_on.marker_at(self.ready)
        return [] if marker is None else [marker]

    cdef int gather_on(self, StreamState stream) except -1:
        """Make `stream` wait for all the work that we have queued on this memory."""
        if self.last_user is not stream or self.users is not None:
            for marker in self.markers(stream):
                stream.wait(marker)
        return 0

    cdef int synchronize(self) except -1:
        """Wait for all the work that we, or its producer, have queued on this memory."""
        self.context.require_open()
        for marker in self.markers(None):
            (<Marker>marker).synchronize()
        producer = self.producer()
        if producer is not None:
            producer.synchronize()
        # On WSL and Jetson, a host that touches managed memory while any kernel runs is killed.
        if self.kind == MANAGED and not self.keeper.device.properties.concurrent_managed_access:
            self.context.synchronize()
        return 0

    cdef bint is_reachable_from(self, ContextState context) except -1:
        """Return whether kernels in `context` can address this memory."""
        return self.kind != DEVICE or self.context.memory_id == context.memory_id or self.context.id in context.peers


cdef int await_first_contents(Memory memory) except -1:
    """The launches of another library's graph are not seen, so the host waits in their place."""
    cdef StreamState maker = memory.ready_on
    cdef cydriver.CUstreamCaptureStatus capturing
    if memory.ready.is_passed or maker.context.closed:
        return 0
    if <uintptr_t>maker.handle == LEGACY_STREAM:
        with maker.context.current():
            with nogil:
                status = cydriver.cuStreamIsCapturing(maker.handle, &capturing)
        # An event there would end the capture. CUDA itself orders such a stream after the default one.
        if status == cydriver.CUDA_ERROR_STREAM_CAPTURE_IMPLICIT:
            return 0
    cdef int mode = relax()
    try:
        marker = maker.marker_at(memory.ready)
        if marker is not None:
            marker.synchronize()
        memory.ready.is_passed = True
    except CaptureInProgress:
        pass  # It was made on a stream of theirs, whose work they order.
    finally:
        restore_mode(mode)
    return 0


@cython.final
cdef class PlainMemory(Memory):
    """Memory from outside the pool. Freeing it may wait for the whole device."""

    cdef int free(self) except -1:
        cdef bint on_host = self.kind == PINNED or self.kind == MAPPED
        if self.address == 0:
            return 0
        with nogil:
            status = cydriver.cuMemFreeHost(<void*>self.address) if on_host else cydriver.cuMemFree(self.address)
        return check(status, "cuMemFreeHost" if on_host else "cuMemFree")


cdef int place(Memory memory, ContextState context, Kind kind) except -1:
    """Give a new Memory its context."""
    memory.keeper, memory.kind = context.public(), kind
    # Its first use may come when loading code would have to wait.
    context.part(CopyKernel)
    memory.context = context
    return 0


cdef Kind checked_kind(name) except *:
    if name == "device":
        return DEVICE
    if name not in KIND_NAMES:
        raise ValueError(f"memory must be one of {', '.join(map(repr, KIND_NAMES))}, not {name!r}")
    return <Kind><int>KIND_NAMES.index(name)


cdef object checked_source(pool, Kind kind, bint shareable):
    """Return what `allocate` takes, for the arguments of `alloc`."""
    if (pool is True or pool is False) and not shareable:
        return pool
    cdef bint is_chosen = isinstance(pool, MemoryPool) or callable(pool)
    if (shareable or is_chosen) and kind != DEVICE:
        raise ValueError(f"{'shareable=' if shareable else 'pool='} is for device memory, not {KIND_NAMES[kind]}")
    if shareable and is_chosen:
        raise ValueError("other processes cannot open the memory of a pool or an allocator. Leave out pool=.")
    return SHAREABLE if shareable else pool if is_chosen else bool(pool)


cdef Memory allocate(size_t size, Kind kind, source, StreamState stream):
    """Return `size` new bytes in the context of `stream`, for use on that stream.

    Device memory comes from `source`: True for the context's choice, False for none, SHAREABLE, or the user's own.
    """
    cdef ContextState context = stream.context
    cdef bint pushed = context.enter()
    cdef int mode = -1
    try:
        if stream.capture() is not None:
            mode = relax()
        try:
            return allocate_once(size, kind, source, stream)
        except OutOfMemoryError:
            if stream.capture() is not None:
                raise
        reclaim(context)
        return allocate_once(size, kind, source, stream)
    except OutOfMemoryError as error:
        if error.detail:
            raise
        if kind == PINNED or kind == MAPPED:
            state = "it must fit in the host's physical memory"
        else:
            available, total = call(driver.cuMemGetInfo)
            state = f"device {context.ordinal} has {available:,} of {total:,} free"
        raise error.with_detail(f"Asked for {size:,} bytes of {KIND_NAMES[kind]} memory; {state}.") from None
    finally:
        restore_mode(mode)
        leave(pushed)


cdef int reclaim(ContextState context) except -1:
    import gc

    gc.collect()
    return 0 if releases_are_paused() else context.trim()


cdef Memory allocate_once(size_t size, Kind kind, source, StreamState stream):
    cdef Pool pool
    if source is SHAREABLE:
        return allocate_shareable(size, stream)
    if kind != DEVICE or source is False or size == 0:
        return allocate_plain(size, kind, stream)
    if source is True:
        pool = <Pool>stream.context.part(Pool)
        with cython.critical_section(pool):
            source = pool.replacement
        # An allocator may itself get the memory from us.
        if source is None or in_allocator:
            return pool.allocate(size, stream) if pool.exists else allocate_plain(size, kind, stream)
    return allocate_from(source, size, stream)


cdef Memory allocate_plain(size_t size, Kind kind, StreamState stream):
    cdef Memory memory = PlainMemory.__new__(PlainMemory)
    cdef CUdeviceptr address = 0
    cdef unsigned int flags = cydriver.CU_MEMHOSTALLOC_PORTABLE | cydriver.CU_MEMHOSTALLOC_DEVICEMAP
    place(memory, stream.context, kind)
    if size:
        with nogil:
            if kind == DEVICE:
                status = cydriver.cuMemAlloc(&address, size)
            elif kind == MANAGED:
                status = cydriver.cuMemAllocManaged(&address, size, cydriver.CU_MEM_ATTACH_GLOBAL)
            else:
                status = cydriver.cuMemHostAlloc(<void**>&address, size, flags)
        check(status, "cuMemAlloc" if kind == DEVICE else "cuMemAllocManaged" if kind == MANAGED else "cuMemHostAlloc")
    memory.address = address
    return memory
