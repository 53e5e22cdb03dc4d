# When this thread may call the driver, what a status means, and calls from the driver's threads back into Python.

cdef extern from "Python.h":
    PyObject* PyObject_CallNoArgs(PyObject* function)
    void PyErr_SetObject(object kind, object error)
    void PyErr_WriteUnraisable(PyObject* source)

cdef extern from *:
    """
    static _Thread_local int tenon_in_callback;
    """
    int in_callback "tenon_in_callback"

cdef int devices_seen = -1  # until the driver has started
cdef bint started = False
cdef bint forked = False
cdef bint has_callbacks = False  # which spares most programs the look at a thread's own variable


cdef int fail(CUresult status, str call) except -1:
    raise error_for(<int>status, call)


cdef bint means_no_context(CUresult status) noexcept:
    return status in (
        cydriver.CUDA_ERROR_CONTEXT_IS_DESTROYED,
        cydriver.CUDA_ERROR_INVALID_CONTEXT,
        cydriver.CUDA_ERROR_INVALID_VALUE,
    )


cdef bint means_fault(CUresult status) noexcept:
    """Return whether a kernel has broken the context, so that every call in it fails."""
    return <int>status in FAULTS


cdef bint is_finished(CUresult status, str query) except -1:
    if status != cydriver.CUDA_ERROR_NOT_READY:
        check(status, query)
    return status == 0


def _after_fork():
    global forked
    forked = started


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)


cdef inline bint may_call_driver() noexcept:
    return not forked and not (has_callbacks and in_callback)


cpdef int require_driver() except -1:
    """Raise unless this thread may call the driver."""
    if forked:
        raise Error(f"CUDA cannot be used in a process forked after it started. {SPAWN_ADVICE}")
    if in_callback:
        raise Error("CUDA cannot be used inside a stream callback. Hand the work to another thread.")
    return 0


cpdef int device_count() except -1:
    """Start the driver if need be, and return the number of devices."""
    global devices_seen, started
    require_driver()
    if devices_seen < 0:
        started = True
        call(driver.cuInit, 0)
        devices_seen = call(driver.cuDeviceGetCount)
    return devices_seen


cpdef int checked_ordinal(device) except -1:
    """Return the ordinal of a device that exists."""
    ordinal, count = operator.index(device), device_count()
    if not 0 <= ordinal < count:
        raise IndexError(f"there is no device {ordinal}: this process sees {count}. Check CUDA_VISIBLE_DEVICES.")
    return ordinal


cdef void run_python(void* function, bint once) noexcept with gil:
    # Cython's own report of an unraisable exception would print it twice, and obey a SystemExit.
    cdef PyObject* result = PyObject_CallNoArgs(<PyObject*>function)
    if result == NULL:
        PyErr_WriteUnraisable(<PyObject*>function)
    Py_XDECREF(result)
    if once:
        Py_DECREF(<object>function)


cdef void run_callback(void* function, bint once) noexcept nogil:
    global in_callback
    if interpreter_is_running():
        # Set before the GIL is taken, because any Python code may start a collection that frees device memory.
        in_callback += 1
        run_python(function, once)
        in_callback -= 1


cdef void run_once(void* function) noexcept nogil:
    run_callback(function, True)


cdef void run_on_each_replay(void* function) noexcept nogil:
    run_callback(function, False)


cdef int launch_callback(CUstream stream, function, bint once) except -1:
    """Queue a call of `function`. Unless it runs only `once`, the caller keeps it alive."""
    global has_callbacks
    has_callbacks = True
    cdef cydriver.CUhostFn entry = <cydriver.CUhostFn>(run_once if once else run_on_each_replay)
    cdef CUresult status = cydriver.CUDA_ERROR_UNKNOWN
    if once:
        Py_INCREF(function)
    try:
        with nogil:
            status = cydriver.cuLaunchHostFunc(stream, entry, <void*>function)
    finally:
        if once and status:
            Py_DECREF(function)
    return check(status, "cuLaunchHostFunc")
