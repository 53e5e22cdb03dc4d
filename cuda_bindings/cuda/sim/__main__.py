"""Run a program on the simulator."""

from __future__ import annotations

import builtins
import os
import pkgutil
import runpy
import signal
import sys
import types
from pathlib import Path

from . import environment
from .libraries import preload, preload_compilers
from .settings import SettingError, require_linux

_OPTIONS = ("-m", "-c", "--exec")
USAGE = """\
usage: python -m cuda.sim (script.py | -m module | -c command) [argument ...]
       python -m cuda.sim --exec program [argument ...]

Runs Python, or with --exec any program, on simulated CUDA devices. Its child processes use them too.

settings (environment variables):
  CUDA_SIM_DEVICES=1        number of devices
  CUDA_SIM_MEMORY=4G        memory of each device
  CUDA_SIM_CAPABILITY=8.0   compute capability
  CUDA_SIM_DRIVER_VERSION=13.0  play an older driver
  CUDA_SIM_STRICT=1         hold work back until something waits for it
  CUDA_SIM_CHECK=all        fail wrong kernels; or some of race,init,bounds,sync,async,streams
  CUDA_SIM_SUPPRESS=KERNEL:LINE  leave out what the checks find there
  CUDA_SIM_RACE_CHECK=1     report only races on shared memory
  CUDA_SIM_WORKERS=N        threads that run one kernel's blocks (default: one for each core)
  CUDA_SIM_FAIL=CALL:N:ERROR  make the Nth such call fail: cuMemAlloc:3:CUDA_ERROR_OUT_OF_MEMORY
  CUDA_LOG_FILE=stderr      give the reason for every failed call
"""


def main(arguments: list[str]) -> int:
    if arguments[:1] in (["-h"], ["--help"]):
        print(USAGE, end="")
        return 0
    if not arguments or (arguments[0].startswith("-") and (arguments[0] not in _OPTIONS or len(arguments) < 2)):
        print(USAGE, end="", file=sys.stderr)
        return 2
    try:
        require_linux()
        if arguments[0] not in _OPTIONS and not os.path.exists(arguments[0]):
            raise RuntimeError(f"there is no file {arguments[0]!r}; for a module, use -m")
        os.environ.update(environment.variables())
        if arguments[0] == "--exec":
            return _become(arguments[1:])
        preload()
        preload_compilers()
    except (SettingError, RuntimeError) as error:
        print(f"cuda.sim: {error}", file=sys.stderr)
        return 2
    try:
        _run(*arguments)
    except Exception as error:
        trace = error.__traceback__
        while trace and any(trace.tb_frame.f_globals is ours for ours in (globals(), vars(runpy))):
            trace = trace.tb_next
        sys.excepthook(type(error), error.with_traceback(trace), trace)
        return 1
    return 0


def _become(command: list[str]) -> int:
    """Replace this process, so that the program's signals and exit status are the command's own."""
    environment.require_embeddable_python()
    for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores them, which the program would inherit
        signal.signal(number, signal.SIG_DFL)
    try:
        os.execvp(command[0], command)
    except (OSError, ValueError) as error:
        is_here = os.path.isfile(command[0]) and "/" not in command[0]
        remedy = f". For the file in this folder, write ./{command[0]}" if is_here else ""
        print(f"cuda.sim: cannot run {command[0]!r}: {getattr(error, 'strerror', error)}{remedy}", file=sys.stderr)
        return 127 if isinstance(error, FileNotFoundError | ValueError) else 126  # as a shell does


def _run(first: str, *rest: str) -> None:
    """Run a program with the arguments and import path that Python would give it."""
    # runpy's public functions take the module away when its body ends, though threads and exit handlers still need it.
    module = types.ModuleType("__main__")
    vars(module)["__builtins__"] = builtins
    sys.modules["cuda.sim.__main__"], sys.modules["__main__"] = sys.modules["__main__"], module
    run_as_main = runpy._run_module_as_main  # type: ignore[attr-defined]
    sys.argv = [first, *rest[1:]] if first in ("-m", "-c") else [first, *rest]
    # Our plugin makes pytest want to rewrite the package, and it warns if that is already imported.
    sys.modules["cuda"].__doc__ = "PYTEST_DONT_REWRITE"
    if first == "-m":
        run_as_main(rest[0])
    elif first == "-c":
        exec(compile(rest[0], "<string>", "exec", dont_inherit=True), vars(module))
    elif pkgutil.get_importer(first):  # a folder or a zip file
        sys.path[: not sys.flags.safe_path] = [os.path.abspath(first)]
        run_as_main("__main__", alter_argv=False)
    else:
        if not sys.flags.safe_path:
            sys.path[0] = os.path.dirname(os.path.realpath(first))
        module.__file__ = os.path.abspath(first)
        exec(compile(Path(first).read_bytes(), module.__file__, "exec", dont_inherit=True), vars(module))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
