"""CUDA's error log, which holds the reason for each failed call."""

from __future__ import annotations

import collections
import contextlib
import os
from collections.abc import Callable

from ...errors import report

recent: collections.deque[tuple[int, str]] = collections.deque(maxlen=100)  # each with its number
warnings: collections.deque[str] = collections.deque(maxlen=100)
listeners: dict[int, Callable[[str, bool], None]] = {}  # each is told whether the message is a warning


def next_number() -> int:
    return recent[-1][0] + 1 if recent else 0


def record(message: str, *, loud: bool = False, is_warning: bool = False) -> None:
    recent.append((next_number(), message))
    show(message, loud=loud)
    for listener in list(listeners.values()):
        listener(message, is_warning)


def warn(message: str) -> None:
    warnings.append(message)
    record(f"warning: {message}", loud=True, is_warning=True)


def show(message: str, *, loud: bool) -> None:
    """Write a message where ``CUDA_LOG_FILE`` says, and to standard error if it is `loud`."""
    destination = os.environ.get("CUDA_LOG_FILE", "")
    if loud or destination == "stderr":
        report(message)
    if destination not in ("", "stderr"):
        target = 1 if destination == "stdout" else destination
        with contextlib.suppress(OSError), open(target, "ab", closefd=target != 1) as file:
            file.write(f"cuda.sim: {message}\n".encode(errors="replace"))
