"""The simulated runtime API. It has no state of its own beyond each thread's device and last error.

Calls that are a driver call under another name are found when the package is built. These modules hold the rest.
"""

# ruff: noqa: F401

from . import (
    arrays,
    copies,
    devices,
    execution_contexts,
    graphs,
    launches,
    memory,
    properties,
    semaphores,
    system,
    textures,
)
from .api import api

call = api.call
