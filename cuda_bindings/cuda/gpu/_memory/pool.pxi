# Stream-ordered memory pools: the one that each context has, and those behind a MemoryPool.

cdef enum:
    # The share of a device's memory that the pool keeps for reuse; the rest goes back at each synchronisation.
    KEPT_FRACTION = 16


@cython.final
@cython.no_gc
cdef class Pool(ContextPart):
    """A pool of our own, since the settings of a device's default pool are shared with other libraries."""

    cdef cydriver.CUmemoryPool handle
    cdef bint exists  # not on a device that cannot have one, and not once it is closed
    cdef int ordinal
    cdef set addresses
    cdef object replacement  # for a context's pool, what `set_allocator` chose
    # A user's pool counts for itself, since the driver rounds both sizes and limits up.
    cdef bint is_counted
    cdef uint64_t limit, used, peak_used
    cdef object __weakref__

    cdef int start(self, ContextState context) except -1:
        return self.create(context, call(driver.cuDeviceTotalMem, context.ordinal) // KEPT_FRACTION)

    cdef int create(self, ContextState context, uint64_t kept) except -1:
        cdef cydriver.CUmemPoolProps properties
        self.ordinal, self.addresses = context.ordinal, set()
        supported = driver.CUdevice_attribute.CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED
        if not call(driver.cuDeviceGetAttribute, supported, self.ordinal):
            return 0
        memset(&properties, 0, sizeof(properties))
        properties.allocType = cydriver.CU_MEM_ALLOCATION_TYPE_PINNED
        properties.location.type, properties.location.id = cydriver.CU_MEM_LOCATION_TYPE_DEVICE, self.ordinal
        with nogil:
            status = cydriver.cuMemPoolCreate(&self.handle, &properties)
        # A pool reserves addresses for twice the device's memory, which can fail while plain allocation works.
        if status:
            return 0
        self.exists = True
        with nogil:
            status = cydriver.cuMemPoolSetAttribute(self.handle, cydriver.CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, &kept)
        check(status, "cuMemPoolSetAttribute")
        for ordinal in list(context.accessors):
            self.share_with(ordinal)
        return 0

    cdef Memory allocate(self, size_t size, StreamState stream):
        cdef PoolMemory memory = PoolMemory.__new__(PoolMemory)
        cdef CUdeviceptr address = 0
        cdef bint is_captured = stream.capture() is not None
        place(memory, stream.context, DEVICE)
        # A captured allocation would exist only while the graph runs.
        if is_captured:
            stream = housekeeping_state(stream.context)
        if self.is_counted:
            self.charge(size)
        try:
            with nogil:
                status = cydriver.cuMemAllocFromPoolAsync(&address, size, self.handle, stream.handle)
        finally:
            if self.is_counted:
                self.settle(size, address != 0)
        check(status, "cuMemAllocFromPoolAsync")
        memory.size = size
        memory.pool, memory.address, memory.last_user, stream.is_remembered = self, address, stream, True
        self.addresses.add(address)
        if is_captured:
            memory.ready_after(stream)
        return memory

    cdef int charge(self, size_t size) except -1:
        with cython.critical_section(self):
            if size <= self.limit - self.used:
                self.used += size
                return 0
        raise OutOfMemoryError(
            driver.CUresult.CUDA_ERROR_OUT_OF_MEMORY, "MemoryPool", "the pool is at its limit",
            f"Asked for {size:,} bytes; its arrays take {self.used:,} of {self.limit:,}. Free some, or raise limit=.",
        )

    cdef void settle(self, size_t size, bint is_allocated) noexcept:
        """Say whether the bytes of a `charge` are in use."""
        with cython.critical_section(self):
            if is_allocated:
                self.peak_used = max(self.peak_used, self.used)
            else:
                self.used -= size

    cdef uint64_t attribute(self, cydriver.CUmemPool_attribute attribute) except? 0:
        cdef uint64_t value = 0
        with nogil:
            status = cydriver.cuMemPoolGetAttribute(self.handle, attribute, &value)
        check(status, "cuMemPoolGetAttribute")
        return value

    cdef int free(self, CUdeviceptr address, size_t size, StreamState stream) except -1:
        cdef CUresult status = cydriver.CUDA_ERROR_UNKNOWN
        # First, since another thread may be given the address as soon as it is free.
        self.addresses.discard(address)
        try:
            with nogil:
                status = cydriver.cuMemFreeAsync(address, stream.handle)
        finally:
            if status:
                self.addresses.add(address)
        check(status, "cuMemFreeAsync")
        if self.is_counted:
            self.settle(size, False)
        return 0

    cdef int share_with(self, int ordinal) except -1:
        cdef cydriver.CUmemAccessDesc access
        if not self.exists or ordinal == self.ordinal:
            return 0
        memset(&access, 0, sizeof(access))
        access.location.type, access.location.id = cydriver.CU_MEM_LOCATION_TYPE_DEVICE, ordinal
        access.flags = cydriver.CU_MEM_ACCESS_FLAGS_PROT_READWRITE
        with nogil:
            status = cydriver.cuMemPoolSetAccess(self.handle, &access, 1)
        return check(status, "cuMemPoolSetAccess")

    cdef int trim(self) except -1:
        if not self.exists:
            return 0
        with nogil:
            status = cydriver.cuMemPoolTrimTo(self.handle, 0)
        return check(status, "cuMemPoolTrimTo")

    cdef bint is_disposable(self) noexcept:
        return self.exists and self.replacement is None

    cdef PoolRelease hand_over(self):
        cdef PoolRelease release = PoolRelease.__new__(PoolRelease)
        release.handle, release.addresses, self.exists = self.handle, list(self.addresses), False
        return release

    cdef int close(self) except -1:
        if self.exists:
            release_now(self.hand_over())
        return 0

    def __dealloc__(self):
        if self.exists:
            submit(self.hand_over())


@cython.final
cdef class PoolRelease(Release):
    """Frees a pool with all its allocations, which unlike the rest would outlive their context."""

    cdef cydriver.CUmemoryPool handle
    cdef list addresses

    cdef bint attempt(self) except -1:
        cdef CUdeviceptr address
        while self.addresses:
            address = self.addresses[-1]
            with nogil:
                status = cydriver.cuMemFree(address)
            # INVALID_VALUE means that it has gone already.
            if status != cydriver.CUDA_ERROR_INVALID_VALUE:
                if means_no_context(status) or means_fault(status):
                    return False  # until a thread with a working context gets here
                check(status, "cuMemFree")
            self.addresses.pop()
        with nogil:
            status = cydriver.cuMemPoolDestroy(self.handle)
        if status == cydriver.CUDA_ERROR_INVALID_CONTEXT or status == cydriver.CUDA_ERROR_CONTEXT_IS_DESTROYED:
            return False
        check(status, "cuMemPoolDestroy")
        return True


@cython.final
cdef class PoolMemory(Memory):
    """Memory that is freed in stream order, so that the host never waits for it."""

    cdef Pool pool
    cdef size_t size

    cdef bint attempt(self) except -1:
        if self.pool is None:
            return True
        # If one stream of ours has seen all its work, that stream can reuse the memory at once.
        cdef StreamState stream = self.ready_on if self.last_user is None else self.last_user
        if self.users is None and not self.is_exposed and not stream.is_borrowed and stream.context is self.context:
            if stream.pin():
                try:
                    self.pool.free(self.address, self.size, stream)
                finally:
                    stream.unpin()
                if stream is self.ready_on:
                    stream.note_alone()
                return True
        stream = housekeeping_state(self.context)
        for marker in self.final_markers():
            stream.wait(marker)
        self.pool.free(self.address, self.size, stream)
        return True
