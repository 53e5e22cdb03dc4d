"""What is allowed during a capture. Most answers hold the status of a call, and then that of ending the capture."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

from cuda.bindings import driver
from probe import Question, status_of, statuses
from probe.objects import INVALID, device, recorded
from probe.operations import OPERATIONS
from support.device import cu, new_stream

GLOBAL, THREAD_LOCAL, RELAXED = cu.CUstreamCaptureMode


def on_another_thread(call):
    with ThreadPoolExecutor(1, initializer=cu.cuCtxSetCurrent, initargs=[cu.cuCtxGetCurrent()]) as thread:
        return thread.submit(call).result()


def during(prepare, mode=GLOBAL, blocking=False):
    stream = new_stream(blocking=blocking)
    call = prepare(stream)
    cu.cuStreamBeginCapture(stream, mode)
    answer = [status_of(call), status_of(partial(cu.cuStreamEndCapture, stream))]
    driver.cuStreamDestroy(stream)
    return answer


def fork(stream):
    side = new_stream()
    cu.cuStreamWaitEvent(side, recorded(stream), 0)
    cu.cuMemsetD8Async(device(), 0, 4, side)
    return side


def join_another_capture(stream):
    other = new_stream()
    cu.cuStreamBeginCapture(other, RELAXED)
    try:
        cu.cuStreamWaitEvent(stream, recorded(other), 0)
    finally:
        driver.cuStreamEndCapture(other)


def event_of_an_ended_capture():
    stream = new_stream()
    cu.cuStreamBeginCapture(stream, RELAXED)
    made = recorded(stream)
    cu.cuStreamEndCapture(stream)
    return made


# Each is given the capturing stream.
MISUSES = {
    "beginning again": lambda s: cu.cuStreamBeginCapture(s, RELAXED),
    "querying the stream": cu.cuStreamQuery,
    "asking about the legacy stream": lambda s: cu.cuStreamIsCapturing(0),
    "querying a captured event": lambda s: cu.cuEventQuery(recorded(s)),
    "waiting for a captured event": lambda s: cu.cuEventSynchronize(recorded(s)),
    "timing captured events": lambda s: cu.cuEventElapsedTime(recorded(s), recorded(s)),
    "a context waiting for a captured event": lambda s: cu.cuCtxWaitEvent(cu.cuCtxGetCurrent(), recorded(s)),
    "the legacy stream waiting for a captured event": lambda s: cu.cuStreamWaitEvent(0, recorded(s), 0),
    "a fork that never joins": fork,
    "ending on a fork": lambda s: cu.cuStreamEndCapture(fork(s)),
    "joining another capture": join_another_capture,
    "destroying the graph": lambda s: cu.cuGraphDestroy(cu.cuStreamGetCaptureInfo(s)[2]),
}
SETTINGS = {"global": {}, "relaxed": {"mode": RELAXED}, "relaxed and blocking": {"mode": RELAXED, "blocking": True}}


def misuse(call):
    return during(lambda stream: partial(call, stream), RELAXED, blocking=True)


def from_another_thread(call, mode):
    return during(lambda stream: partial(on_another_thread, partial(call, stream)), mode)


QUESTIONS = [
    *(
        Question(f"{name}, {setting}", partial(during, prepare, **options))
        for name, prepare in OPERATIONS.items()
        for setting, options in SETTINGS.items()
    ),
    *(Question(name, partial(misuse, call), alone=True) for name, call in MISUSES.items()),
    *(
        Question(f"{name} on another thread, {mode.name}", partial(from_another_thread, call, mode), alone=True)
        for name, call in {"allocating": lambda s: device(), "ending": cu.cuStreamEndCapture}.items()
        for mode in (GLOBAL, THREAD_LOCAL)
    ),
    *statuses({
        "an unknown mode": lambda: cu.cuStreamBeginCapture(new_stream(), INVALID),
        "capturing the legacy stream": lambda: cu.cuStreamBeginCapture(0, GLOBAL),
        "ending what never began": lambda: cu.cuStreamEndCapture(new_stream()),
        "querying an ended capture's event": lambda: cu.cuEventQuery(event_of_an_ended_capture()),
        "waiting for an ended capture's event": lambda: cu.cuStreamWaitEvent(0, event_of_an_ended_capture(), 0),
    }),
]  # fmt: skip
