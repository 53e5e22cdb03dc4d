# cython: binding=False, auto_pickle=False, freethreading_compatible=True
"""All the behaviour of the generated modules, written once. They only declare what exists.

The parts are included rather than imported, so that calls between them are inlined and import opens one file.
"""

cimport cython
from cpython.buffer cimport (
    PyBUF_ANY_CONTIGUOUS,
    PyBUF_FORMAT,
    PyBUF_WRITABLE,
    PyBuffer_Release,
    PyObject_CheckBuffer,
    PyObject_GetBuffer,
)
from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_CheckExact, PyBytes_FromStringAndSize
from cpython.exc cimport PyErr_Clear, PyErr_SetObject, PyErr_WriteUnraisable
from cpython.float cimport PyFloat_AS_DOUBLE, PyFloat_AsDouble, PyFloat_Check, PyFloat_CheckExact
from cpython.list cimport PyList_CheckExact, PyList_GetSlice, PyList_SetSlice
from cpython.long cimport PyLong_AsLongLongAndOverflow, PyLong_AsUnsignedLongLong, PyLong_Check, PyLong_CheckExact
from cpython.mem cimport PyMem_Free
from cpython.memoryview cimport PyMemoryView_FromObject
from cpython.number cimport PyIndex_Check, PyNumber_Index, PyNumber_Long
from cpython.object cimport PyObject, PyObject_TypeCheck, PyTypeObject
from cpython.pyport cimport PY_SSIZE_T_MAX
from cpython.ref cimport Py_INCREF, Py_XDECREF
from cpython.sequence cimport PySequence_Fast_GET_ITEM, PySequence_Fast_GET_SIZE
from cpython.tuple cimport PyTuple_CheckExact, PyTuple_GET_ITEM, PyTuple_GET_SIZE, PyTuple_New, PyTuple_SET_ITEM
from libc.math cimport isinf
from libc.stdint cimport INT64_MAX, int8_t, int16_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t, uintptr_t
from libc.string cimport memchr, memcmp, memcpy, memmove, memset, strcmp, strlen, strncpy

from os import PathLike, fsencode, strerror
from sys import exc_info, intern, modules

include "_parts/cpython.pxi"
include "_parts/errors.pxi"
include "_parts/memory.pxi"
include "_parts/kinds.pxi"
include "_parts/enums.pxi"
include "_parts/handles.pxi"
include "_parts/compiler_handles.pxi"
include "_parts/pointers.pxi"
include "_parts/formulas.pxi"
include "_parts/structs.pxi"
include "_parts/fields.pxi"
include "_parts/list_fields.pxi"
include "_parts/plain_structs.pxi"
include "_parts/plain_fields.pxi"
include "_parts/functions.pxi"
include "_parts/parameters.pxi"
include "_parts/kernel_arguments.pxi"
include "_parts/array_parameters.pxi"
include "_parts/selected_parameters.pxi"
include "_parts/callbacks.pxi"
include "_parts/requests.pxi"
include "_parts/plain_parameters.pxi"
include "_parts/guards.pxi"
include "_parts/status_errors.pxi"
include "_parts/modules.pxi"
