"""Send the calls of NVIDIA's `runtime` module to a recording library. Workers load this file with runpy.

That package links the runtime statically, so no library can take its place. But its Python module takes each C
function from a capsule in `cyruntime`, once, when it is imported.
"""

import ctypes
import importlib


def redirect(library):
    """Call this before `runtime` is imported."""
    set_pointer = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.py_object, ctypes.c_void_p)(
        ("PyCapsule_SetPointer", ctypes.pythonapi)
    )
    if not importlib.import_module("cuda.bindings").__version__.endswith("+tenon"):
        for name, capsule in importlib.import_module("cuda.bindings.cyruntime").__pyx_capi__.items():
            if function := getattr(library, name, None):
                set_pointer(capsule, ctypes.cast(function, ctypes.c_void_p))
