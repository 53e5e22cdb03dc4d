"""Emit the simulator's C entry points, the tables that describe them to Python, and its coverage page."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

from ...model import Model
from .abi import Abi, EntryPoint
from .coverage import coverage_page
from .equivalents import find_equivalents, needed_drivers
from .forms import next_forms, versions

_FOLDER = "cuda/sim/_generated"
_UNKNOWN = 999  # in every API
_AFTER_EXIT = {"driver": 4, "runtime": 4, "nvml": 1}  # the status that says the library is not initialised
# Destructors that run after exit choose a context for what they release, and describe any error. These calls then
# succeed too, with the output that the C here gives them.
_FOR_DESTRUCTORS = {
    "cuCtxPushCurrent": "",
    "cuCtxPopCurrent": "if (a0) *(word *)a0 = 0; ",
    "cuCtxSetCurrent": "",
    "cudaSetDevice": "",
    "cuGetErrorName": 'if (a1) *(word *)a1 = (word)"CUDA_ERROR_DEINITIALIZED"; ',
    "cuGetErrorString": 'if (a1) *(word *)a1 = (word)"driver shutting down"; ',
}
_SAMPLE_FUNCTIONS = {"driver": "cuInit", "runtime": "cudaFree", "nvml": "nvmlShutdown"}  # each returns a status

# For each scalar code: its C type, and the type and Py_BuildValue code that carry it through `...`.
_C_TYPES = {
    "b": ("signed char", "int", "i"),
    "B": ("unsigned char", "int", "i"),
    "h": ("short", "int", "i"),
    "H": ("unsigned short", "int", "i"),
    "i": ("int", "int", "i"),
    "I": ("unsigned", "unsigned", "I"),
    "q": ("long long", "long long", "L"),
    "Q": ("word", "word", "K"),
    "f": ("float", "double", "d"),
    "d": ("double", "double", "d"),
}


def files(models: Mapping[str, Model]) -> dict[str, str]:
    """Return the generated files, by relative path."""
    abis = {library: Abi(models[library]) for library in _SAMPLE_FUNCTIONS if library in models}
    if "driver" not in abis:
        return {}
    driver = abis["driver"]
    particular = {
        "driver": [
            _table("VERSIONS", "dict[str, list[tuple[int, bool, str]]]", versions(driver)),
            _table("NEXT_FORMS", "dict[str, tuple[str, bool]]", next_forms(driver)),
        ]
    }
    equivalents = {}
    if runtime := abis.get("runtime"):
        equivalents = find_equivalents(runtime, driver)
        particular["runtime"] = [
            _table("DRIVER_EQUIVALENTS", "dict[str, str]", equivalents),
            _table("DRIVER_VERSIONS", "dict[str, int]", needed_drivers(runtime, driver, equivalents)),
        ]
    result = {f"{_FOLDER}/__init__.py": '"""The C interface of the headers that this build was made from."""\n'}
    for library, abi in abis.items():
        result[f"{_FOLDER}/{library}.c"] = _entry_points(abi)
        result[f"{_FOLDER}/{library}.py"] = _tables(abi, particular.get(library, ()))
    result["docs/reference/simulator.rst"] = coverage_page(abis, equivalents)
    return result


def _entry_points(abi: Abi) -> str:
    """Write C that needs no header. It is compiled after the hand-written boundary.h."""
    by_value = {code for entry in abi.entry_points for code in (entry.result, *entry.parameters) if code in abi.records}
    lines = [f'static Library library = {{"cuda.sim.{abi.model.library}"}};']
    for name in sorted(by_value):
        size, alignment = abi.integer_record_layout(name)
        lines.append(f"typedef struct {{ _Alignas({alignment}) char bytes[{size}]; }} {name};")
    for index, entry in enumerate(abi.entry_points):
        definition = _entry_point(index, entry, abi)
        lines.append(f"#if DRIVER_VERSION >= {entry.since}\n{definition}\n#endif" if entry.since else definition)
    return "\n".join(lines) + "\n"


def _entry_point(index: int, entry: EntryPoint, abi: Abi) -> str:
    declared, passed, codes = [], [], ""
    returns_record = entry.result in abi.records
    if returns_record:
        passed, codes = ["(word)&result"], "K"
    for position, code in enumerate(entry.parameters):
        if code in abi.records:
            c_type, argument, build_code = code, f"(word)&a{position}", "K"
        else:
            c_type, carrier, build_code = _C_TYPES["Q" if code.startswith("*") else code]
            argument = f"({carrier})a{position}"
        declared.append(f"{c_type} a{position}")
        passed.append(argument)
        codes += build_code
    returns_status = entry.result in ("i", "I")
    preset = _FOR_DESTRUCTORS.get(entry.symbol.removesuffix("_v2"))
    if returns_status:
        fallback = f"{0 if entry.releases or preset is not None else _AFTER_EXIT[abi.model.library]}, {_UNKNOWN}"
    else:
        fallback = '(word)"driver shutting down", (word)"unknown error"'
    arguments = ["&library", str(index), f"(Fallback){{{fallback}}}", f'"({codes})"', *passed]
    call = f"simulator_call({', '.join(arguments)})"
    head = f"{entry.symbol}({', '.join(declared) or 'void'})"
    if returns_record:
        return f"{entry.result} {head} {{ {entry.result} result = {{0}}; {call}; return result; }}"
    return f"{'int' if returns_status else 'word'} {head} {{ {preset or ''}return {call}; }}"


def _tables(abi: Abi, particular: Iterable[str]) -> str:
    model = abi.model
    status = model.enum(model.functions[_SAMPLE_FUNCTIONS[model.library]].signature.result)
    assert status is not None
    values = {member.name: member.value for enum in model.enums.values() for member in enum.members}
    values |= {name: constant.value for name, constant in model.constants.items() if isinstance(constant.value, int)}
    parts = [
        f'"""The {model.library} API as C sees it. cuda.sim.cdata explains the type codes."""',
        "\n".join(f"{name} = {value}" for name, value in values.items()),
        _table("STATUS_NAMES", "dict[int, str]", {member.value: member.name for member in reversed(status.members)}),
        _table("RECORDS", "dict[str, tuple[int, dict[str, tuple[int, str, int]]]]", abi.records),
        _table("RECORD_ALIASES", "dict[str, str]", abi.aliases),
        _table(
            "ENTRY_POINTS",
            "dict[str, tuple[str, str, tuple[str, ...]]]",
            {entry.symbol: (entry.legacy_symbol, entry.result, entry.parameters) for entry in abi.entry_points},
        ),
        _table("RELEASING", "set[str]", {entry.symbol for entry in abi.entry_points if entry.releases}),
        *particular,
    ]
    return "\n\n".join(parts) + "\n"


def _table(name: str, annotation: str, entries: Mapping[Any, object] | set[str]) -> str:
    rows = map(repr, sorted(entries)) if isinstance(entries, set) else (f"{k!r}: {v!r}" for k, v in entries.items())
    return "\n".join([f"{name}: {annotation} = {{", *(f"    {row}," for row in rows), "}"])
