# cython: language_level=3, auto_pickle=False, nonecheck=True, freethreading_compatible=True
# cython: binding=False, embedsignature=True, embedsignature.format=clinic
"""Memory and arrays, compiled as one module from a file per concept. It keeps the rules of ``_execution/core.pyx``."""

cimport cython
from cpython.buffer cimport PyBUF_STRIDES, PyBuffer_Release, PyObject_GetBuffer
from cpython.bytes cimport PyBytes_FromStringAndSize
from cpython.long cimport PyLong_AsLongLongAndOverflow
from cpython.number cimport PyNumber_Index
from cpython.object cimport PyObject, PyObject_TypeCheck, PyTypeObject
from cpython.pycapsule cimport PyCapsule_GetPointer, PyCapsule_IsValid, PyCapsule_New, PyCapsule_SetName
from cpython.ref cimport Py_DECREF, Py_INCREF, Py_XDECREF
from cpython.tuple cimport PyTuple_New, PyTuple_SET_ITEM
from libc.float cimport FLT_MAX
from libc.math cimport fabs
from libc.stdint cimport UINT64_MAX, int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t, uintptr_t
from libc.stdlib cimport calloc, free
from libc.string cimport memcmp, memcpy, memset

from cuda.bindings cimport cydriver
from cuda.bindings.cydriver cimport CUdeviceptr, CUresult, CUstream
from cuda.gpu._execution.core cimport (
    LEGACY_STREAM, PER_THREAD_STREAM, Context, ContextPart, ContextState, LeaseEnd, LoadedImage, Marker, Milestone,
    Release, Resource, StreamHolder, StreamState, WeakList, borrowed_stream, check, choose_stream, current_state,
    default_state, housekeeping_state, interpreter_is_running, leave, mark_all_work, means_fault, means_no_context,
    notice_capture, offer, primary_state, private_stream, refuse_current_capture, relax, release_now,
    releases_are_paused, require_sharing, restore_mode, state_from_handle, submit, take_lease,
)
from cuda.gpu._memory.layout cimport Layout, checked_dtype, checked_order, checked_shape, described, packed

import math

import numpy as np

from cuda.bindings import driver

from .._execution.core import CaptureInProgress
from ..errors import ClosedError, CudaError, Error, OutOfMemoryError, call
from . import elements
from .copy_kernel import PTX
from .layout import merge_axes, resolve_shape

cdef type ndarray = np.ndarray


cdef inline bint is_ndarray(value) noexcept:
    return PyObject_TypeCheck(value, <PyTypeObject*>ndarray)


include "allocation.pxi"
include "pool.pxi"
include "allocators.pxi"
include "sharing.pxi"
include "strided.pxi"
include "transfer.pxi"
include "dlpack.pxi"
include "importing.pxi"
include "exporting.pxi"
include "array.pxi"
include "creation.pxi"
include "tables.pxi"
