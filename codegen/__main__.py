"""The generator's command line."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

from cuda.toolchain import ToolchainError, find_toolkit

from . import stamp
from .errors import GeneratorError
from .generate import plan_all, render, stand_ins
from .library import OWN_INCLUDE, load_libraries
from .read.load import load_models, read_toolkit
from .read.toolkit import check_toolkit
from .report import api_report, differences


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="python -m codegen", description="Generate Python bindings from CUDA headers."
    )
    commands = parser.add_subparsers(dest="command", required=True)
    generate = commands.add_parser("generate", help="write the .pxd, .pyx, .pyi and .rst files")
    check = commands.add_parser("check", help="exit 1, naming each edited, stale or missing file")
    report = commands.add_parser("report", help="print each function's Python signature, or why it is unbound")
    diff = commands.add_parser("diff", help="print what the API gained, lost and changed")
    for command in (generate, check):
        command.add_argument("--out", type=Path, required=True, metavar="DIR")
    for command in (generate, check, report):
        help_text = "a folder that holds include/; repeatable (default: CUDA_PATH, CUDA_HOME, then NVIDIA's wheels)"
        command.add_argument("--cuda-root", action="append", default=[], metavar="ROOT", help=help_text)
    for name in ("old_root", "new_root"):
        diff.add_argument(name, metavar=name.upper(), help="a root, or several separated as in PATH")
    for command in (generate, check, report, diff):
        command.add_argument(
            "--library", action="append", default=[], help="only this library, or TOML file; repeatable"
        )
    return parser


def _diff(old: Sequence[str], new: Sequence[str], names: Sequence[str]) -> None:
    def has(roots: Sequence[str], header: str) -> bool:
        return (OWN_INCLUDE / header).is_file() or find_toolkit(roots).find_header(header) is not None

    shared = names or [
        library.name for library in load_libraries() if has(old, library.headers[0]) and has(new, library.headers[0])
    ]
    lines = list(differences(load_models(old, shared), load_models(new, shared)))
    print("\n".join(lines) or f"no differences in {', '.join(shared)}")


def _run(arguments: argparse.Namespace) -> int:
    if arguments.command == "diff":
        _diff(arguments.old_root.split(":"), arguments.new_root.split(":"), arguments.library)
        return 0
    libraries = load_libraries(arguments.library)
    headers = check_toolkit(arguments.cuda_root, libraries, insist=bool(arguments.library))
    models = read_toolkit(headers, libraries)
    plans = plan_all(models, libraries)
    if arguments.command == "report":
        print(api_report(plans), end="")
        return 0
    files = render(models, plans) | stand_ins(headers, libraries)
    if arguments.command == "generate":
        written = stamp.save(arguments.out, files)
        print(f"{written} files written, {len(files) - written} unchanged, in {arguments.out}")
        for plan in plans:
            if plan.unbound:
                print(f"{plan.name}: {len(plan.unbound)} declarations are unbound; see api-report.txt")
        return 0
    found = list(stamp.problems(arguments.out, files))
    print(
        "\n".join([*found, "Run `python -m codegen generate` again."] if found else [f"{len(files)} files are current"])
    )
    return 1 if found else 0


def main() -> int:
    """Run one command, and return the exit status."""
    try:
        return _run(_parser().parse_args())
    except (GeneratorError, ToolchainError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 1


if __name__ == "__main__":
    sys.exit(main())
