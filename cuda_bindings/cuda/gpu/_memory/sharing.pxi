# Arrays that other processes can open. _execution/lending.py tells each side of the other.

@cython.final
cdef class SharedMemory(Memory):
    """What all of a process's arrays over one shareable block have in common.

    A request from another process can revive it while it waits for its work. So the driver's memory is its `owner`,
    which goes only once it has really gone.
    """

    cdef object claim
    cdef LeaseEnd lease  # if it is another process's
    cdef object __weakref__

    @property
    def is_available(self):
        return not self.context.closed

    cdef int require_owner(self) except -1:
        if self.lease is not None:
            self.lease.require_owner()
        return 0

    def __cinit__(self):
        self.prepares_each_use = True

    cdef StreamState use(self, StreamState stream):
        self.require_owner()
        return Memory.use(self, stream)

    cdef int gather_on(self, StreamState stream) except -1:
        self.require_owner()
        return Memory.gather_on(self, stream)


@cython.final
cdef class OpenedMemory(Memory):
    """A mapping of another process's memory. Its `owner` is the lease."""

    cdef int free(self) except -1:
        if self.address == 0:
            return 0
        with nogil:
            status = cydriver.cuIpcCloseMemHandle(self.address)
        return check(status, "cuIpcCloseMemHandle")


cdef SharedMemory shared_over(Memory block, claim):
    from .._execution import lending

    cdef SharedMemory memory = SharedMemory.__new__(SharedMemory)
    block.is_exposed = True
    place(memory, block.context, DEVICE)
    memory.owner, memory.address, memory.claim = block, block.address, claim
    lending.reserve_when_sent(Array)
    lending.remember(claim, memory)
    return memory


cdef Memory allocate_shareable(size_t size, StreamState stream):
    cdef cydriver.CUipcMemHandle handle
    require_sharing(stream.context)
    # No handle can be had for no memory.
    cdef Memory block = allocate_plain(size or 1, DEVICE, stream)
    with nogil:
        status = cydriver.cuIpcGetMemHandle(&handle, block.address)
    check(status, "cuIpcGetMemHandle")
    return shared_over(block, offer("array", stream.context, (<char*>&handle)[:sizeof(handle)]))


cdef SharedMemory open_shared_memory(claim, ticket):
    from .._execution import lending

    cdef cydriver.CUipcMemHandle handle
    cdef CUdeviceptr address = 0
    cdef OpenedMemory block = OpenedMemory.__new__(OpenedMemory)
    cdef LeaseEnd lease = take_lease(claim, ticket)
    cdef ContextState context = primary_state(lending.ordinal_of(claim))
    memcpy(&handle, <const char*>claim.handle, min(sizeof(handle), <size_t>len(claim.handle)))
    with context.current():
        place(block, context, DEVICE)
        with nogil:
            status = cydriver.cuIpcOpenMemHandle(&address, handle, cydriver.CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS)
        if status:
            lease.require_owner()
        check(status, "cuIpcOpenMemHandle")
        block.address, block.owner = address, lease
        memory = shared_over(block, claim)
    memory.lease = lease
    return memory


cdef tuple reduce_shareable(Array array):
    cdef SharedMemory memory = <SharedMemory>array.open_memory()
    cdef Layout layout = array.layout
    refuse_current_capture("hand an array to another process")
    memory.require_owner()
    # The other process cannot wait for our streams.
    memory.synchronize()
    offset = <int64_t>(layout.address - memory.address)
    return open_array, (memory.claim, offset, layout.shape, layout.strides, layout.dtype)


def open_array(claim, int64_t offset, tuple shape not None, tuple strides not None, dtype, ticket=None):
    """Unpickle a shareable array."""
    from .._execution import lending
    from .._execution.core import device_count

    device_count()
    cdef SharedMemory memory = lending.find(claim, ticket) or open_shared_memory(claim, ticket)
    return array_of(memory, described(memory.address + offset, shape, strides, checked_dtype(dtype)), False)
