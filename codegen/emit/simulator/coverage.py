"""Write the page that lists which calls the simulator implements."""

from __future__ import annotations

import ast
import textwrap
from collections.abc import Mapping

from ... import PROJECT_ROOT
from ...model import version_text
from .abi import Abi

_SIMULATOR = PROJECT_ROOT / "cuda_bindings" / "cuda" / "sim"
_TITLES = {"driver": "Driver API", "runtime": "Runtime API", "nvml": "NVML"}
_REFUSALS = {
    "driver": "CUDA_ERROR_NOT_SUPPORTED",
    "runtime": "cudaErrorNotSupported",
    "nvml": "NVML_ERROR_NOT_SUPPORTED",
}


def coverage_page(abis: Mapping[str, Abi], equivalents: Mapping[str, str]) -> str:
    """Return the page, as reStructuredText."""
    families = {library: implemented(library) for library in abis}
    if "runtime" in families:
        shared = {
            symbol: families["driver"][equivalent]
            for symbol, equivalent in equivalents.items()
            if equivalent in families["driver"]
        }
        families["runtime"] = shared | families["runtime"]
    lines = _heading("Simulator coverage", "=")
    lines += [f"The calls of CUDA {version_text(abis['driver'].model.version)} that :doc:`/simulator` implements.", ""]
    for library, abi in abis.items():
        groups: dict[str, list[str]] = {}
        for function in abi.model.functions.values():
            if not function.inline:
                groups.setdefault(families[library].get(function.symbol, ""), []).append(function.name)
        missing = groups.pop("", [])
        covered = sum(map(len, groups.values()))
        lines += _heading(_TITLES[library], "-")
        lines += [f"{covered} of {covered + len(missing)} functions are implemented.", ""]
        for family in sorted(groups):
            lines += _definition(family.replace("_", " ").capitalize(), groups[family])
        lines += _definition(f"Not implemented: these return ``{_REFUSALS[library]}``", missing)
    return "\n".join(lines)


def implemented(library: str) -> dict[str, str]:
    """Map each symbol to the module that implements it. The source is read, because importing it needs our output."""
    found = {}
    for path in sorted((_SIMULATOR / library).rglob("*.py")):
        for node in ast.parse(path.read_text(encoding="utf-8")).body:
            if not isinstance(node, ast.FunctionDef):
                continue
            for decorator in node.decorator_list:
                match decorator:
                    case ast.Name("entry"):
                        found[node.name] = path.stem
                    case ast.Call(ast.Name("entry_for"), symbols):
                        found |= {ast.literal_eval(symbol): path.stem for symbol in symbols}
    return found


def _heading(title: str, underline: str) -> list[str]:
    return [title, underline * len(title), ""]


def _definition(term: str, names: list[str]) -> list[str]:
    text = ", ".join(f"``{name}``" for name in sorted(names))
    return [term, *textwrap.wrap(text, 120, initial_indent="   ", subsequent_indent="   "), ""]
