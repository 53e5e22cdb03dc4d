"""Which calls wait for a kernel that is running. The kernel ends by itself, so none of them can hang."""

import time
from functools import partial

from probe import Question
from probe.objects import loaded
from probe.operations import OPERATIONS
from support.device import PAUSE, cu, launch, new_stream, pinned


def outlasts_a_kernel(prepare, stream, seconds):
    call, (flags, address) = prepare(stream), pinned(2)
    launch(loaded("pause", PAUSE), address, int(seconds * 1e9), stream=stream)
    try:
        call()
        return bool(flags[1])
    finally:
        flags[0] = 1
        cu.cuCtxSynchronize()


def waits(prepare, blocking):
    stream = new_stream(blocking=blocking)
    for _ in range(2):  # the first call may compile, or fill a cache
        call, start = prepare(stream), time.perf_counter()
        call()
        seconds = 0.05 + 3 * (time.perf_counter() - start)
        cu.cuCtxSynchronize()
    # A call that was merely held up by something else is not held up for longer the second time.
    return all(outlasts_a_kernel(prepare, stream, seconds * factor) for factor in (1, 6))


QUESTIONS = [
    Question(f"{name}, with a {kind} stream busy", partial(waits, prepare, kind == "blocking"))
    for name, prepare in OPERATIONS.items()
    for kind in ("blocking", "non-blocking")
]
