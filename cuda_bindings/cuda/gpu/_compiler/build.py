"""Run NVRTC and nvJitLink, behind a disk cache."""

from __future__ import annotations

import contextlib
import functools
import json
import os
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from cuda import toolchain
from cuda.bindings import nvrtc

from .._signature.signature import NAMESPACE, address_expression, type_expression
from ..errors import CompileError, Error
from .includes import Includes, readable
from .options import LinkInput, Recipe, Unit
from .source import encode, kernel_declarations

_DEFAULT_CACHE_BYTES = 512 << 20
# Change this when the meaning of a cache entry does.
_ENTRY_FORMAT = "1"


class Built(NamedTuple):
    """A cubin or PTX, the compiler's warnings, and the symbol that each name expression lowered to."""

    image: bytes
    log: str
    lowered: dict[str, str]


@functools.cache
def _library_identity(name: str) -> str:
    """Tell builds of a library apart, which its version numbers do not."""
    from cuda.pathfinder import load_nvidia_dynamic_lib

    path = load_nvidia_dynamic_lib(name).abs_path or name
    status = os.stat(path)
    return f"{path} {status.st_size} {status.st_mtime_ns}"


def environment_key() -> str:
    """The simulator makes the compilers embed PTX in a cubin, so its cubins and others cannot be exchanged."""
    return os.environ.get("CUDA_SIM", "")


def _call(function: Callable[..., tuple[Any, ...]], *args: object) -> Any:
    status, *outputs = function(*args)
    if status:
        raise Error(f"{function.__name__} failed with {status.name}")
    return outputs[0] if len(outputs) == 1 else tuple(outputs)


@functools.cache
def target_for(capability: tuple[int, int]) -> str:
    """Return the target for a device: a cubin, which any driver can load, unless NVRTC predates the device."""
    wanted, supported = 10 * capability[0] + capability[1], _call(nvrtc.nvrtcGetSupportedArchs)
    if wanted in supported:
        return f"sm_{wanted}"
    if older := [each for each in supported if each < wanted]:
        return f"{'sm' if max(older) // 10 == capability[0] else 'compute'}_{max(older)}"
    version = ".".join(map(str, _call(nvrtc.nvrtcVersion)))
    raise Error(f"NVRTC {version} cannot compile for sm_{wanted}; its oldest is sm_{min(supported)}. Use CUDA 12.")


def build(recipe: Recipe, includes: Includes, target: str, required: Sequence[str], optional: Sequence[str]) -> Built:
    """Compile and link, with name expressions that must lower, and others that are dropped if any fails."""

    if recipe.link and not target.startswith("sm_"):
        raise Error(f"linking makes a cubin, and this NVRTC has none for a device after {target}. Install a newer one.")

    def run() -> Built:
        return _build(recipe, includes, target, required, optional)

    limit = toolchain.cache_limit(_DEFAULT_CACHE_BYTES)
    if not (recipe.cache and includes.is_complete and limit):
        return run()
    key = toolchain.digest(
        _ENTRY_FORMAT,
        _signature_source(),
        repr((recipe, target, list(required), list(optional), environment_key(), _call(nvrtc.nvrtcVersion))),
        _library_identity("nvrtc"),
        _library_identity("nvJitLink") if recipe.link else "",
        *(part for file in includes.files for part in (file.path, file.content)),
    )

    def entry() -> bytes:
        built = run()
        if recipe.find_includes() != includes:
            raise Error(f"a file that {recipe.units[0].name} includes changed while it was compiled. Try again.")
        return json.dumps([built.log, built.lowered]).encode() + b"\n" + built.image

    header, _, image = toolchain.cached_bytes("programs", key, entry, limit=limit).partition(b"\n")
    return Built(image, *json.loads(header))


@functools.cache
def _signature_source() -> str:
    return (Path(__file__).parents[1] / "_signature" / "signature.cuh").read_text(encoding="utf-8")


def _build(recipe: Recipe, includes: Includes, target: str, required: Sequence[str], optional: Sequence[str]) -> Built:
    parts = []
    for unit in recipe.units:
        # Asking now for every kernel in sight saves a compilation when it is looked up.
        guesses = [each.name for each in kernel_declarations(unit.source) if not each.is_template]
        wishes = [*optional, *map(address_expression, guesses), *map(type_expression, guesses)]
        attempts = [[*required, *wishes], [*required, *optional], required]
        with readable(includes, *unit, recipe.include_dirs) as (name, source, folders):
            options = list(_nvrtc_options(recipe, target, folders))
            attempt = functools.partial(_compile, recipe, Unit(name, source), target, options)
            try:
                parts.append(_first_to_compile(attempt, attempts))
            except CompileError as error:
                raise CompileError(*(text.replace(name, unit.name) for text in (error.summary, error.log))) from None
        required = optional = ()
    if not recipe.link:
        return parts[0]
    kind = "LTOIR" if recipe.lto else "CUBIN"
    inputs = [LinkInput(unit.name, kind, part.image) for unit, part in zip(recipe.units, parts, strict=True)]
    image, log = _link(
        [*inputs, *recipe.link_inputs], [f"-arch={target}", *["-lto"] * recipe.lto, *recipe.link_options]
    )
    lowered = {expression: symbol for part in reversed(parts) for expression, symbol in part.lowered.items()}
    return Built(image, "".join(part.log for part in parts) + log, lowered)


def _first_to_compile(compile_with: Callable[[Sequence[str]], Built], attempts: list[Sequence[str]]) -> Built:
    *hopeful, last = dict.fromkeys(tuple(dict.fromkeys(attempt)) for attempt in attempts)
    for expressions in hopeful:
        with contextlib.suppress(CompileError):
            return compile_with(expressions)
    return compile_with(last)


def _nvrtc_options(recipe: Recipe, target: str, folders: list[str]) -> Iterator[str]:
    yield f"--gpu-architecture={target}"
    if _call(nvrtc.nvrtcVersion) >= (12, 9):
        # NVRTC's own cache starts the driver, after which the process cannot fork.
        yield "--no-cache"
    if recipe.link:
        yield "--relocatable-device-code=true"
    if recipe.lto:
        yield "--dlink-time-opt"
    yield from (f"--include-path={folder}" for folder in (*folders, *recipe.toolkit_dirs()))
    yield from (f"--pre-include={name}" for name in recipe.pre_includes)
    yield from recipe.options


def _compile(recipe: Recipe, unit: Unit, target: str, options: list[str], expressions: Sequence[str]) -> Built:
    source = unit.source + ("\n" + _signature_source() if any(NAMESPACE in each for each in expressions) else "")
    names, texts = [encode(name) for name, _ in recipe.headers], [encode(text) for _, text in recipe.headers]
    program = _call(nvrtc.nvrtcCreateProgram, encode(source), encode(unit.name), len(names), texts, names)
    try:
        for expression in expressions:
            _call(nvrtc.nvrtcAddNameExpression, program, encode(expression))
        (status,) = nvrtc.nvrtcCompileProgram(program, len(options), list(map(encode, options)))
        log = _text(_output(program, "ProgramLog"))
        if status:
            raise CompileError(f"{unit.name} did not compile ({status.name})", log + _advice(unit, log))
        lowered = {each: _call(nvrtc.nvrtcGetLoweredName, program, encode(each)).decode() for each in expressions}
        product = "LTOIR" if recipe.lto else "CUBIN" if target.startswith("sm_") else "PTX"
        return Built(_output(program, product), log, lowered)
    finally:
        nvrtc.nvrtcDestroyProgram(program)


def _output(program: object, what: str) -> bytes:
    buffer = bytearray(_call(getattr(nvrtc, f"nvrtcGet{what}Size"), program))
    if buffer:
        _call(getattr(nvrtc, f"nvrtcGet{what}"), program, buffer)
    return bytes(buffer)


def _text(log: bytes | bytearray) -> str:
    return log.rstrip(b"\0").decode(errors="replace")


def _advice(unit: Unit, log: str) -> str:
    if re.fullmatch(r"[^\n;{}]+\.(cu|cuh|cpp|ptx)", unit.source.strip()):
        return "\nA str is source code. To compile a file, pass a pathlib.Path."
    if re.search(r"(could not|cannot) open source file", log):
        return (
            "\nAdd its folder to include_dirs. CUDA's headers come with nvidia-cuda-runtime and nvidia-cuda-cccl; "
            "for standard ones, NVRTC has <cuda/std/...>."
        )
    return ""


def _link(inputs: Sequence[LinkInput], options: list[str]) -> tuple[bytes, str]:
    from cuda.bindings import nvjitlink

    def read(what: str) -> bytearray:
        buffer = bytearray(getattr(nvjitlink, f"get_{what}_size")(linker) + what.endswith("log"))
        getattr(nvjitlink, f"get_{what}")(linker, buffer)
        return buffer

    try:
        linker = nvjitlink.create(len(options), options)
    except nvjitlink.nvJitLinkError as error:
        raise CompileError("nvJitLink refused its options", f"{error}: {' '.join(options)}") from None
    try:
        for name, kind, data in inputs:
            printable = name.encode(errors="replace").decode()
            nvjitlink.add_data(linker, nvjitlink.InputType.__members__[kind], data, len(data), printable)
        nvjitlink.complete(linker)
        return bytes(read("linked_cubin")), _text(read("info_log"))
    except nvjitlink.nvJitLinkError as error:
        raise CompileError(f"{inputs[0].name} did not link: {error}", _text(read("error_log"))) from None
    finally:
        nvjitlink.destroy(linker)
