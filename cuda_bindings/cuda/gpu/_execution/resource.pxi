# Things that queued work needs: they are given back only after every stream that used them has moved on.

cdef enum:
    FEWEST_USERS_TO_PRUNE = 8
    LOG_BYTES = 1 << 14


cdef class Resource(Release):
    """Something in `context` that `free` gives back once it is unreferenced and idle.

    A new kind overrides `free`, and keeps what it depends on in `owner`. Whoever queues work with it calls `use`.
    """

    cdef StreamState use(self, StreamState stream):
        """Call before queueing work that needs this. Return a stream that must then wait for that work, or None."""
        if self.context.closed:
            self.context.require_open()
        capture = stream.capture()
        if capture is not None:
            capture.hold(self)
            if capture.is_foreign:
                self.admit(stream)
        elif self.last_user is not stream:
            self.add_user(stream)
        return None

    cdef int add_user(self, StreamState stream) except -1:
        if self.users is None or stream not in self.users:
            self.admit(stream)
        stream.is_remembered = True
        with cython.critical_section(self):
            if self.last_user is None and self.users is None:
                self.last_user = stream
                return 0
        cdef set fresh = set() if self.users is None else None
        with cython.critical_section(self):
            if self.users is None:
                fresh.add(self.last_user)
                self.users, self.prune_at = fresh, FEWEST_USERS_TO_PRUNE
            self.users.add(stream)
            self.last_user = stream
        if len(self.users) >= self.prune_at:
            forget_finished(self.users)
            # Doubling keeps the time linear however many streams stay open.
            self.prune_at = max(<Py_ssize_t>FEWEST_USERS_TO_PRUNE, 2 * len(self.users))
        return 0

    cdef int admit(self, StreamState stream) except -1:
        """Prepare for a stream's first use, or for a use in another library's capture."""
        return 0

    cdef list markers(self, StreamState except_for):
        """Return markers that together cover all the work that we have queued with this resource."""
        cdef StreamState user
        with cython.critical_section(self):
            user, users = self.last_user, self.users
        if users is None:
            return [] if user is None or user is except_for or user.context.closed else [user.marker()]
        return [user.marker() for user in list(users) if user is not except_for and not user.context.closed]

    cdef list final_markers(self):
        markers = self.markers(None)
        if self.is_exposed:
            markers.append(mark_all_work(self.context))
        return markers

    cdef int free(self) except -1:
        return 0

    cdef bint attempt(self) except -1:
        if self.awaited is None:
            self.awaited = self.final_markers()
        for marker in reversed(self.awaited):
            if not (<Marker>marker).is_done():
                return False
            # Unlike pop(), this is harmless if another thread has just removed the one marker of a shared list.
            del self.awaited[-1:]
        self.free()
        return True

    def __del__(self):
        if self.context is not None:
            submit(self)


cdef int forget_finished(set users) except -1:
    cdef StreamState user
    for user in list(users):
        if user.context.closed or (user.last_marker is not None and user.marker().is_done()):
            users.discard(user)
    return 0


cdef class LoadedImage(Resource):
    """PTX, a cubin or a fatbin in one context. It is unloaded once nothing needs it."""

    def __init__(self, ContextState context not None, bytes image not None, name):
        cdef char log[LOG_BYTES]
        cdef cydriver.CUjit_option[2] options = [
            cydriver.CU_JIT_ERROR_LOG_BUFFER, cydriver.CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES
        ]
        cdef void* values[2]
        values[:] = [<void*>log, <void*><uintptr_t>(LOG_BYTES - 1)]
        cdef const char* data = image
        log[0] = log[LOG_BYTES - 1] = 0
        with context.current():
            mode = relax()
            try:
                with nogil:
                    status = cydriver.cuModuleLoadDataEx(&self.module, data, 2, options, values)
            finally:
                restore_mode(mode)
            if status == 0:
                self.context = context
                return
        detail = f"Could not load {name}.\n{log.decode('utf-8', 'replace')}".strip()
        raise error_for(<int>status, "cuModuleLoadDataEx").with_detail(detail)

    @property
    def handle(self):
        return <uintptr_t>self.module

    cdef int free(self) except -1:
        with nogil:
            status = cydriver.cuModuleUnload(self.module)
        return check(status, "cuModuleUnload")
