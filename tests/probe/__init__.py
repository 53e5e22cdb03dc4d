"""Questions for a device, whose recorded answers check the simulator. docs/gpu-kit.rst says how to add one."""

import functools
from collections.abc import Callable
from typing import NamedTuple

from support.device import Failed

ACCEPTED = "accepted"


class Question(NamedTuple):
    """`ask` returns something that JSON can hold, and that is the same in every run. A failed call is an answer too.

    Questions share a process and its primary context. One that is `alone` gets its own, and one that is `cold` gets its
    own before cuInit.
    """

    name: str
    ask: Callable[[], object]
    alone: bool = False
    cold: bool = False


def answer_of(call):
    """Return what `call` returns, or the function that failed and its status."""
    try:
        return call()
    except Failed as failure:
        return f"{failure.call}: {failure}"


def status_of(call):
    return answer_of(lambda: (call(), ACCEPTED)[1])


def statuses(calls, **isolation):
    """Return a question for each of some named calls: is it accepted, and if not, with which status?"""
    return [Question(name, functools.partial(status_of, call), **isolation) for name, call in calls.items()]
