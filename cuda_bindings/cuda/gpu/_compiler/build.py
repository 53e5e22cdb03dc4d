"""Compile and link a program for one target, behind a disk cache."""

from __future__ import annotations

import contextlib
import functools
import json
import os
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from types import ModuleType
from typing import TypeVar

from cuda import toolchain

from .._signature.signature import address_expression, type_expression
from ..errors import CompileError, Error
from . import libraries
from .decoded_copies import redirected, spellings
from .headers import Headers
from .inputs import CompileInputs, LinkInput
from .libraries import CompilerOutput
from .source import for_nvrtc, kernel_declarations

_Result = TypeVar("_Result")

_DEFAULT_CACHE_BYTES = 512 << 20
# Change this when the meaning of a cache entry does.
_ENTRY_FORMAT = "3"


class _NotCacheable(Exception):
    """Carries an output out of the cache, which stores whatever is returned to it."""

    def __init__(self, output: CompilerOutput) -> None:
        self.output = output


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


def _nvcc() -> ModuleType:
    from . import nvcc  # which few programs need

    return nvcc


@functools.cache
def target_for(capability: tuple[int, int], compiler: str = "nvrtc") -> str:
    """Return the target for a device: a cubin, which any driver can load, unless the compiler predates the device."""
    wanted = 10 * capability[0] + capability[1]
    supported = _nvcc().architectures() if compiler == "nvcc" else libraries.nvrtc_architectures()
    if wanted in supported:
        return f"sm_{wanted}"
    if older := [each for each in supported if each < wanted]:
        return f"{'sm' if max(older) // 10 == capability[0] else 'compute'}_{max(older)}"
    name = "this nvcc" if compiler == "nvcc" else "NVRTC {}.{}".format(*libraries.nvrtc_version())
    raise Error(f"{name} cannot compile for sm_{wanted}; its oldest is sm_{min(supported)}. Use CUDA 12.")


def build(
    inputs: CompileInputs, headers: Headers, target: str, required: Sequence[str], optional: Sequence[str]
) -> CompilerOutput:
    """Compile and link, with name expressions that must lower, and others that are dropped if any fails."""
    if inputs.link and not target.startswith("sm_"):
        raise Error(
            f"linking makes a cubin, and the compiler has none for a device after {target}. Install a newer one."
        )

    def run() -> CompilerOutput:
        output = _compile_and_link(inputs, headers, target, required, optional)
        if inputs.find_headers() != headers:
            raise Error(f"a file that {inputs.units[0].name} includes changed while it was compiled. Try again.")
        return output

    def entry() -> bytes:
        output = run()
        # nvcc always reads the host's headers, which no search finds. They are checked when its entry is used.
        if output.unforeseen and inputs.compiler == "nvrtc":
            raise _NotCacheable(output)
        return json.dumps([output.log, output.lowered, output.unforeseen]).encode() + b"\n" + output.code

    limit = toolchain.cache_limit(_DEFAULT_CACHE_BYTES)
    if not (inputs.is_cacheable and headers.is_complete and limit):
        return run()
    key = toolchain.digest(
        _ENTRY_FORMAT,
        libraries.signature_source(),
        repr((inputs, target, list(required), list(optional), environment_key())),
        _nvcc().identity()
        if inputs.compiler == "nvcc"
        else f"{libraries.nvrtc_version()} {_library_identity('nvrtc')}",
        _library_identity("nvJitLink") if inputs.link else "",
        headers.key(),
    )
    while True:
        try:
            facts, _, code = toolchain.cached_bytes("programs", key, entry, limit=limit).partition(b"\n")
        except _NotCacheable as uncached:
            return uncached.output
        output = CompilerOutput(code, *json.loads(facts))
        now = {path: file_digest(path) for path in output.unforeseen}
        if now == output.unforeseen:
            return output
        key = toolchain.digest(key, repr(now))


def file_digest(path: str) -> str:
    """Identify the content of a file, as in `CompilerOutput.unforeseen`."""
    return toolchain.digest(_content(path))


def _content(path: str) -> bytes:
    try:
        return Path(path).read_bytes()
    except OSError:
        return b""


def _compile_and_link(
    inputs: CompileInputs, headers: Headers, target: str, required: Sequence[str], optional: Sequence[str]
) -> CompilerOutput:
    parts = []
    for number, unit in enumerate(inputs.units):
        # Asking now for every kernel in sight saves a compilation when it is looked up.
        guesses = [each.name for each in kernel_declarations(unit.source) if not each.is_template]
        wishes = [*optional, *map(address_expression, guesses), *map(type_expression, guesses)]
        parts.append(
            _compile(inputs, number, headers, target, [[*required, *wishes], [*required, *optional], required])
        )
        required = optional = ()
    if not inputs.link:
        return parts[0]
    kind = "LTOIR" if inputs.lto else "CUBIN"
    objects = [LinkInput(unit.name, kind, part.code) for unit, part in zip(inputs.units, parts, strict=True)]
    options = [f"-arch={target}", *["-lto"] * inputs.lto, *inputs.link_options]
    cubin, log = libraries.run_nvjitlink([*objects, *inputs.link_inputs], options)
    lowered = {expression: symbol for part in reversed(parts) for expression, symbol in part.lowered.items()}
    unforeseen = {path: digest for part in parts for path, digest in part.unforeseen.items()}
    return CompilerOutput(cubin, "".join(part.log for part in parts) + log, lowered, unforeseen)


def _compile(
    inputs: CompileInputs, number: int, foreseen: Headers, target: str, attempts: list[Sequence[str]]
) -> CompilerOutput:
    """Compile one unit, and again whenever that brings to light a header for which NVRTC needs a decoded copy."""
    headers, hidden_names = foreseen, set[str]()

    def search_again() -> bool:
        nonlocal headers
        if not headers.is_complete:
            hidden_names.update(inputs.likely_hidden_names(headers))
        previous, headers = headers, inputs.find_headers(sorted(hidden_names))
        return len(headers.files) + len(headers.aliases) > len(previous.files) + len(previous.aliases)

    while not headers.is_complete and search_again():
        pass
    while True:
        outcome, paths, missing = _compile_once(inputs, number, headers, target, attempts)
        surprises = headers.unforeseen(paths or ())
        is_misread = any(for_nvrtc(text) != text for text in map(_content, surprises))
        hidden_names.update(spellings(surprises), missing)
        if not ((is_misread or (missing and headers.need_decoding)) and search_again()):
            break
    if isinstance(outcome, CompileError):
        raise outcome
    if paths is None:
        # Without NVRTC's word, assume that it read whatever the program's macros could name to the toolkit.
        if headers.toolkit_hides_includes():
            headers = inputs.find_headers(sorted(hidden_names | inputs.likely_hidden_names(headers)))
        paths = [file.path for file in headers.files]
    unforeseen = {os.path.abspath(path): file_digest(path) for path in foreseen.unforeseen(paths)}
    return outcome._replace(unforeseen=unforeseen)


def _compile_once(
    inputs: CompileInputs, number: int, headers: Headers, target: str, attempts: list[Sequence[str]]
) -> tuple[CompilerOutput | CompileError, list[str] | None, list[str]]:
    """Return the outcome, the files that NVRTC is known to have read, and the names that it found no file for."""
    import tempfile  # which a cache hit does without

    with tempfile.TemporaryDirectory() as scratch:
        given = redirected(inputs, headers, os.path.join(scratch, "copies")) if headers.need_decoding else inputs
        unit = given.units[number]
        # NVRTC's tracer can crash the process after a #line, which the copies have and an unseen header might.
        can_trace = headers.is_complete and not (headers.has_line_directives or headers.need_decoding)
        trace = os.path.join(scratch, "trace") if can_trace else None
        if inputs.compiler == "nvcc":
            compile_with = functools.partial(_nvcc().run_nvcc, given, unit, target)
        else:
            compile_with = functools.partial(libraries.run_nvrtc, given, unit, target, trace=trace)
        try:
            output, paths = _first_to_compile(compile_with, attempts)
        except CompileError as error:
            summary, log = (text.replace(unit.name, inputs.units[number].name) for text in (error.summary, error.log))
            if re.fullmatch(r"[^\n;{}]+\.(cu|cuh|cpp|ptx)", unit.source.strip()):
                log += "\nA str is source code. To compile a file, pass a pathlib.Path."
            return CompileError(summary, log), *libraries.files_in_log(log)
        # The decoded copies are about to go, and their originals are known.
        return output, paths and [path for path in paths if not path.startswith(scratch)], []


def _first_to_compile(compile_with: Callable[[Sequence[str]], _Result], attempts: list[Sequence[str]]) -> _Result:
    *hopeful, last = dict.fromkeys(tuple(dict.fromkeys(attempt)) for attempt in attempts)
    for expressions in hopeful:
        with contextlib.suppress(CompileError):
            return compile_with(expressions)
    return compile_with(last)
