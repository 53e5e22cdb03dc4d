# cython: language_level=3, auto_pickle=False, nonecheck=True, freethreading_compatible=True
# cython: binding=False, embedsignature=True, embedsignature.format=clinic
"""Contexts, streams, events and lifetimes, compiled as one module from a file per concept.

Three rules hold here and in the modules that build on this one:

- No bytecode runs between taking something from the driver and storing it, or in a destructor, so Ctrl-C cannot
  cut either in two.
- The GIL is released around each driver call that may block, since a stream callback may be waiting for it.
- Whatever threads share is read and changed in a critical section that calls nothing, or in one operation on a
  built-in container. A bare test of a field only chooses a short path.
"""

cimport cython
from cpython.contextvars cimport get_value
from cpython.exc cimport PyErr_SetInterrupt
from cpython.number cimport PyNumber_Index
from cpython.pystate cimport PyThreadState, PyThreadState_Get
from cpython.ref cimport Py_DECREF, Py_INCREF, Py_XDECREF, PyObject
from libc.stdint cimport uint64_t, uintptr_t
from libc.stdlib cimport free, malloc
from libc.string cimport memcpy

from cuda.bindings cimport cydriver
from cuda.bindings.cydriver cimport CUcontext, CUevent, CUresult, CUstream

import functools
import operator
import os
import sys
import time
import weakref
from _thread import get_ident
from collections import deque
from collections.abc import Iterable
from contextvars import ContextVar

from cuda.bindings import driver

from ..errors import FAULTS, SPAWN_ADVICE, ClosedError, CudaError, Error, call, cuda_13_form, error_for
from .awaiting import until_done
from .entering import always_exited

include "weak_list.pxi"
include "process.pxi"
include "context_state.pxi"
include "witness.pxi"
include "deferred.pxi"
include "marker.pxi"
include "stream_state.pxi"
include "capture.pxi"
include "foreign_capture.pxi"
include "stream_choice.pxi"
include "context.pxi"
include "shared_event.pxi"
include "event.pxi"
include "stream.pxi"
include "resource.pxi"
include "green_context.pxi"
