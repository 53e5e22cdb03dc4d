"""``python -m cuda.gpu``: describe this machine's CUDA set-up, and say how to fix what is wrong with it."""

from __future__ import annotations

import argparse
import io
import json
import sys
from collections.abc import Iterator

from ._diagnose.diagnosis import Facts, Problem, diagnose
from ._diagnose.survey import survey


def _found(part: Facts) -> str:
    return "not found" if part["path"] is None else f"{part['version'] or 'version unknown'}  {part['path']}"


def _device(device: Facts) -> str:
    capability, size = device["compute_capability"], device["total_memory"] / 2**30
    return f"{device['name']}, compute capability {capability}, {size:.1f} GiB, {device['uuid']}"


def _rows(facts: Facts) -> Iterator[tuple[str, str]]:
    package, driver = facts["package"], facts["driver"]
    yield "Bindings", f"{package['version']}, generated from CUDA {package['generated_from']}  {package['path']}"
    yield "Python", package["python"]
    where = "the simulator" if driver["simulated"] else driver["path"] or ""
    state = f"CUDA {driver['version']}" if driver["version"] else "not usable"
    yield "Driver", f"{state}  {where}".rstrip() if driver["found"] else "not found"
    for device in facts["devices"]:
        yield f"Device {device['ordinal']}", "not usable" if device["error"] else _device(device)
    if not facts["devices"]:
        yield "Devices", "none"
    for name, library in facts["libraries"].items():
        yield name, _found(library)
    yield "Headers", _found(facts["headers"])
    for language, compiler in facts["compilers"].items():
        text = "not usable" if compiler["error"] else "{family} {version}  {command}".format(**compiler)
        yield f"{language.upper()} compiler", text
    yield "Cache", facts["cache"]["path"]
    for name, value in facts["settings"].items():
        yield "Setting", f"{name}={value}"


def _report(facts: Facts, problems: list[Problem]) -> str:
    lines = [f"{label:14}{text}" for label, text in _rows(facts)]
    lines += [f"\nProblem: {problem}\nRemedy:  {remedy}" for problem, remedy in problems] or ["\nNo problems found."]
    return "\n".join(lines)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m cuda.gpu", description="Diagnose this machine's CUDA set-up.")
    parser.add_argument("--json", action="store_true", help="print JSON")
    as_json = parser.parse_args().json
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A path may hold characters that the encoding of a pipe lacks.
        sys.stdout.reconfigure(errors="backslashreplace")
    facts = survey()
    problems = diagnose(facts)
    if as_json:
        print(json.dumps(facts | {"problems": [problem._asdict() for problem in problems]}, indent=2))
    else:
        print(_report(facts, problems))


if __name__ == "__main__":
    main()
