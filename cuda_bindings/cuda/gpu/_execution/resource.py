"""Things that queued work needs: they are given back only after every stream that used them has moved on."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Callable

from .. import _core
from . import deferred
from .context import Context
from .event import Event, Marker
from .stream_state import Queue

_USERS_BEFORE_PRUNING = 8


class Resource(_core.ResourceBase):
    """Something in `context` that `free` gives back once it is unreferenced and idle."""

    def __init__(self, context: Context, free: Callable[[], object]) -> None:
        self.context = context
        self.free = free
        self.users = []
        # Set once work that we cannot see may use it.
        self.escaped = False

    def use(self, queue: Queue) -> None:
        """Call before queueing work that needs this resource."""
        self.context._require_open()
        if queue.capture is not None:
            queue.capture.hold(self)
        elif queue not in self.users:
            self.admit(queue)
            if len(self.users) >= _USERS_BEFORE_PRUNING:
                self._forget_finished_users()
            self.users.append(queue)

    def admit(self, queue: Queue) -> None:
        """Prepare for a queue's first use of this resource."""

    def after_use(self, queue: Queue) -> None:
        """Call after queueing work that needs this resource."""

    def _forget_finished_users(self) -> None:
        for user in list(self.users):
            marker = user.last_marker if user.closed else None
            if user.context._closed or (marker is not None and not marker.closed and marker.done):
                with contextlib.suppress(ValueError):
                    self.users.remove(user)

    def markers(self, except_for: Queue | None = None) -> list[Event]:
        """Return events that together cover all the work that we have queued on this resource."""
        return [user.marker() for user in list(self.users) if user is not except_for and not user.context._closed]

    def final_markers(self) -> list[Event]:
        markers = self.markers()
        return [*markers, Marker().record_all_work(self.context)] if self.escaped else markers

    def retire(self) -> None:
        """Arrange for `free` to be called."""
        markers = self.final_markers()
        deferred.submit_when(self.context, lambda: all(each.closed or each.done for each in markers), self.free)

    def __del__(self, is_finalizing: Callable[[], bool] = sys.is_finalizing) -> None:
        if self.users is not None and not is_finalizing():
            deferred.submit(self.context, self.retire)
