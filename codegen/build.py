"""Generate and compile the package's extension modules, redoing only what an input's content has changed."""

from __future__ import annotations

import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from importlib import metadata
from pathlib import Path

from cuda.toolchain import digest, python_options
from cuda.toolchain.target import Target, running_target

from . import PROJECT_ROOT, stamp
from .errors import GeneratorError
from .library import HEADERS, Library
from .read.preprocess import include_lines, run_preprocessor
from .read.toolkit import Headers

SOURCE = PROJECT_ROOT / "cuda_bindings"
_BUILDS = PROJECT_ROOT / "build"
_CYTHON_INPUTS = (".pyx", ".pxd", ".pxi", ".h")
# Quoting the source in comments and string tables would only slow both compilers down.
_CYTHON_OPTIONS = ("-3", "-I", ".", "-X", "emit_code_comments=False")
_FLAGS = (
    "-O2",
    "-shared",
    "-fPIC",
    "-fno-plt",
    "-fno-strict-aliasing",
    "-fwrapv",
    "-fvisibility=hidden",
    "-DNDEBUG",
    "-w",
)
_DEPENDENCY = re.compile(
    r'^\s*(?:(?:include|cdef extern from) "(?P<file>[^"]+)"'
    r"|cimport (?P<module>[\w.]+)|from (?P<package>[\w.]+) cimport \(?\s*(?P<name>\w+))",
    re.MULTILINE,
)


def announce(message: str) -> None:
    """Report progress. pip hides a backend's output, so this also goes to the terminal if there is one."""
    print(f"tenon: {message}", file=sys.stderr, flush=True)
    if not sys.stderr.isatty() and os.environ.get("TENON_PROGRESS") != "0":
        try:
            with open("/dev/tty", "w") as terminal:
                print(f"\r\033[Ktenon: {message}", file=terminal)
        except OSError:
            pass


class Build:
    """The build for one toolkit, in its own folder under ``build/``. Without a target, it is for the running Python."""

    def __init__(self, headers: Headers, libraries: Sequence[Library], target: Target | None = None) -> None:
        self.headers, self.libraries, self.target = headers, libraries, target or running_target()
        self.target.require_compiler(headers.compiler)
        self.folder = _BUILDS / (f"cuda-{headers.version}" + (f"-{target.platform}" if target else ""))
        self.generated = self.folder / "generated"
        # By content, not by path: an isolated build unpacks the same headers somewhere new each time.
        self.header_digests = {
            library.name: digest(run_preprocessor(headers, library, ["-P", "-C", "-dD"], include_lines(library)))
            for library in libraries
            if library.name not in headers.left_out
        }

    def generation_key(self) -> str:
        """Return a digest of everything that the generated files depend on."""
        inputs = [*(PROJECT_ROOT / "codegen").rglob("*.py"), *HEADERS.rglob("*.toml")]
        inputs += [path for area in ("driver", "runtime") for path in (SOURCE / "cuda/sim" / area).rglob("*.py")]
        headers = (*self.header_digests.values(), *self.headers.left_out.values())
        return digest(*headers, *(path.read_bytes() for path in sorted(inputs)))

    def generate(self) -> None:
        """Bring the generated files up to date."""
        key = self.generation_key()
        record = self.folder / "generated.key"
        if not record.is_file() or record.read_text(errors="replace") != key + self._output_digest():
            from .generate import plan_all, render, stand_ins  # loading the parser takes most of a second
            from .read.load import read_toolkit

            announce("reading the CUDA headers")
            models = read_toolkit(self.headers, self.libraries)
            files = render(models, plan_all(models, self.libraries))
            stamp.save(self.generated, files | stand_ins(self.headers, self.libraries))
            record.write_text(key + self._output_digest())

    def _output_digest(self) -> str:
        return digest(*(path.read_bytes() for path in sorted(self.generated.rglob("*")) if path.is_file()))

    def data_files(self) -> dict[str, Path]:
        """Return the generated files that are installed as they are, by their place in the package."""
        paths = sorted(path for path in (self.generated / "cuda").rglob("*") if path.is_file())
        return {path.relative_to(self.generated).as_posix(): path for path in paths if path.suffix != ".pyx"}

    def _cython_files(self) -> dict[str, bytes]:
        files = {}
        for root in (SOURCE, self.generated):
            for path in sorted(path for path in (root / "cuda").rglob("*") if path.suffix in _CYTHON_INPUTS):
                content = path.read_bytes()
                # An editable install leaves generated files in the source tree, perhaps from another toolkit.
                if root == self.generated or not stamp.is_intact(content):
                    files[path.relative_to(root).as_posix()] = content
        return files

    def modules(self) -> list[str]:
        """Name the extension modules. Those that need a library that was left out are left out too."""
        files = self._cython_files()
        sources = [name for name in files if name.endswith(".pyx")]
        complete = [name for name in sources if all(needed in files for needed in _dependencies(name, files))]
        return [name.removesuffix(".pyx").replace("/", ".") for name in complete]

    def compile(self, modules: Iterable[str]) -> dict[str, Path]:
        """Return each module's shared object, building those that are out of date in parallel."""
        files = self._cython_files()
        results = {module: self.folder / self.target.abi / (module + self.target.suffix) for module in modules}
        with tempfile.TemporaryDirectory() as stage:
            for name, content in files.items():
                stamp.write_if_changed(Path(stage, name), content)

            def build(module: str) -> None:
                self._compile_one(module, results[module], files, Path(stage))

            largest_first = sorted(results, key=lambda module: -sum(len(files[n]) for n in _inputs(module, files)))
            with ThreadPoolExecutor(os.cpu_count()) as pool:
                list(pool.map(build, largest_first))
        return results

    def module_key(self, module: str, files: Mapping[str, bytes]) -> str:
        """Return a digest of everything that a module's shared object depends on."""
        inputs = _inputs(module, files)
        used = [text for name, text in self.header_digests.items() if f"cuda/bindings/cy{name}.pxd" in inputs]
        tools = (self.target.identity, metadata.version("cython"), self.headers.compiler.identity)
        return digest(*(files[name] for name in inputs), *used, *_flags(), *tools)

    def _compile_one(self, module: str, target: Path, files: Mapping[str, bytes], stage: Path) -> None:
        key = self.module_key(module, files)
        record = target.with_suffix(".key")
        if (
            target.is_file()
            and record.is_file()
            and record.read_bytes() == (key + digest(target.read_bytes())).encode()
        ):
            return
        start = time.monotonic()
        c_file, built, python = self._translate(module, files, stage), stage / target.name, python_options(self.target)
        folders = (stage.joinpath(*module.split(".")).parent, *self.headers.include_dirs)
        arguments = [*python.compile_arguments(), *(f"-I{folder}" for folder in folders), str(c_file), *_flags()]
        self.headers.compiler.run([*arguments, "-o", built, *python.link_arguments(), *self.target.loader_flags])
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(built, target)
        record.write_text(key + digest(target.read_bytes()))
        announce(f"built {module} in {time.monotonic() - start:.0f} s")

    def _translate(self, module: str, files: Mapping[str, bytes], stage: Path) -> Path:
        """Stage a module's C. It does not depend on the target, so what any build has kept will do."""
        inputs = _inputs(module, files)
        sources = (files[name] for name in inputs if not name.endswith(".h"))
        name = f"c/{module}-{digest(*sources, *_CYTHON_OPTIONS, metadata.version('cython'))}.c"
        c_file = stage / f"{module}.c"
        for kept in _BUILDS.glob(f"cuda-*/{name}"):
            if stamp.is_intact(content := kept.read_bytes()):
                c_file.write_bytes(content)
                return c_file
        command = [sys.executable, "-m", "cython", *_CYTHON_OPTIONS, "--module-name", module, "-o", c_file.name]
        done = subprocess.run([*command, inputs[0]], cwd=stage, capture_output=True, text=True, check=False)
        if done.returncode != 0:
            raise GeneratorError(f"Cython failed on {inputs[0]}:\n{done.stderr[:4000]}")
        for earlier in self.folder.glob(f"c/{module}-*.c"):
            earlier.unlink(missing_ok=True)
        stamp.write_if_changed(self.folder / name, stamp.seal(name, c_file.read_text(encoding="utf-8")))
        return c_file


def _flags() -> list[str]:
    return [*_FLAGS, *shlex.split(f"{os.environ.get('CFLAGS', '')} {os.environ.get('LDFLAGS', '')}")]


def _inputs(module: str, files: Mapping[str, bytes]) -> list[str]:
    source = module.replace(".", "/") + ".pyx"
    return [source, *sorted(set(_dependencies(source, files)))]


def _dependencies(name: str, files: Mapping[str, bytes]) -> Iterator[str]:
    """Yield the files of ours that Cython reads for one file, directly or not."""
    direct = [own] if name.endswith(".pyx") and (own := name[:-3] + "pxd") in files else []
    for match in _DEPENDENCY.finditer(files.get(name, b"").decode()):
        if match["file"]:
            # Relative to the module, which is where an included file's own includes are found too.
            folders = name.split("/")[:-1]
            candidates = ("/".join([*folders[:depth], match["file"]]) for depth in range(len(folders), 0, -1))
            direct += [candidate for candidate in candidates if candidate in files][:1]
            continue
        module = match["module"] or match["package"]
        if module.startswith("."):
            module = name.rpartition("/")[0].replace("/", ".") + module.rstrip(".")
        if module.startswith("cuda."):
            is_package = any(other.startswith(module.replace(".", "/") + "/") for other in files)
            direct.append((f"{module}.{match['name']}" if is_package else module).replace(".", "/") + ".pxd")
    for needed in direct:
        yield needed
        yield from _dependencies(needed, files)
