"""Waiting for an event without blocking asyncio's loop."""

from __future__ import annotations

from collections.abc import Generator
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .core import Event

_FIRST_POLL_SECONDS = 1e-5
_LONGEST_POLL_SECONDS = 2e-3


def until_done(event: Event) -> Generator[Any, None, None]:
    import asyncio

    # Polled, because a host callback would stall the stream until it got the GIL, and never runs after a fault.
    delay = _FIRST_POLL_SECONDS
    while not event.done:
        yield from asyncio.sleep(delay).__await__()
        delay = min(2 * delay, _LONGEST_POLL_SECONDS)
    # It returns at once, and frees what was waiting for this work.
    event.synchronize()
