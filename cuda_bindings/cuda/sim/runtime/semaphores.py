"""Importing an external semaphore. CUDA 12 describes one with a shorter record than its driver does."""

from __future__ import annotations

from ..cdata import Pointer, Struct
from ..driver.execution.semaphores import cuImportExternalSemaphore
from .api import entry


@entry
def cudaImportExternalSemaphore(result: Pointer, given: Struct) -> None:
    cuImportExternalSemaphore(result, given)
