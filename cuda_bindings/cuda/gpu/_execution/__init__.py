"""Devices, contexts, streams and events, and the lifetime of what queued work needs."""

from .core import (
    Context,
    Event,
    GreenContext,
    Stream,
    as_stream,
    current_context,
    current_stream,
    default_stream,
    synchronize,
)
from .device import Device, devices, require_context

__all__ = [
    "Context",
    "Device",
    "Event",
    "GreenContext",
    "Stream",
    "as_stream",
    "current_context",
    "current_stream",
    "default_stream",
    "devices",
    "require_context",
    "synchronize",
]
