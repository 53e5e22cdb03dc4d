"""Make the calls listed on standard input against a recording library. Runs under our package and under NVIDIA's."""

import ctypes
import importlib
import json
import runpy
import sys
from pathlib import Path

library = ctypes.CDLL(sys.argv[2])
if sys.argv[1] == "runtime":
    runpy.run_path(str(Path(__file__).with_name("peer_runtime.py")))["redirect"](library)
m = importlib.import_module(f"cuda.bindings.{sys.argv[1]}")
d = importlib.import_module("cuda.bindings.driver")
log = (ctypes.c_char * (1 << 20)).in_dll(library, "recorder_log")


def filled(cls, seed):
    made, size = cls(), m.sizeof(cls)
    ctypes.memmove(made.getPtr(), bytes((seed + i) % 251 for i in range(size)), size)
    return made


def plain(value):
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, bytes):
        return value.decode("latin-1")
    if hasattr(type(value), "__members__") or hasattr(value, "getPtr"):
        is_number = hasattr(value, "__int__")
        content = int(value) if is_number else ctypes.string_at(value.getPtr(), m.sizeof(type(value))).hex()
        return {type(value).__name__: content}
    return value


def make(call):
    function = getattr(m, call["name"], None)
    if function is None:
        return None
    for name in ("reads", "writes"):
        (ctypes.c_int * 32).in_dll(library, f"recorder_{name}")[:] = call[name] + [0] * (32 - len(call[name]))
    ctypes.c_int.in_dll(library, "recorder_status").value = call.get("status", 0)
    log.value = b""
    arguments = {name: eval(text) for name, text in call["arguments"].items()}
    try:
        outcome = {"result": plain(function(**arguments) if call.get("by_keyword") else function(*arguments.values()))}
    except Exception as error:
        outcome = {"raised": [cls.__name__ for cls in type(error).__mro__], "message": str(error)}
    return outcome | {"received": log.value.decode("latin-1").splitlines()}


getattr(sys.modules.get("cuda.bindings._core"), "guard_outputs", lambda: None)()  # only ours has it
print(json.dumps([make(call) for call in json.load(sys.stdin)]))
