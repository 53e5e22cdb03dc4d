"""Try each value at each site, and print what happens. Runs under our package and under NVIDIA's, which can crash."""

import array
import collections
import ctypes
import decimal
import enum
import fractions
import functools
import gc
import importlib
import json
import os
import pathlib
import resource
import runpy
import sys
import warnings

import numpy as np

job = json.load(sys.stdin)
recorders = {name: ctypes.CDLL(path) for name, path in job["libraries"].items()}
runpy.run_path(job["peer_runtime"])["redirect"](recorders["runtime"])
libc = ctypes.CDLL(None)
libc.write.argtypes = (ctypes.c_int, ctypes.c_void_p, ctypes.c_size_t)
peeked, peeking = os.pipe()


def having(**methods):
    return type("Duck", (), {name: lambda _, value=value: value for name, value in methods.items()})()


def filled(cls, seed):
    made, size = cls(), size_of(cls)
    ctypes.memmove(made.getPtr(), bytes((seed + i) % 251 for i in range(size)), size)
    return made


def subclass_of(value):
    cls = type("Subclass", (type(value),), {})
    return cls() if hasattr(value, "getPtr") and not hasattr(value, "__int__") else cls(value)


def generated(cls):
    return next(base for base in cls.__mro__ if base.__module__.startswith("cuda."))


def size_of(cls):
    return importlib.import_module(generated(cls).__module__).sizeof(generated(cls))


def number(value):
    """Addresses differ between processes, so give what one points at. The kernel refuses to copy from any other."""
    if 0 < value < 2**63 and libc.write(peeking, value, 2) == 2:
        return "->" + os.read(peeked, 2).hex()
    return value


def words(data):
    return [number(int.from_bytes(data[i : i + 8], "little")) for i in range(0, len(data), 8)]


def plain(value):
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if type(value) is int:
        return number(value)
    if hasattr(value, "from_ptr"):
        size = value._data.nbytes if hasattr(value, "__len__") else memoryview(value).nbytes
        return {"struct": words(ctypes.string_at(value.ptr, size))}
    if hasattr(type(value), "getPtr"):
        return {generated(type(value)).__name__: words(ctypes.string_at(value.getPtr(), size_of(type(value))))}
    if type(value).__name__ in ("memoryview", "array", "_memoryviewslice"):
        return memoryview(value).tolist()
    return repr(value)


def packed(value, ctype):
    """Return the bytes that a kernel would get."""
    node = d.CUDA_KERNEL_NODE_PARAMS()
    node.kernelParams = ((value,), (ctype,))
    address = ctypes.c_void_p.from_address(node.kernelParams).value
    return words(ctypes.string_at(address, ctypes.sizeof(ctype or ctypes.c_int)))


def assigned(cls, path, value):
    made = parent = cls()
    if hasattr(made, "__len__"):  # NVIDIA's package does not clear these
        ctypes.memset(made.ptr, 0, made._data.nbytes)
    *parents, field = path.split(".")
    for name in parents:
        parent = getattr(parent, name)
    setattr(parent, field, value)
    return made, getattr(parent, field)


def received(log):
    """Return the last call. Ours can ask for a size first."""
    return log.value.decode("latin-1").rstrip("\n").rpartition("\n")[2]


def attempt(site, value):
    try:
        scope["usual"] = eval(site["usual"], scope)
        scope["X"] = eval(value, scope)
    except Exception:
        return None  # no such value can be made from the usual one
    library = recorders.get(site["module"].removeprefix("_v2."), recorders["driver"])
    for name in ("reads", "writes"):
        (ctypes.c_int * 32).in_dll(library, f"recorder_{name}")[:] = (site[name] + [0] * 32)[:32]
    log = (ctypes.c_char * (1 << 20)).in_dll(library, "recorder_log")
    log.value = b""
    try:
        result = eval(site["code"], scope)
    except Exception as error:
        return {"raised": [cls.__name__ for cls in type(error).__mro__], "message": str(error)}
    return {"result": plain(result), "received": received(log)}


def outcomes(site):
    """Make the attempts in a child process, and go on in another after a crash."""
    scope["m"] = importlib.import_module(f"cuda.bindings.{site['module']}")
    site |= {name: compiled(site[name]) for name in ("code", "usual")}
    values, found = [compiled(value) for value in site["values"]], []
    while len(found) < len(values) and found[:1] != [{"crashed": True}]:
        reading, writing = os.pipe()
        if (child := os.fork()) == 0:
            try:
                for value in values[len(found) :]:
                    os.write(writing, json.dumps(attempt(site, value)).encode() + b"\n")
            finally:
                os._exit(0)
        os.close(writing)
        with open(reading) as lines:
            found += map(json.loads, lines)
        os.waitpid(child, 0)
        found += [{"crashed": True}] * (len(found) < len(values))
    return found


@functools.cache
def compiled(text):
    return compile(text, "site", "eval")


warnings.simplefilter("ignore")
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit(resource.RLIMIT_AS, (2**31, 2**31))  # a huge count must fail quickly
d = importlib.import_module("cuda.bindings.driver")
d.cuInit(0)
scope = {module.__name__: module for module in (array, collections, ctypes, decimal, enum, fractions, pathlib)}
scope |= {function.__name__: function for function in (having, filled, subclass_of, packed, assigned)}
scope |= {
    "np": np,
    "d": d,
    "Small": enum.IntEnum("Small", "ONE TWO"),
    "utils": importlib.import_module("cuda.bindings.utils"),
}
scope["Pair"] = type("Pair", (ctypes.Structure,), {"_fields_": [("a", ctypes.c_int), ("b", ctypes.c_int)]})
scope |= {"kept": d.CUdeviceptr(2), "text": ctypes.create_string_buffer(b"ab")}
scope["memory"] = ctypes.addressof(spare := ctypes.create_string_buffer(b"\1\0\0\0" * 1024))
gc.disable()  # a collection in a child would copy every page
print(json.dumps([outcomes(site) for site in job["sites"]]))
