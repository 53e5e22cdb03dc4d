# The driver's events. Creating one costs about as much as recording it, so their handles are used again.

@cython.final
cdef class SpareEvents(ContextPart):
    """Handles by their flags."""


@cython.final
@cython.no_gc
@cython.freelist(16)
cdef class Marker:
    """A point in a stream. The garbage collector does not see it, so it lasts as long as anything refers to it."""

    cdef bint is_done(self) except -1:
        if self.context.closed:
            return True
        cdef bint pushed = self.context.enter()
        try:
            with nogil:
                status = cydriver.cuEventQuery(self.handle)
        finally:
            leave(pushed)
        return is_finished(status, "cuEventQuery")

    cdef int synchronize(self) except -1:
        cdef bint pushed = self.context.enter()
        try:
            with nogil:
                status = cydriver.cuEventSynchronize(self.handle)
        finally:
            leave(pushed)
        return check(status, "cuEventSynchronize")

    def __dealloc__(self):
        cdef SpareEvents spares = self.spares
        cdef EventRelease release
        if self.handle == NULL or self.context.closed:
            return
        if spares is not None and self.capture is None:
            with cython.critical_section(spares):
                if spares.counts[self.flags] < MOST_SPARE_EVENTS:
                    spares.handles[self.flags][spares.counts[self.flags]] = self.handle
                    spares.counts[self.flags] += 1
                    return
        release = EventRelease.__new__(EventRelease)
        release.context, release.handle, release.lease = self.context, self.handle, self.lease
        submit(release)


@cython.final
cdef class EventRelease(Release):
    cdef CUevent handle
    cdef LeaseEnd lease

    cdef bint attempt(self) except -1:
        with nogil:
            status = cydriver.cuEventDestroy(self.handle)
        check(status, "cuEventDestroy")
        return True


cdef Marker new_marker(ContextState context, unsigned int flags=cydriver.CU_EVENT_DISABLE_TIMING, bint reuse=True):
    """Return a marker in `context`. If it may `reuse` a handle, it must be recorded before it means anything."""
    cdef Marker marker = Marker.__new__(Marker)
    cdef SpareEvents spares
    cdef CUevent handle = NULL
    marker.context, marker.flags = context, flags
    if reuse:
        spares = marker.spares = <SpareEvents>context.part(SpareEvents)
        with cython.critical_section(spares):
            if spares.counts[flags]:
                spares.counts[flags] -= 1
                marker.handle = spares.handles[flags][spares.counts[flags]]
                return marker
    cdef bint pushed = context.enter()
    try:
        with nogil:
            status = cydriver.cuEventCreate(&handle, flags)
        check(status, "cuEventCreate")
        marker.handle = handle
    finally:
        leave(pushed)
    return marker


cdef Marker mark_all_work(ContextState context):
    """Record the work of every stream in `context`, those of other libraries included."""
    if has_foreign_capture(context):
        fail_in_foreign_capture()
    cdef Marker marker = new_marker(context)
    with context.current():
        try:
            with nogil:
                status = cydriver.cuCtxRecordEvent(context.handle, marker.handle)
        except RuntimeError:
            # Drivers before CUDA 12.5 lack the call.
            status = cydriver.CUDA_ERROR_NOT_SUPPORTED
        if status == cydriver.CUDA_ERROR_NOT_SUPPORTED:
            call(driver.cuCtxSynchronize)
            return new_marker(context, cydriver.CU_EVENT_DISABLE_TIMING, False)
    check(status, "cuCtxRecordEvent")
    return marker
