"""Single runs of NVRTC and nvJitLink."""

from __future__ import annotations

import functools
import json
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from cuda.bindings import nvrtc
from cuda.toolchain import host

from .._signature.signature import NAMESPACE
from ..errors import CompileError, Error
from .advice import advice_for
from .inputs import CompileInputs, LinkInput, TranslationUnit
from .source import encode


class CompilerOutput(NamedTuple):
    """A cubin, PTX or LTO-IR, the warnings, and the symbol that each name expression lowered to."""

    code: bytes
    log: str
    lowered: dict[str, str]
    # The digest of each header that NVRTC read although the search had not found it.
    unforeseen: dict[str, str]


def _call(function: Callable[..., tuple[Any, ...]], *args: object) -> Any:
    status, *outputs = function(*args)
    if status:
        raise Error(f"{function.__name__} failed with {status.name}")
    return outputs[0] if len(outputs) == 1 else tuple(outputs)


def nvrtc_version() -> tuple[int, int]:
    major, minor = _call(nvrtc.nvrtcVersion)
    return major, minor


def nvrtc_architectures() -> list[int]:
    return list(_call(nvrtc.nvrtcGetSupportedArchs))


@functools.cache
def signature_source() -> str:
    return (Path(__file__).parents[1] / "_signature" / "signature.cuh").read_text(encoding="utf-8")


@functools.cache
def _driver_header(toolkit_dirs: tuple[str, ...]) -> dict[bytes, bytes]:
    """Return the toolkit's cuda.h, with its functions declared for the device: NVRTC refuses to see a host function."""
    path = next(filter(Path.is_file, (Path(folder, "cuda.h") for folder in toolkit_dirs[1:])), None)
    if path is None:
        return {}
    return {b"tenon_toolkit_cuda.h": re.sub(rb"#define CUDAAPI\b.*", b"#define CUDAAPI __device__", path.read_bytes())}


def _nvrtc_options(inputs: CompileInputs, target: str) -> Iterator[str]:
    yield f"--gpu-architecture={target}"
    if nvrtc_version() >= (12, 9):
        # NVRTC's own cache starts the driver, after which the process cannot fork.
        yield "--no-cache"
    if inputs.link:
        yield "--relocatable-device-code=true"
    if inputs.lto:
        yield "--dlink-time-opt"
    yield from (f"--include-path={folder}" for folder in (*inputs.include_dirs, *inputs.toolkit_dirs()))
    yield from (f"--pre-include={name}" for name in inputs.pre_includes)
    yield from inputs.options


def run_nvrtc(
    inputs: CompileInputs, unit: TranslationUnit, target: str, expressions: Sequence[str], trace: str | None
) -> tuple[CompilerOutput, list[str] | None]:
    """Compile one unit. Given a path for a trace, also return the headers that NVRTC read, if it tells."""
    # Its time trace is the only documented list of them.
    if nvrtc_version() < (12, 9) or any("-fdevice-time-trace" in each for each in inputs.options):
        trace = None
    name, folders = host.name_for_nvrtc(unit.name)
    options = [*(f"--include-path={folder}" for folder in folders), *_nvrtc_options(inputs, target)]
    options += [f"--fdevice-time-trace={trace}"] if trace else []
    source = unit.source + ("\n" + signature_source() if any(NAMESPACE in each for each in expressions) else "")
    given = _driver_header(inputs.toolkit_dirs()) | {encode(name): encode(text) for name, text in inputs.headers}
    names, texts = list(given), list(given.values())
    program = _call(nvrtc.nvrtcCreateProgram, encode(source), encode(name), len(names), texts, names)
    try:
        for expression in expressions:
            _call(nvrtc.nvrtcAddNameExpression, program, encode(expression))
        (status,) = nvrtc.nvrtcCompileProgram(program, len(options), list(map(host.encode_option, options)))
        log = _text(_output(program, "ProgramLog"))
        if status:
            if trace:
                _stop_tracing(trace)
                if "Parsed trace file" in log:  # NVRTC 13.0 cannot read some of its own traces
                    return run_nvrtc(inputs, unit, target, expressions, None)
            raise CompileError(f"{unit.name} did not compile ({status.name})", log + advice_for(log, "nvrtc"))
        lowered = {each: _call(nvrtc.nvrtcGetLoweredName, program, encode(each)).decode() for each in expressions}
        product = "LTOIR" if inputs.lto else "CUBIN" if target.startswith("sm_") else "PTX"
        return CompilerOutput(_output(program, product), log, lowered, {}), _traced_headers(trace) if trace else None
    finally:
        nvrtc.nvrtcDestroyProgram(program)


def _stop_tracing(trace: str) -> None:
    """Only a success ends NVRTC's trace. Otherwise the thread's next compilation writes it to ./.json."""
    program = _call(nvrtc.nvrtcCreateProgram, b"", b"empty.cu", 0, [], [])
    try:
        nvrtc.nvrtcCompileProgram(program, 2, [b"--no-cache", host.encode_option(f"--fdevice-time-trace={trace}")])
    finally:
        nvrtc.nvrtcDestroyProgram(program)


def _traced_headers(trace: str) -> list[str] | None:
    try:
        events = json.loads(Path(f"{trace}.json").read_bytes())["traceEvents"]
        # The built-in header is always among them, so none at all means an NVRTC, such as 12.9, that lists none.
        return [each["args"]["detail"] for each in events if each.get("name") == "Processing Header File"] or None
    except (OSError, ValueError, KeyError):
        return None


def files_in_log(log: str) -> tuple[list[str], list[str]]:
    """Return the files that NVRTC's messages are about, and the names that it found no file for."""
    return re.findall(r"(?m)^(\S.*?)\(\d+\): ", log), re.findall(r'open source file "(.*?)"', log)


def _output(program: object, what: str) -> bytes:
    buffer = bytearray(_call(getattr(nvrtc, f"nvrtcGet{what}Size"), program))
    if buffer:
        _call(getattr(nvrtc, f"nvrtcGet{what}"), program, buffer)
    return bytes(buffer)


def _text(log: bytes | bytearray) -> str:
    return log.rstrip(b"\0").decode(errors="replace")


def run_nvjitlink(inputs: Sequence[LinkInput], options: list[str]) -> tuple[bytes, str]:
    """Return the linked cubin and the warnings."""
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
        log = _text(read("error_log"))
        raise CompileError(f"{inputs[0].name} did not link: {error}", log + advice_for(log, "nvJitLink")) from None
    finally:
        nvjitlink.destroy(linker)
