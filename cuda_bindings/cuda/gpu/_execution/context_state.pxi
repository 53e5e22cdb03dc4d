# The driver's side of a context: which one is current, whether it still exists, and what other modules keep in it.
#
# Programs, and the other things that only cache something in a context, refer to its state and not to the public
# Context, so that an unreferenced Context is destroyed.

cdef dict states_by_id = {}
cdef dict primaries = {}


cdef class ContextPart:
    """What one module keeps for each context. `ContextState.part` makes it on first use."""

    cdef int start(self, ContextState context) except -1:
        return 0

    cdef int refuse_close(self, Context context) except -1:
        return 0

    cdef int close(self) except -1:
        """Give back what the driver would not destroy with the context, which may have gone already."""
        return 0

    cdef int trim(self) except -1:
        return 0

    cdef int share_with(self, int ordinal) except -1:
        return 0

    cdef bint is_disposable(self) noexcept:
        """Return whether to drop it once nothing of ours is left in another library's context."""
        return False


@cython.final
cdef class ContextState:
    def __cinit__(self):
        self.peers, self.accessors, self.parts = set(), set(), {}

    def __dealloc__(self):
        free(self.witness_block)

    cpdef Context public(self):
        """Return the Context that users see."""
        cdef Context context, made = None
        if self.primary is not None:
            return self.primary
        while True:
            with cython.critical_section(self):
                context = None if self.public_reference is None else self.public_reference()
                if context is None and made is not None:
                    made.state, self.public_reference, context = self, reference, made
                    # Left to the garbage collector, so that a loop over temporary arrays does not remake its pool.
                    made.itself = made
            if context is not None:
                if context is made and self.is_foreign and not self.closed:
                    add_witness(self)
                return context
            made = Context.__new__(Context)
            reference = reference_to(made)

    def current(self):
        """Return a context manager within which driver calls go to this context."""
        cdef Activation activation = Activation.__new__(Activation)
        activation.context = self
        return activation

    cpdef int require_open(self) except -1:
        if self.closed:
            raise ClosedError(
                f"the context on device {self.ordinal} was closed or reset, with everything in it. Make new objects."
            )
        return 0

    cdef ContextPart part(self, type kind):
        cdef ContextPart part = <ContextPart>self.parts.get(kind)
        if part is None:
            self.require_open()
            part = kind()
            part.start(self)
            part = self.parts.setdefault(kind, part)
        return part

    cdef bint enter(self) except -1:
        """Make the context current, and return what `leave` takes."""
        if may_call_driver() and not self.closed and is_current(self):
            return False
        self.push()
        return True

    cdef int push(self) except -1:
        cdef unsigned long long current = 0
        cdef CUresult status
        require_driver()
        self.require_open()
        if not has_been_destroyed(self):
            with nogil:
                status = cydriver.cuCtxPushCurrent(self.handle)
            if status == 0:
                status = cydriver.cuCtxGetId(NULL, &current)
                # A kernel's fault says nothing of the context's identity, and the next call reports it.
                if (current == self.id) if status == 0 else not means_no_context(status):
                    return 0
                pop_context()
            elif not means_no_context(status):
                fail(status, "cuCtxPushCurrent")
        # Another library has reset or destroyed it.
        self.forget()
        return self.require_open()

    cdef int synchronize(self) except -1:
        cdef bint pushed = self.enter()
        try:
            with nogil:
                status = cydriver.cuCtxSynchronize()
        finally:
            leave(pushed)
        check(status, "cuCtxSynchronize")
        collect(True)
        return 0

    cdef int trim(self) except -1:
        retry_failed_releases()
        self.synchronize()
        # The first wait let more memory be freed, in stream order.
        self.synchronize()
        with self.current():
            for part in list(self.parts.values()):
                (<ContextPart>part).trim()
        return 0

    cdef int shut_down(self) except -1:
        """Prepare for the destruction of the context."""
        cdef bint pushed = False
        require_driver()
        for part in list(self.parts.values()):
            (<ContextPart>part).refuse_close(self.public())
        try:
            try:
                pushed = self.enter()
                self.synchronize()
            except (CudaError, ClosedError):
                pass  # A context that a kernel has broken must still close.
            pause_releases()
            try:
                self.forget()
            finally:
                resume_releases()
        finally:
            leave(pushed)
        return 0

    cdef int forget(self) except -1:
        self.closed = True
        states_by_id.pop(self.id, None)
        for kind in list(self.parts):
            part = self.parts.pop(kind, None)
            if part is not None:
                (<ContextPart>part).close()
        return 0


@cython.final
cdef class Activation:
    cdef ContextState context
    cdef bint pushed

    def __enter__(self):
        self.pushed = self.context.enter()

    def __exit__(self, kind, error, traceback):
        pushed, self.pushed = self.pushed, False
        leave(pushed)

    def __dealloc__(self):
        # Ctrl-C can skip __exit__: see entering.py, whose bytecode must not run here.
        leave(self.pushed)


cdef inline bint is_current(ContextState context) except -1:
    cdef unsigned long long current = 0
    # Handles are reused, but ids are not. The call reads the thread's own state, and so cannot block.
    return cydriver.cuCtxGetId(NULL, &current) == 0 and current == context.id


cdef int pop_context() except -1:
    cdef CUcontext popped
    with nogil:
        cydriver.cuCtxPopCurrent(&popped)
    return 0


cdef uint64_t id_of(CUcontext handle) except? 0:
    cdef unsigned long long value = 0
    with nogil:
        status = cydriver.cuCtxGetId(handle, &value)
    check(status, "cuCtxGetId")
    return value


cdef ContextState new_state(CUcontext handle, int ordinal):
    cdef ContextState state = ContextState.__new__(ContextState)
    state.handle, state.ordinal = handle, ordinal
    state.id = state.memory_id = id_of(handle)
    return state


cdef ContextState primary_state(int ordinal):
    """Return a device's primary context, which stays retained until the device is reset."""
    cdef CUcontext handle = NULL
    cdef ContextState state = primaries.get(ordinal)
    require_driver()
    if state is not None:
        try:
            leave(state.enter())
            return state
        except ClosedError:
            pass
    with nogil:
        status = cydriver.cuDevicePrimaryCtxRetain(&handle, ordinal)
    check(status, "cuDevicePrimaryCtxRetain")
    made = new_state(handle, ordinal)
    state = states_by_id.setdefault(made.id, made)
    if state is not made:
        with nogil:
            cydriver.cuDevicePrimaryCtxRelease(ordinal)
    context = state.public()
    with cython.critical_section(state):
        if state.primary is None:
            state.primary = context
    primaries[ordinal] = state
    return state


cdef ContextState state_from_handle(CUcontext handle):
    """Return the state of a live context, which another library may own."""
    cdef ContextState state = states_by_id.get(id_of(handle))
    if state is not None:
        return state
    with nogil:
        status = cydriver.cuCtxPushCurrent(handle)
    check(status, "cuCtxPushCurrent")
    try:
        ordinal = int(call(driver.cuCtxGetDevice))
        # Asking first avoids creating a primary context only to compare with it.
        if call(driver.cuDevicePrimaryCtxGetState, ordinal)[1] and primary_state(ordinal).handle == handle:
            return primary_state(ordinal)
        state = new_state(handle, ordinal)
        state.is_foreign = True
        if regular_context_of(<CUstream>LEGACY_STREAM) != handle:
            # A green context, which uses the primary one's memory.
            state.memory_id = primary_state(ordinal).id
        return states_by_id.setdefault(state.id, state)
    finally:
        pop_context()


cdef CUcontext regular_context_of(CUstream stream) except? NULL:
    """Return a stream's context, or the primary one in place of a green context."""
    cdef CUcontext handle = NULL
    cdef cydriver.CUgreenCtx green
    try:
        with nogil:
            status = cydriver.cuStreamGetCtx_v2(stream, &handle, &green)
    except RuntimeError:
        # Drivers before CUDA 12.5 lack the call.
        with nogil:
            status = cydriver.cuStreamGetCtx(stream, &handle)
    check(status, "cuStreamGetCtx")
    return handle


cpdef ContextState current_state():
    """Return the state of `current_context()`."""
    cdef Stream stream = scoped_stream()
    if stream is None:
        return drivers_current_state()
    stream.state.context.require_open()
    return stream.state.context


cdef ContextState drivers_current_state():
    cdef unsigned long long current = 0
    cdef CUcontext handle = NULL
    cdef ContextState state
    if devices_seen < 0 or not may_call_driver():
        device_count()
    identified = cydriver.cuCtxGetId(NULL, &current)
    if identified == 0:
        state = <ContextState>states_by_id.get(current)
        if state is not None:
            return state
    check(cydriver.cuCtxGetCurrent(&handle), "cuCtxGetCurrent")
    ordinal = None if handle else 0
    # A primary context stays current when it is reset, and must then be retained again.
    for state in list(primaries.values()):
        if state.handle == handle:
            ordinal = state.ordinal
    if ordinal is None:
        if means_no_context(identified):
            raise ClosedError("the current context was closed. Leave its `with` block, or enter another context.")
        return state_from_handle(handle)
    state = primary_state(ordinal)
    with nogil:
        status = cydriver.cuCtxSetCurrent(state.handle)
    check(status, "cuCtxSetCurrent")
    return state
