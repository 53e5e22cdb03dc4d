# Captures that another library began.
#
# Nothing tells us of their beginning or their end. So a stream whose handle others know is asked before each use, and
# a private stream is made to join the capture as a witness: unlike theirs, it can be asked at any later time.

cdef list foreign_captures = []
cdef bint has_exposed_streams = False


class CaptureInProgress(Error):
    """A release that meets this is put off."""


cdef int fail_in_foreign_capture() except -1:
    raise CaptureInProgress(
        "cannot wait for the earlier work of a stream that another library is capturing. Do this after the capture."
    )


cdef void expose(StreamState stream) noexcept:
    global has_exposed_streams
    if <uintptr_t>stream.handle != LEGACY_STREAM:
        stream.is_exposed = has_exposed_streams = True


cdef int relax() except -2:
    """Allow this thread the calls that another library's capture may forbid. Return what `restore_mode` takes."""
    cdef cydriver.CUstreamCaptureMode mode = cydriver.CU_STREAM_CAPTURE_MODE_RELAXED
    if not has_exposed_streams:
        return -1
    with nogil:
        status = cydriver.cuThreadExchangeStreamCaptureMode(&mode)
    return -1 if status else <int>mode


cdef int restore_mode(int earlier) except -1:
    cdef cydriver.CUstreamCaptureMode mode = <cydriver.CUstreamCaptureMode>earlier
    if earlier >= 0:
        with nogil:
            cydriver.cuThreadExchangeStreamCaptureMode(&mode)
    return 0


cdef bint is_capturing(StreamState stream) except -1:
    """Ask the driver, which also knows of captures that we do not."""
    cdef cydriver.CUstreamCaptureStatus capturing = cydriver.CU_STREAM_CAPTURE_STATUS_NONE
    cdef bint pushed = stream.context.enter()
    try:
        with nogil:
            status = cydriver.cuStreamIsCapturing(stream.handle, &capturing)
    finally:
        leave(pushed)
    check(status, "cuStreamIsCapturing")
    return capturing != cydriver.CU_STREAM_CAPTURE_STATUS_NONE


cdef int notice_capture(StreamState stream) except -1:
    """Catch up with another library that has made a stream capture. The stream's handle must be valid."""
    if membership_of(stream) is not None or not is_capturing(stream):
        return 0
    point = capture_point(stream)
    cdef Capture capture = captures_by_id.get(point.id)
    if capture is not None:
        return capture.enrol(stream, None)
    capture = Capture()
    capture.id, capture.is_foreign = point.id, True
    pause_releases()
    try:
        with stream.context.current():
            capture.witness = witness_of(stream)
            keep_with_graph(<cydriver.CUgraph>point.graph, capture.kept_alive)
        capture.enrol(stream, None)
        captures_by_id[capture.id] = capture
        foreign_captures.append(capture)
    except BaseException:
        capture.end()
        resume_releases()
        raise
    return 0


cdef StreamHolder witness_of(StreamState stream):
    """Return a new stream that has forked from a capturing one, and joined it again. That adds no node."""
    cdef StreamHolder witness = private_stream(stream.context)
    cdef Marker marker = new_marker(stream.context, cydriver.CU_EVENT_DISABLE_TIMING, False)
    cdef StreamState first, second
    for first, second in ((stream, witness.state), (witness.state, stream)):
        with nogil:
            status = cydriver.cuEventRecord(marker.handle, first.handle)
        check(status, "cuEventRecord")
        with nogil:
            status = cydriver.cuStreamWaitEvent(second.handle, marker.handle, 0)
        check(status, "cuStreamWaitEvent")
    return witness


cdef int keep_with_graph(cydriver.CUgraph graph, dict kept_alive) except -1:
    """Have the driver empty `kept_alive` once the graph, its copies and their launches have all gone."""
    global has_callbacks
    cdef cydriver.CUuserObject kept
    cdef CUresult status = cydriver.CUDA_ERROR_UNKNOWN
    has_callbacks, let_go = True, kept_alive.clear
    Py_INCREF(let_go)
    try:
        with nogil:
            status = cydriver.cuUserObjectCreate(
                &kept, <void*>let_go, <cydriver.CUhostFn>run_once, 1, cydriver.CU_USER_OBJECT_NO_DESTRUCTOR_SYNC
            )
    finally:
        if status:
            Py_DECREF(let_go)
    check(status, "cuUserObjectCreate")
    with nogil:
        status = cydriver.cuGraphRetainUserObject(graph, kept, 1, cydriver.CU_GRAPH_USER_OBJECT_MOVE)
        if status:
            cydriver.cuUserObjectRelease(kept, 1)
    return check(status, "cuGraphRetainUserObject")


cdef bint has_foreign_capture(ContextState context) except -1:
    forget_ended_captures()
    return any([member[0] == context.id for each in list(foreign_captures) for member in (<Capture>each).members])


cdef void forget_ended_captures() noexcept:
    cdef Capture capture
    cdef StreamHolder witness
    for capture in list(foreign_captures) if may_call_driver() else ():
        with cython.critical_section(capture):
            witness = capture.witness
        try:
            if witness is None or is_capturing(witness.state):
                continue
        except KeyboardInterrupt:
            # It came while an error's text was made. Nothing can be raised from here, so it is delivered again.
            PyErr_SetInterrupt()
        except Error:
            pass  # It has gone with its context.
        with cython.critical_section(capture):
            if capture.witness is None:
                continue
            capture.witness = None
        foreign_captures.remove(capture)
        capture.end()
        end_pause()
