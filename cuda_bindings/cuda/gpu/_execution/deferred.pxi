# Give things back to the driver when that is safe.
#
# A destructor can run anywhere: in a stream callback or a forked child, where driver calls are forbidden, or during a
# graph capture, which they would break. So destructors only submit a Release, which runs at the next safe moment.

cdef extern from *:
    """
    static _Thread_local int tenon_own_visits;
    """
    int own_visits "tenon_own_visits"

cdef enum:
    MOST_FAILURES = 3

cdef object due = deque()
cdef object waiting = deque()
cdef object failed = deque()
cdef bint may_have_queued = False  # in `due` or `waiting`, which is quicker to ask than they are
# A visit is a call on a stream that may be another thread's, to free something or to record a marker. A capture does
# not begin during one.
cdef int visits = 0
cdef int pauses = 0
cdef object counters_lock = object()


cdef class Release:
    """Something to give back in `context`. It is dropped if that goes first. Some need no context."""

    cdef bint attempt(self) except -1:
        """Give it back, or return False if it must wait. After an exception it is attempted again."""
        return True


cdef bint begin_visit(bint is_release) noexcept:
    global visits, own_visits
    if is_release and (own_visits or not may_call_driver()):
        return False
    if pauses and len(foreign_captures):
        forget_ended_captures()
    with cython.critical_section(counters_lock):
        if is_release and pauses:
            return False
        visits += 1
    own_visits += 1
    return True


cdef void end_visit() noexcept:
    global visits, own_visits
    own_visits -= 1
    with cython.critical_section(counters_lock):
        visits -= 1


cdef bint others_are_visiting() noexcept:
    with cython.critical_section(counters_lock):
        return visits > own_visits


cdef int wait_for_visits() except -1:
    # Two visitors must not wait for each other.
    while not own_visits and others_are_visiting():
        time.sleep(1e-5)
    return 0


cdef void submit(Release release) noexcept:
    """Run `release` now if that is safe, and otherwise later."""
    if forked or not interpreter_is_running() or (release.context is not None and release.context.closed):
        return
    if not begin_visit(True):
        put(due, release)
        return
    cdef Py_ssize_t earlier = len(waiting) if may_have_queued else 0
    release_now(release)
    if may_have_queued:
        run_queued(earlier, False)
    end_visit()


cdef inline void collect(bint thorough) noexcept:
    """Run the releases that are due. Unless `thorough`, stop at the first that must wait longer."""
    if may_have_queued and begin_visit(True):
        run_queued(len(waiting), thorough)
        end_visit()


cdef int put(queue, Release release) except -1:
    global may_have_queued
    queue.append(release)
    with cython.critical_section(counters_lock):
        may_have_queued = True
    return 0


cdef Release take(queue):
    try:
        return queue.popleft() if len(queue) else None
    except IndexError:
        return None


cdef void run_queued(Py_ssize_t most_waiting, bint thorough) noexcept:
    global may_have_queued
    cdef Release release
    while True:
        # Letting go of one may submit others.
        release = None
        release = take(due)
        if release is not None:
            release_now(release)
            continue
        if most_waiting == 0 or not len(waiting):
            break
        most_waiting -= 1
        release = take(waiting)
        if release is not None and not finish(release):
            put(waiting, release)
            most_waiting = most_waiting if thorough else 0
    with cython.critical_section(counters_lock):
        may_have_queued = len(due) or len(waiting)


cdef void release_now(Release release) noexcept:
    if not finish(release):
        put(waiting, release)


cdef bint finish(Release release) noexcept:
    """Attempt a release, and return whether there is no more to do."""
    cdef bint finished = False, pushed = False
    cdef int mode = -1
    if release.context is not None and release.context.closed:
        return True
    try:
        if release.context is not None:
            if not is_safe_to_enter(release.context):
                return False
            pushed = release.context.enter()
        try:
            if has_exposed_streams:
                mode = relax()
            finished = release.attempt()
        finally:
            restore_mode(mode)
            leave(pushed)
    except CaptureInProgress:
        pass
    except KeyboardInterrupt:
        # It came while another library's code ran. Nothing can be raised from here, so it is delivered again.
        PyErr_SetInterrupt()
    except BaseException as error:
        return finished or give_up(release, error)
    return finished


cdef bint give_up(Release release, error) noexcept:
    if release.context is not None and release.context.closed:
        return True
    release.failures += 1
    if release.failures < MOST_FAILURES:
        return False
    # Work may still need what it holds, so it is kept.
    failed.append(release)
    # A kernel's fault is reported by the user's next call.
    if release.failures == MOST_FAILURES and not (isinstance(error, CudaError) and means_fault(error.code)):
        PyErr_SetObject(type(error), error)
        PyErr_WriteUnraisable(<PyObject*>release)
    return True


cdef int retry_failed_releases() except -1:
    for _ in range(len(failed)):
        release = take(failed)
        if release is not None:
            put(due, release)
    return 0


cdef bint releases_are_paused() noexcept:
    if len(foreign_captures):
        forget_ended_captures()
    return pauses > 0


cdef int pause_releases() except -1:
    """Run no release, in any thread, until `resume_releases`."""
    global pauses
    with cython.critical_section(counters_lock):
        pauses += 1
    try:
        wait_for_visits()
    except BaseException:
        resume_releases()
        raise
    return 0


cdef void end_pause() noexcept:
    global pauses
    with cython.critical_section(counters_lock):
        pauses -= 1


cdef void resume_releases() noexcept:
    end_pause()
    collect(True)
