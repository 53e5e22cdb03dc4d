# Where device memory comes from when the user chooses: a pool of their own, or another library.

cdef extern from *:
    """
    static _Thread_local int tenon_in_allocator;
    """
    int in_allocator "tenon_in_allocator"


@cython.final
cdef class OwnPools(ContextPart):
    """Passes what happens to a context on to its users' pools."""

    cdef WeakList pools

    def __cinit__(self):
        self.pools = WeakList()

    cdef int close(self) except -1:
        for pool in self.pools.alive():
            (<Pool>pool).close()
        return 0

    cdef int trim(self) except -1:
        for pool in self.pools.alive():
            (<Pool>pool).trim()
        return 0

    cdef int share_with(self, int ordinal) except -1:
        for pool in self.pools.alive():
            (<Pool>pool).share_with(ordinal)
        return 0


cdef class MemoryPool:
    """MemoryPool(limit=None, *, keep=None)\n--\n
    A stream-ordered pool in the current context, for ``pool=`` or `set_allocator`.

    Its arrays may take `limit` bytes together. It keeps up to `keep` freed bytes for reuse (default: all of them).
    """

    cdef Pool pool  # None once it is closed
    cdef ContextState state
    cdef object __weakref__

    def __init__(self, limit=None, *, keep=None):
        cdef Pool pool = Pool.__new__(Pool)
        cdef uint64_t kept = byte_count(keep, "keep")
        cdef ContextState state = current_state()
        pool.is_counted, pool.limit = True, byte_count(limit, "limit")
        with state.current():
            pool.create(state, kept)
        if not pool.exists:
            raise Error(f"device {state.ordinal} cannot make a memory pool. Allocate with pool=False.")
        (<OwnPools>state.part(OwnPools)).pools.add(pool)
        self.state, self.pool = state, pool

    cdef Pool open_pool(self):
        with cython.critical_section(self):
            pool = self.pool
        if pool is None:
            raise ClosedError("the memory pool was closed")
        self.state.require_open()
        return pool

    cdef Memory allocate(self, size_t size, StreamState stream):
        cdef Pool pool = self.open_pool()
        if stream.context is not self.state:
            raise ValueError(f"the pool is of {self.context!r}, and the array would be in {stream.context.public()!r}")
        cdef Memory memory = pool.allocate(size, stream)
        memory.source = self
        return memory

    @property
    def context(self):
        """The context that its arrays belong to."""
        return self.state.public()

    @property
    def limit(self):
        """The most bytes that its arrays may take together, or None."""
        limit = self.open_pool().limit
        return None if limit == UINT64_MAX else limit

    @property
    def closed(self):
        """Whether the pool or its context has been closed."""
        return self.pool is None or self.state.closed

    def statistics(self):
        """Return the bytes that its arrays take and that it has from the driver, now and at their highest."""
        from .statistics import PoolStatistics

        cdef Pool pool = self.open_pool()
        with self.state.current():
            reserved = pool.attribute(cydriver.CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT)
            peak_reserved = pool.attribute(cydriver.CU_MEMPOOL_ATTR_RESERVED_MEM_HIGH)
        return PoolStatistics(pool.used, pool.peak_used, reserved, peak_reserved)

    def trim(self):
        """Wait for the context's work, then return the memory that the pool keeps for reuse to the driver."""
        cdef Pool pool = self.open_pool()
        refuse_current_capture("trim a pool")
        self.state.synchronize()
        # The first wait let more memory be freed, in stream order.
        self.state.synchronize()
        with self.state.current():
            pool.trim()

    def close(self):
        """Allocate no more. Its arrays stay valid, and its memory goes back to the driver after the last of them."""
        with cython.critical_section(self):
            # It goes outside the section, since that may call the driver.
            _pool, self.pool = self.pool, None

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.close()

    def __reduce__(self):
        raise TypeError("a MemoryPool belongs to one process and cannot be pickled or copied")

    def __repr__(self):
        with cython.critical_section(self):
            pool = self.pool
        if pool is None or self.state.closed:
            return "<closed MemoryPool>"
        limit = "" if pool.limit == UINT64_MAX else f" of {pool.limit:,}"
        return f"<MemoryPool on device {self.state.ordinal}, {pool.used:,}{limit} bytes in use>"


cdef uint64_t byte_count(value, str name) except? 0:
    if value is None:
        return UINT64_MAX
    try:
        count = PyNumber_Index(value)
    except TypeError:
        raise TypeError(f"{name} is a whole number of bytes, such as 2**30, not {value!r}") from None
    if not 0 <= count < UINT64_MAX:
        raise ValueError(f"{name} must be from 0 to 2**64 - 2 bytes, not {count}")
    return count


cdef Memory allocate_from(source, size_t size, StreamState stream):
    """Return device memory from a MemoryPool or from a user's function."""
    global in_allocator
    if isinstance(source, MemoryPool):
        return (<MemoryPool>source).allocate(size, stream)
    cdef bint is_captured = stream.capture() is not None
    if is_captured:
        stream = housekeeping_state(stream.context)
    in_allocator += 1
    try:
        supplied = source(size)
    finally:
        in_allocator -= 1
    cdef Array buffer = checked_buffer(supplied, size, stream)
    cdef Memory memory = Memory.__new__(Memory)
    # The other library may hand out memory that its own queued work still uses.
    hand_over(buffer.open_memory(), stream)
    buffer.open_memory().admit(stream)
    place(memory, stream.context, DEVICE)
    memory.owner, memory.source, memory.address = buffer.open_memory(), source, buffer.layout.address
    memory.add_user(stream)
    if is_captured:
        memory.ready_after(stream)
    return memory


cdef Array checked_buffer(supplied, size_t size, StreamState stream):
    cdef Array buffer = cuda_array(supplied, stream)
    if buffer is None:
        raise TypeError(
            f"the allocator returned {type(supplied).__name__}, not a CUDA array. "
            "For an address, return gpu.from_pointer(address, size, 'u1', owner=...)."
        )
    if buffer.kind != DEVICE or buffer.open_memory().context.memory_id != stream.context.memory_id:
        raise ValueError(f"the allocator returned {buffer!r}, not device memory of {stream.context.public()!r}")
    if buffer.is_readonly or not buffer.layout.is_c_contiguous or <size_t>buffer.layout.nbytes < size:
        raise ValueError(f"the allocator returned {buffer!r}, not {size:,} contiguous bytes that can be written")
    return buffer


def set_allocator(allocator):
    """Choose where the current context's device memory comes from, and return the earlier choice.

    It is a `MemoryPool`, or a function that takes a number of bytes and returns a CUDA array of any library with at
    least that many, or None for the context's own pool.
    """
    if not (allocator is None or isinstance(allocator, MemoryPool) or callable(allocator)):
        raise TypeError(f"an allocator is a MemoryPool, a function of a size or None, not {type(allocator).__name__}")
    cdef ContextState state = current_state()
    if isinstance(allocator, MemoryPool) and (<MemoryPool>allocator).state is not state:
        raise ValueError(f"the pool is of {allocator.context!r}, which is not the current context")
    with state.current():
        pool = <Pool>state.part(Pool)
    with cython.critical_section(pool):
        earlier, pool.replacement = pool.replacement, allocator
    return earlier
