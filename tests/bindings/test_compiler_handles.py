"""A compiler's handle after its destruction, on NVIDIA's real libraries, which would crash."""

import ctypes
import inspect

import pytest

from cuda.bindings import cynvrtc, nvrtc
from cuda.bindings._v2 import nvrtc as v2

DESTROYED = "has been destroyed"
LIFETIMES = {
    "_v2.nvrtc": (lambda m: m.create_program("", "k.cu"), "destroy_program"),
    "nvjitlink": (lambda m: m.create(1, ["-arch=sm_80"]), "destroy"),
    "nvvm": (lambda m: m.create_program(), "destroy_program"),
    "nvfatbin": (lambda m: m.create([], 0), "destroy"),
}


@pytest.fixture(params=LIFETIMES)
def library(request):
    module = pytest.importorskip(f"cuda.bindings.{request.param}", exc_type=ImportError)
    create, destroy = LIFETIMES[request.param]
    return module, lambda: create(module), getattr(module, destroy)


def uses_of_a_handle(module):
    for name in dir(module):
        function = getattr(module, name)
        if inspect.isbuiltin(function) and not name.startswith("_"):
            first, *rest = inspect.signature(function).parameters or [None]
            if first in ("prog", "handle", "handle_indirect"):
                yield function, [None] * len(rest)


def test_every_function_refuses_a_destroyed_handle(library):
    module, create, destroy = library
    handle = create()
    assert type(handle) is int
    destroy(handle)
    uses = list(uses_of_a_handle(module))
    assert len(uses) > 7
    for function, others in uses:
        for form in (handle, int(str(handle))):
            with pytest.raises(ValueError, match=rf"^{function.__name__}\(\) argument '\w+': .*{DESTROYED}"):
                function(form, *others)


def test_a_destroyed_handle_never_stands_for_a_newer_one(library):
    _, create, destroy = library
    earlier = []
    for _ in range(30):
        handle = create()
        for old in earlier:
            with pytest.raises(ValueError, match=DESTROYED):
                destroy(old)
        destroy(handle)
        earlier.append(handle)


def classic_program():
    return nvrtc.nvrtcCreateProgram("", "k.cu", 0, [], [])[1]


@pytest.mark.parametrize("form", [lambda program: program, int, nvrtc.nvrtcProgram.getPtr])
def test_copies_of_a_classic_program_are_refused(form):
    program = classic_program()
    copied = nvrtc.nvrtcProgram(int(program))
    assert nvrtc.nvrtcDestroyProgram(form(program)) == (0,)
    for function, others in (*uses_of_a_handle(nvrtc), *uses_of_a_handle(v2)):
        with pytest.raises(ValueError, match=DESTROYED):
            function(copied, *others)


def test_a_program_that_was_made_at_the_c_level_is_accepted():
    """cuda.core makes its programs so, and the allocator gives them the addresses of destroyed ones."""
    capsule = cynvrtc.__pyx_capi__["nvrtcCreateProgram"]
    name_of = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))
    pointer_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    address = pointer_of(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, name_of(capsule))
    create = ctypes.CFUNCTYPE(ctypes.c_int, *[ctypes.c_void_p] * 6)(address)
    values = []
    for _ in range(100):
        program = ctypes.c_void_p()
        assert create(ctypes.byref(program), b"", b"k.cu", 0, None, None) == 0
        assert v2.get_program_log_size(program.value) == 1
        v2.destroy_program(program.value)
        values.append(program.value)
    assert len(set(values)) < len(values)
