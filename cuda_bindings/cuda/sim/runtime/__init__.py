"""The simulated runtime API. Its only state is each thread's device and last error, and registered host code.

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
    symbols,
    system,
    textures,
)
from .api import api

call = api.call
