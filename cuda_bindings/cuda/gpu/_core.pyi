from collections.abc import Callable
from contextlib import AbstractContextManager

from ._execution.context import Context
from ._execution.stream import Stream
from ._execution.stream_state import Capture, Queue
from ._memory.allocation import Memory

class ContextBase:
    _handle: int
    _id: int
    _closed: bool
    _default_queue: Queue | None
    def _current(self) -> AbstractContextManager[None]: ...

class QueueBase:
    handle: int
    context: Context
    capture: Capture | None
    closed: bool

class StreamBase:
    _queue: Queue

class ResourceBase:
    users: list[Queue]

class ArrayBase:
    _memory: Memory | None
    _address: int
    _dtype: object
    _readonly: bool
    _ready_for: Context | None

def enter_scope(stream: Stream | None) -> None: ...
def leave_scope() -> None: ...
def scoped_stream() -> Stream | None: ...
def may_call_driver() -> bool: ...
def require_driver() -> int: ...
def current_context_id() -> int | None: ...
def launch_callback(queue: Queue, function: Callable[[], object]) -> None: ...
