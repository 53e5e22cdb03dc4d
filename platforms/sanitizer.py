"""Build and run the hand-written C and Cython under ThreadSanitizer."""

import re
import shlex
import subprocess
from pathlib import Path

from . import Failure, tools

_SUPPORT = Path(__file__).with_suffix(".c")
_SUPPRESSIONS = Path(__file__).with_name("sanitizer.supp")
_WRAPPED = re.findall(r"__wrap_(\w+)\(", _SUPPORT.read_text(encoding="utf-8"))

# Python's inline functions are no calls from Python.
FLAGS = (
    *("-g1", "-fsanitize=thread", "-finstrument-functions", "-finstrument-functions-exclude-file-list=/include/"),
    *(f"-Wl,--wrap={name}" for name in _WRAPPED),
)


def variables(python_headers: Path, folder: Path) -> dict[str, tools.Argument]:
    """Return the variables under which Python runs sanitized code, and writes any reports to a folder."""
    gcc = tools.from_debian("gcc", "gcc")
    runtime = subprocess.check_output([gcc, "-print-file-name=libtsan.so"], text=True).strip()
    support = folder / "support.so"
    tools.run(gcc, "-O2", "-shared", "-fPIC", f"-I{python_headers}", _SUPPORT, "-o", support)
    return {
        "LD_PRELOAD": f"{runtime}:{support}",
        # Python's own calls of memcpy and the like would be checked, though what orders them is not seen.
        "TSAN_OPTIONS": f"log_path='{folder}/report' suppressions='{_SUPPRESSIONS}' exitcode=0 "
        "ignore_interceptors_accesses=1 die_after_fork=0 history_size=7",
        # The simulator compiles its C as it runs.
        "CC": shlex.join(["env", "-u", "LD_PRELOAD", gcc, *FLAGS]),
    }


def require_no_reports(folder: Path) -> None:
    text = "".join(path.read_text(errors="replace") for path in folder.glob("report.*"))
    if text:
        print(*sorted(set(re.findall(r"(?m)^SUMMARY: (.*)", text))), sep="\n")
        raise Failure(f"ThreadSanitizer wrote reports to {folder}")
