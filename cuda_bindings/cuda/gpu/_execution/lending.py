"""Who has another process's memory or event open, and whether its owner is still there.

CUDA leaves it undefined to free what another process has open, or to use what has been freed, and tells neither side.
So a borrower holds a local connection to the owner, who keeps the thing until that ends. The system ends it when either
process exits, for whatever reason.
"""

from __future__ import annotations

import contextlib
import functools
import os
import queue
import threading
import time
import weakref
from collections.abc import Callable
from multiprocessing.connection import Client, Connection, Listener
from multiprocessing.reduction import ForkingPickler
from typing import Any, NamedTuple

from ..errors import ClosedError
from .device import Device, devices

_TOKEN_BYTES = 16
_NO_TICKET = bytes(_TOKEN_BYTES)
# A request is one of these, a token and a ticket.
_OPEN, _RESERVE = b"o", b"r"

_starting = threading.Lock()
_address: str | None = None
_known: dict[bytes, weakref.ref[Any]] = {}  # what this process has lent or borrowed, by its token
_lent: dict[Connection, Any] = {}
_in_transit: dict[bytes, Any] = {}  # by ticket: what was sent through multiprocessing, and has not been opened
_to_close: queue.SimpleQueue[Connection] = queue.SimpleQueue()


class Claim(NamedTuple):
    """What a pickle holds of something shareable."""

    noun: str
    process: int
    address: str
    token: bytes
    device: bytes  # its UUID, since processes may number devices differently
    handle: bytes


class Lease:
    """A borrower's connection to the owner."""

    def __init__(self, claim: Claim, ticket: bytes | None) -> None:
        _start_closing()
        self._claim = claim
        self._connection = _request(claim, _OPEN, ticket or _NO_TICKET)
        # For destructors, which must run no bytecode, as closing the connection themselves would.
        self.end: Callable[[], None] = functools.partial(_to_close.put, self._connection)

    def require_owner(self) -> None:
        """Raise if the owner has gone. It sends nothing more, so there is something to read only then."""
        with contextlib.suppress(BrokenPipeError):
            if not self._connection.poll():
                return
        raise _owner_has_gone(self._claim)


def offer(noun: str, ordinal: int, handle: bytes) -> Claim:
    """Return a new claim, which other processes can open once it is given to `remember`."""
    return Claim(noun, os.getpid(), _listening_address(), os.urandom(_TOKEN_BYTES), Device(ordinal).uuid.bytes, handle)


def remember(claim: Claim, shared: object) -> None:
    _known[claim.token] = weakref.ref(shared, functools.partial(_known.pop, claim.token))


def recall(token: bytes) -> Any:
    """Return what a token stands for, if this process has it."""
    reference = _known.get(token)
    shared = None if reference is None else reference()
    return shared if shared is not None and shared.is_available else None


def find(claim: Claim, ticket: bytes | None) -> Any:
    """Return what a claim stands for, or None if it must be opened."""
    shared = recall(claim.token)
    if claim.address == _address:
        _in_transit.pop(ticket or _NO_TICKET, None)
        if shared is None:
            raise _was_freed(claim)
    elif shared is not None:
        _to_close.put(_request(claim, _OPEN, ticket or _NO_TICKET))
    return shared


def reserve(claim: Claim) -> bytes:
    """Have the owner keep something until the ticket that this returns is used."""
    ticket = os.urandom(_TOKEN_BYTES)
    if claim.address == _address:
        _in_transit[ticket] = find(claim, None)
    else:
        _to_close.put(_request(claim, _RESERVE, ticket))
    return ticket


def reserve_when_sent(kind: type) -> None:
    """Make multiprocessing keep an object of `kind` until it is received, so that the sender may drop it at once."""
    ForkingPickler.register(kind, _reduce_for_sending)


def lent() -> list[Any]:
    """Return what other processes have open."""
    return list(_lent.copy().values())


def ordinal_of(claim: Claim) -> int:
    for device in devices:
        if device.uuid.bytes == claim.device:
            return device.ordinal
    raise ValueError(
        f"the {claim.noun} of process {claim.process} is on a device that this process does not see. "
        "Check CUDA_VISIBLE_DEVICES."
    )


def _reduce_for_sending(shared: Any) -> tuple[Any, ...]:
    rebuild, arguments = shared.__reduce__()
    if isinstance(arguments[0], Claim):
        arguments = (*arguments, reserve(arguments[0]))
    return rebuild, arguments


def _owner_has_gone(claim: Claim) -> ClosedError:
    return ClosedError(
        f"the {claim.noun} has gone with its owner, process {claim.process}, which has exited. "
        "The process that made it must outlive its use in others."
    )


def _was_freed(claim: Claim) -> ClosedError:
    return ClosedError(
        f"the {claim.noun} has gone: its owner, process {claim.process}, closed or dropped it. "
        "Keep it until it has been unpickled."
    )


def _request(claim: Claim, verb: bytes, ticket: bytes) -> Connection:
    try:
        connection = Client(claim.address)
        connection.send_bytes(verb + claim.token + ticket)
        is_granted = connection.recv_bytes()
    except (FileNotFoundError, ConnectionError, EOFError):
        raise _owner_has_gone(claim) from None
    if not is_granted:
        raise _was_freed(claim)
    return connection


def _in_background(function: Callable[..., None], *arguments: object) -> None:
    threading.Thread(target=function, args=arguments, name="cuda.gpu sharing", daemon=True).start()


@functools.cache
def _start_closing() -> None:
    _in_background(_close_connections)


def _close_connections() -> None:
    while True:
        _to_close.get().close()


def _listening_address() -> str:
    global _address
    with _starting:
        if _address is None:
            listener = Listener(backlog=128)
            _in_background(_accept, listener)
            _address = str(listener.address)
        return _address


def _accept(listener: Listener) -> None:
    while True:
        try:
            _in_background(_serve, listener.accept())
        except (OSError, RuntimeError):
            time.sleep(0.1)  # Out of descriptors or threads, until a borrower lets go.


def _serve(connection: Connection) -> None:
    try:
        with connection, contextlib.suppress(EOFError, OSError):
            is_granted = _grant(connection, connection.recv_bytes(1 + 2 * _TOKEN_BYTES))
            connection.send_bytes(b"y" if is_granted else b"")
            connection.recv_bytes(0)
    finally:
        _lent.pop(connection, None)


def _grant(connection: Connection, request: bytes) -> bool:
    verb, token, ticket = request[:1], request[1:-_TOKEN_BYTES], request[-_TOKEN_BYTES:]
    shared = recall(token)
    if shared is not None and verb == _RESERVE:
        _in_transit[ticket] = shared
    elif shared is not None:
        _lent[connection] = shared
        _in_transit.pop(ticket, None)
    return shared is not None
