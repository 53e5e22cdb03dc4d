"""Build portable wheels, or test on other platforms. docs/platforms.rst describes both."""

import argparse
import re
import shlex
import sys
import time
from collections.abc import Callable, Sequence

from codegen import release
from codegen.model import version_text

from . import ROOT, Failure, checks, wheels
from .systems import AARCH64, SYSTEMS, WINDOWS, X86_64
from .wheels import Platform

_PINNED_CUDA = version_text(release.PINNED_TOOLKIT)
_EMULATED_PYTHON = "3.12"
_CHECKS: dict[str, tuple[Callable[[Platform, Sequence[str]], None], Platform]] = {
    "3.14": (checks.native, Platform(X86_64, "3.14", _PINNED_CUDA)),
    "3.15": (checks.native, Platform(X86_64, "3.15", _PINNED_CUDA)),
    "3.14t": (checks.native, Platform(X86_64, "3.14t", _PINNED_CUDA)),
    "stress": (checks.stressed, Platform(X86_64, "3.14t", _PINNED_CUDA)),
    "tsan": (checks.sanitized, Platform(X86_64, "3.14t", _PINNED_CUDA)),
    "windows": (checks.emulated, Platform(WINDOWS, _EMULATED_PYTHON, _PINNED_CUDA)),
    "aarch64": (checks.emulated, Platform(AARCH64, _EMULATED_PYTHON, _PINNED_CUDA)),
}


def _matching(pattern: str, wanted: str) -> Callable[[str], str]:
    def check(text: str) -> str:
        if not re.fullmatch(pattern, text):
            raise argparse.ArgumentTypeError(f"{text!r} is not {wanted}")
        return text

    return check


def _parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m platforms", description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True)
    build = commands.add_parser("wheels", help="build wheels in dist/")
    python, cuda = _matching(r"3\.1[1-9]t?", "such as 3.11 or 3.14t"), _matching(r"12\.9|13\.\d+", "12.9 or 13.x")
    build.add_argument("--python", type=python, required=True, help="such as 3.12 or 3.14t")
    build.add_argument("--cuda", type=cuda, default=_PINNED_CUDA, help="default: %(default)s")
    test = commands.add_parser("test", help="build, install and test")
    test.add_argument("--pytest", type=shlex.split, default=[], metavar="OPTIONS", help="for each run of pytest")
    for command, names in ((build, SYSTEMS), (test, _CHECKS)):
        listed = f"one of {', '.join(names)}"
        name = _matching("|".join(map(re.escape, names)), listed)
        command.add_argument("names", nargs="*", type=name, default=list(names), help=f"{listed}; default: all")
    return parser.parse_args()


def main() -> int:
    given = _parse_arguments()
    outcomes = []
    for name in given.names:
        print(f"==== {name}", flush=True)
        start = time.monotonic()
        try:
            if given.command == "wheels":
                outcome = str(wheels.build_portable(Platform(SYSTEMS[name], given.python, given.cuda), ROOT / "dist"))
            else:
                check, platform = _CHECKS[name]
                check(platform, given.pytest)
                outcome = "passed" + " (emulated)" * bool(platform.system.emulator)
        except Failure as failure:
            outcome = f"FAILED: {failure}"
        outcomes.append(outcome)
        print(f"==== {name}, after {time.monotonic() - start:.0f} s: {outcome}", flush=True)
    if failed := [name for name, outcome in zip(given.names, outcomes, strict=True) if outcome.startswith("FAILED")]:
        print(f"Failed: {', '.join(failed)}", file=sys.stderr)
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
