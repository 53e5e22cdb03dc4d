# A context's stream-ordered memory pool.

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

    cdef int start(self, ContextState context) except -1:
        cdef cydriver.CUmemPoolProps properties
        self.ordinal, self.addresses = context.ordinal, set()
        supported = driver.CUdevice_attribute.CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED
        if not call(driver.cuDeviceGetAttribute, supported, self.ordinal):
            return 0
        cdef uint64_t kept = call(driver.cuDeviceTotalMem, self.ordinal) // KEPT_FRACTION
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
        with nogil:
            status = cydriver.cuMemAllocFromPoolAsync(&address, size, self.handle, stream.handle)
        check(status, "cuMemAllocFromPoolAsync")
        memory.pool, memory.address, memory.last_user, stream.is_remembered = self, address, stream, True
        self.addresses.add(address)
        if is_captured:
            memory.ready_after(stream)
        return memory

    cdef int free(self, CUdeviceptr address, StreamState stream) except -1:
        cdef CUresult status = cydriver.CUDA_ERROR_UNKNOWN
        # First, since another thread may be given the address as soon as it is free.
        self.addresses.discard(address)
        try:
            with nogil:
                status = cydriver.cuMemFreeAsync(address, stream.handle)
        finally:
            if status:
                self.addresses.add(address)
        return check(status, "cuMemFreeAsync")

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
        return self.exists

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

    cdef bint attempt(self) except -1:
        if self.pool is None:
            return True
        # If one stream of ours has seen all its work, that stream can reuse the memory at once.
        cdef StreamState stream = self.ready_on if self.last_user is None else self.last_user
        if self.users is None and not self.is_exposed and not stream.is_borrowed and stream.context is self.context:
            if stream.pin():
                try:
                    self.pool.free(self.address, stream)
                finally:
                    stream.unpin()
                if stream is self.ready_on:
                    stream.note_alone()
                return True
        stream = housekeeping_state(self.context)
        for marker in self.final_markers():
            stream.wait(marker)
        self.pool.free(self.address, stream)
        return True
