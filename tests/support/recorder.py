"""Generate a C library that records what each function receives, and writes known values to its outputs.

It takes its types from the model alone. The test says how many items to read and write through each pointer.
"""

import os
import subprocess
import sys

from codegen.library import OWN_INCLUDE
from codegen.model import Named, Pointer, pointee
from codegen.read.preprocess import include_lines
from cuda.toolchain import find_compiler, find_toolkit
from support.target import library_file

SUPPORT = r"""
#include <stdint.h>
#include <stdio.h>
#include <string.h>
char recorder_log[1 << 20];
int recorder_reads[32], recorder_writes[32], recorder_status, recorder_version = 99999;
void *recorder_pointers[2]; /* for special bodies */
static unsigned char owned[4096];
#define SAY(...) snprintf(recorder_log + strlen(recorder_log), 4096, __VA_ARGS__)
/* Tests pass small integers where only the address matters. */
#define IS_MEMORY(p) ((uintptr_t)(p) >> 16)

static void say_bytes(const void *p, size_t size) {
    SAY("|x");
    for (size_t i = 0; i < size; i++) SAY("%02x", ((const unsigned char *)p)[i]);
}

static void pattern(void *p, size_t size, int seed) {
    for (size_t i = 0; i < size; i++) ((unsigned char *)p)[i] = (seed + i) % 251;
}

static void pointer(int index, const void *p, size_t size) {
    if (IS_MEMORY(p)) say_bytes(p, size * recorder_reads[index]);
    else SAY("|%ju", (uintmax_t)(uintptr_t)p);
}
"""


def known_number(name, index, item=0):
    """What the library writes to an integer output. Counts must match the lists that the tests use."""
    return 2 if name.lower().lstrip("p").startswith(("num", "nb", "count")) else 100 + 10 * index + item


def pattern(size, seed):
    return bytes((seed + i) % 251 for i in range(size))


def _write(model, parameter, index, target):
    """Return the statement that fills item i of an output."""
    item, resolved = f"{parameter.name}[i]", model.resolve(target)
    if isinstance(target, Named) and target.name == "void":
        return f"pattern({parameter.name}, 4, 1)"
    if isinstance(target, Named) and target.name == "char":
        return f'strcpy({parameter.name}, "r")'
    if model.record(target):
        return f"pattern(&{item}, sizeof {item}, {index} + i)"
    if enum := model.enum(target):
        return f"{item} = {enum.members[len(enum.members) // 2].name}"
    if isinstance(target, Pointer) and target.target == Named("char", const=True):
        return f'{item} = "text"'
    if (
        isinstance(target, Pointer)
        and isinstance(target.target, Named)
        and target.target.const
        and target.target.name != "void"
    ):
        return f"pattern(owned, sizeof owned, 7), {item} = (void *)owned"
    number = f"{known_number(parameter.name, index)} + i"
    if resolved == Pointer(Named("void")) and parameter.name == "data":
        return f"pattern({item}, 4, 1)"
    return (
        f"{item} = ({model.spell(target)})(uintptr_t)({number})"
        if isinstance(resolved, Pointer)
        else f"{item} = {number}"
    )


def _statements(model, parameter, index):
    name, ctype = parameter.name, parameter.type
    target, scalar = pointee(ctype), model.scalar(ctype)
    if model.record(ctype):
        yield f"say_bytes(&{name}, sizeof {name});"
    elif scalar:
        yield f'SAY("|%g", {name});' if scalar.floating else f'SAY("|%lld", (long long){name});'
    elif target == Named("char", const=True):
        yield f'SAY("|%s", {name});'
    elif not target or not (model.record(target) or model.scalar(target) or isinstance(model.resolve(target), Pointer)):
        yield f"pointer({index}, {name}, 1);"
        if target == Named("void"):
            yield f"if (recorder_writes[{index}]) {_write(model, parameter, index, target)};"
    else:
        yield f"pointer({index}, {name}, sizeof *{name});"
        if not target.const:
            yield f"for (int i = 0; i < recorder_writes[{index}]; i++) {_write(model, parameter, index, target)};"


def _definition(model, status, function):
    signature = function.signature
    body = [f'SAY("{function.symbol}");']
    for index, parameter in enumerate(signature.parameters):
        body += _statements(model, parameter, index)
    body.append('SAY("\\n");')
    if signature.result == Named(status):
        body.append(f"return ({status}){{recorder_status}};")
    elif isinstance(signature.result, Pointer):
        body.append('return "text";')
    elif signature.result != Named("void"):
        body.append(f"{model.spell(signature.result, 'made')}; pattern(&made, sizeof made, 0); return made;")
    lines = "\n    ".join(body)
    return f"static {model.spell(signature, f'record_{function.symbol}')} {{\n    {lines}\n}}\n"


def _resolver(functions):
    """cuGetProcAddress gives the newest form that is no newer than the version asked for."""
    lines = ["CUresult cuGetProcAddress_v2(const char *name, void **found, int version, cuuint64_t flags,"]
    lines += ["        CUdriverProcAddressQueryResult *result) {", "    *found = 0;"]
    lines.append("    if (version > recorder_version) return CUDA_ERROR_INVALID_VALUE;")
    for function in sorted((f for f in functions if f.lookup), key=lambda f: f.lookup.version):
        test = f'version >= {function.lookup.version} && !strcmp(name, "{function.lookup.base_name}")'
        lines.append(f"    if ({test}) *found = record_{function.symbol};")
    return "\n".join([*lines, "    return 0;", "}", ""])


def build(model, library, path, *, names=None, special=None, support=""):
    """Compile the library. `special` maps a symbol to a C body that replaces the recording one."""
    path = path.with_name(library_file(path.name))
    chosen = [f for f in model.functions.values() if not f.inline and (names is None or f.name in names)]
    functions = list({function.symbol: function for function in chosen}.values())
    source = include_lines(library) + SUPPORT + support
    for function in functions:
        if body := (special or {}).get(function.symbol):
            source += f"static {model.spell(function.signature, f'record_{function.symbol}')} {{ {body} }}\n"
        else:
            source += _definition(model, library.status, function)
        if function.symbol != "cuGetProcAddress_v2":
            source += f'__typeof__({function.name}) export_{function.symbol} __asm__("{function.symbol}")'
            source += f' __attribute__((alias("record_{function.symbol}")));\n'
    if library.name == "driver":
        source += _resolver(functions)
    includes = [f"-I{folder}" for folder in (OWN_INCLUDE, *find_toolkit().include_dirs)]
    options = ["-w", "-shared", "-fPIC", f"-Wl,-soname,{path.name},-Bsymbolic", *includes]
    find_compiler().run([*options, "-xc", "-", "-o", path], source)
    return path


def run(script, *folders, python=sys.executable, arguments=(), stdin=None, check=True, **variables):
    """Run Python text, without the simulator, with `folders` first on the library path. Return the process."""
    environment = {name: value for name, value in os.environ.items() if name not in ("CUDA_SIM", "LD_LIBRARY_PATH")}
    environment |= {"LD_LIBRARY_PATH": ":".join(map(str, folders))} if folders else {}
    command = [python, "-I", *(["-c", script] if isinstance(script, str) else [script]), *arguments]
    done = subprocess.run(
        command, env=environment | variables, input=stdin, capture_output=True, text=True, timeout=300, check=False
    )
    assert not check or done.returncode == 0, f"exit {done.returncode}\n{done.stdout[-3000:]}\n{done.stderr[-3000:]}"
    return done
