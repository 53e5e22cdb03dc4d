"""Single runs of nvcc, which unlike NVRTC takes a file that also holds host code."""

from __future__ import annotations

import functools
import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

from cuda import toolchain

from .._signature.signature import NAMESPACE
from ..errors import CompileError, Error
from .advice import advice_for
from .inputs import CompileInputs, TranslationUnit
from .libraries import CompilerOutput, signature_source
from .source import encode, line_directive

# What nvcc, or the host compiler whose preprocessor it runs, reads beside its arguments.
_SETTINGS = ("NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS", "NVCC_CCBIN", "CPATH", "CPLUS_INCLUDE_PATH", "INCLUDE")
# nvcc hands its arguments to a shell, and splits some at commas.
_PLAIN_PATH = re.compile(r"[\w ./+@~()-]*" if os.sep == "/" else r"[^\"%,]*")
_FOR_THE_SHELL = re.compile(r"[$`]")


def _program() -> str:
    from cuda.pathfinder import find_nvidia_binary_utility

    path: str | None = shutil.which("nvcc") or find_nvidia_binary_utility("nvcc")
    if path is None:
        raise Error("nvcc was not found. Put it on PATH, set CUDA_HOME, or run `pip install nvidia-cuda-nvcc`.")
    return os.path.abspath(path)


def identity() -> str:
    """Return text that changes with nvcc, the host compiler or their settings."""
    programs = filter(None, (_program(), shutil.which("gcc"), shutil.which("cl")))
    files = [(path, os.stat(path).st_size, os.stat(path).st_mtime_ns) for path in map(os.path.realpath, programs)]
    return repr((files, _ask(_program(), "--version"), list(map(os.environ.get, _SETTINGS))))


def architectures() -> list[int]:
    return [int(number) for number in re.findall(r"\bsm_(\d+)\b", _ask(_program(), "--list-gpu-code"))]


@functools.cache
def _ask(program: str, option: str) -> str:
    done = _run([program, option], None)
    if done.returncode:
        raise Error(f"`{program} {option}` failed. Reinstall it, or put another nvcc on PATH.\n{done.stdout}")
    return done.stdout


def _run(command: list[str], folder: str | None) -> subprocess.CompletedProcess[str]:
    try:
        return subprocess.run(
            command,
            cwd=folder,
            input="",
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            errors="surrogateescape",
            check=False,
        )
    except OSError as error:
        raise Error(f"cannot run {command[0]}: {error.strerror}. Put another nvcc on PATH.") from None


class _Workspace:
    """The folder in which nvcc runs. A path that a shell would change is given to nvcc as a link there."""

    def __init__(self, folder: str) -> None:
        self.folder = folder
        self._linked: dict[str, str] = {}

    def write(self, name: str, content: bytes) -> str:
        path = Path(self.folder, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
        return str(path)

    def plain(self, folder: str) -> str:
        if _PLAIN_PATH.fullmatch(folder):
            return folder
        link = os.path.join(self.folder, f"folder-{len(self._linked)}-")
        os.symlink(folder, link, target_is_directory=True)
        self._linked[link] = folder
        return link

    def as_the_user_knows(self, text: str) -> str:
        for link, folder in self._linked.items():
            text = text.replace(link, folder)
        return text.replace(os.path.join(self.folder, "headers", ""), "")


def run_nvcc(
    inputs: CompileInputs, unit: TranslationUnit, target: str, expressions: Sequence[str]
) -> tuple[CompilerOutput, list[str]]:
    """Compile one unit, and also return the headers that nvcc read."""
    if option := next(filter(_FOR_THE_SHELL.search, inputs.options), None):
        raise ValueError(f"nvcc would let a shell expand the option {option!r}. Give macros as defines=.")
    # nvcc has no name expressions. In PTX, a variable that holds an address shows the symbol that it lowered to.
    stem = f"{NAMESPACE}_{toolchain.digest(unit.name)[:8]}_"
    probes = [f'extern "C" {{ __device__ void* {stem}{n} = (void*){each}; }}\n' for n, each in enumerate(expressions)]
    ours = signature_source() if any(NAMESPACE in each for each in expressions) else ""
    forced = "".join(f'#include "{name}"\n' for name in _forced_names(inputs))
    source = encode(forced) + line_directive(unit.name) + encode(f"{unit.source}\n\n{ours}{''.join(probes)}")

    with tempfile.TemporaryDirectory() as scratch:
        workspace = _Workspace(os.path.realpath(scratch))
        workspace.write("program.cu", source)
        command = [_program(), f"-arch={target}", *["-rdc=true"] * inputs.link, *inputs.options]
        if not {"-G", "--device-debug"}.intersection(inputs.options):
            command.append("-lineinfo")  # which costs no speed, and keeps the PTX that the simulator runs

        def step(*arguments: str) -> str:
            done = _run([*command, *arguments], workspace.folder)
            log = workspace.as_the_user_knows(done.stdout)
            if done.returncode:
                raise CompileError(f"{unit.name} did not compile with nvcc", log + advice_for(log, "nvcc"))
            return log

        folders = [f"-I{folder}" for folder in _search_path(inputs, unit, workspace)]
        log = step(*folders, "-ptx", "program.cu", "-o", "program.ptx", "-MD", "-MF", "program.d")
        ptx = Path(workspace.folder, "program.ptx").read_text("utf-8", "surrogateescape")
        probe = re.compile(rf"(?m)^([.\w \t]+ {stem}(\d+)) = (?:generic\()?([\w$]+)\)?;")
        lowered = {expressions[int(number)]: symbol for _, number, symbol in probe.findall(ptx)}
        code = encode(workspace.as_the_user_knows(probe.sub(r"\1;", ptx))) + b"\0"
        if target.startswith("sm_"):
            workspace.write("program.ptx", code[:-1].decode("ascii", "replace").encode("ascii", "replace"))
            log += step("-cubin", "program.ptx", "-o", "program.cubin")
            code = Path(workspace.folder, "program.cubin").read_bytes()
        read = _prerequisites(Path(workspace.folder, "program.d").read_text("utf-8", "surrogateescape"))
        known = (workspace.as_the_user_knows(path) for path in read)
        return CompilerOutput(code, log, lowered, {}), [path for path in known if os.path.isabs(path)]


def _forced_names(inputs: CompileInputs) -> list[str]:
    """As for NVRTC, a forced header may be in the working folder."""
    given = dict(inputs.headers)
    return [os.path.abspath(n) if n not in given and os.path.isfile(n) else n for n in inputs.pre_includes]


def _search_path(inputs: CompileInputs, unit: TranslationUnit, workspace: _Workspace) -> list[str]:
    for name, text in inputs.headers:
        if os.path.isabs(name) or ".." in Path(name).parts:
            raise ValueError(f"for nvcc, a name in headers= must be a relative path without '..', not {name!r}")
        workspace.write(os.path.join("headers", name), encode(text))
    beside = [os.path.dirname(unit.name)] if os.path.isabs(unit.name) else []
    return [os.path.join(workspace.folder, "headers"), *map(workspace.plain, (*beside, *inputs.include_dirs))]


def _prerequisites(rule: str) -> list[str]:
    """Return the files of a rule for make, which nvcc writes one to a line."""
    lines = rule.partition(" : ")[2].splitlines()
    return [line.removesuffix("\\").strip().replace("\\ ", " ") for line in lines if line.strip()]
