"""Make the calls listed on standard input against an echoing library. Runs under our package and under NVIDIA's."""

import array
import ctypes
import importlib
import inspect
import json
import sys

kept = []


def load(module, path):
    return importlib.import_module(f"cuda.bindings.{module}"), ctypes.CDLL(path)


def memory(content="0102030405060708"):
    kept.append(ctypes.create_string_buffer(bytes.fromhex(content) * 64))
    return ctypes.addressof(kept[-1])


def numbers(code):
    return array.array(code, [1, 2, 3, 4])


def struct(name, content):
    cls = getattr(m, name)
    return cls.from_buffer(
        bytearray.fromhex(content * (4 if hasattr(cls, "__len__") and name != "MemLocation_v1" else 1))
    )


def plain(value):
    """Describe a result, with its type."""
    if hasattr(value, "from_ptr"):
        names = [name for name in dir(value) if name != "ptr" and not name.startswith(("_", "from_"))]
        described = {name: plain(getattr(value, name)) for name in names if not callable(getattr(value, name))}
        described |= {} if type(value).__name__.startswith("_") else {"class": type(value).__name__}
        return described | ({"length": len(value)} if hasattr(value, "__len__") else {})
    if isinstance(value, list | tuple):
        return [type(value).__name__, *map(plain, value)]
    if isinstance(value, bytes):
        return ["bytes", value.decode("latin-1")]
    if hasattr(value, "dtype"):
        return [type(value).__name__, value.shape, value.dtype.names or value.dtype.str, content(value)][
            : 4 if value.size else 2
        ]
    if type(value) is int and 2**41 <= value < 2**47:
        return "an address"
    if type(value) in (int, float, str, bool, type(None)):
        return repr(value)
    return ["buffer", memoryview(value).itemsize, memoryview(value).format.isupper(), *memoryview(value).tolist()]


def content(values):
    """Padding is left out."""
    if values.dtype.names:
        return {name: content(values[name]) for name in values.dtype.names}
    return repr(values.tolist())


def prepare(call):
    """Set the library up for a call, and return the function and its arguments."""
    function = getattr(m, call["name"])
    texts = [call["arguments"].get(name.replace("_", "").lower()) for name in inspect.signature(function).parameters]
    arguments = [eval(text) if text else 7750 + index for index, text in enumerate(texts)]
    (ctypes.c_int * 32).in_dll(library, "recorder_reads")[:] = call["reads"] + [0] * (32 - len(call["reads"]))
    for name in ("recorder_status", "echo_items", "echo_growth"):
        ctypes.c_int.in_dll(library, name).value = call.get(name, 0)
    return function, arguments


def make(call):
    function, arguments = prepare(call)
    log = (ctypes.c_char * (1 << 20)).in_dll(library, "recorder_log")
    log.value = b""
    try:
        outcome = {"result": plain(function(*arguments))}
    except Exception as error:
        outcome = {"raised": type(error).__name__, "message": str(error)}
    structs = [plain(argument) for argument in arguments if hasattr(argument, "from_ptr")]
    return outcome | {
        "received": log.value.decode("latin-1").splitlines(),
        "structs": structs,
        "arguments": len(arguments),
    }


if __name__ == "__main__":
    m, library = load(*sys.argv[1:])
    getattr(sys.modules.get("cuda.bindings._core"), "guard_outputs", lambda: None)()  # only ours has it
    for call in json.load(sys.stdin):
        print(json.dumps(make(call)), flush=True)
