"""Read ``headers/*.toml``: which headers make up each library, and the facts about its symbols."""

from __future__ import annotations

import sysconfig
import tomllib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from . import PROJECT_ROOT
from .errors import GeneratorError

HEADERS = PROJECT_ROOT / "headers"
OWN_INCLUDE = HEADERS / "include"
THIS_PLATFORM = sysconfig.get_platform().replace("-", "_")

Table = Mapping[str, Any]


@dataclass(frozen=True)
class Library:
    """One TOML file, and the folder of module files beside it. docs/regenerating.rst describes each key."""

    name: str
    title: str
    shared_library: str
    headers: Sequence[str]
    status: str
    modules: Mapping[str, Table]
    wheels: Mapping[str, Sequence[str]] = field(default_factory=dict)
    wheel_versions: Mapping[str, str] = field(default_factory=dict)
    platforms: Sequence[str] = ()
    required: bool = False
    loading_error: str = ""
    status_fields: Sequence[str] = ()
    remedy: str = "Install or update it: pip install {wheels}."
    version_function: str = ""
    needs: Sequence[str] = ()
    typedef_headers: Sequence[str] = ()
    indirect_headers: Sequence[str] = ()
    optional_headers: Sequence[str] = ()
    local_headers: Sequence[str] = ()
    standalone_headers: Sequence[str] = ()
    inline_is_exported: bool = False
    c_level: Sequence[str] = ()
    tracked_handle: str = ""
    passes_null_since: int | None = None
    annotations: Sequence[Table] = ()
    single_outputs: Mapping[str, str] = field(default_factory=dict)
    single_inputs: Mapping[str, str] = field(default_factory=dict)
    later_enumerators: Mapping[str, Mapping[str, int]] = field(default_factory=dict)
    types: Table = field(default_factory=dict)
    selectors: Table = field(default_factory=dict)

    def wheels_for(self, toolkit: int) -> Sequence[str]:
        """Name the wheels that hold its headers for a CUDA_VERSION. The first also holds the library."""
        return self.wheels.get(str(toolkit // 1000), ())

    def is_for(self, platform: str = THIS_PLATFORM) -> bool:
        """Say whether NVIDIA ships it for a platform such as ``linux_x86_64``."""
        return not self.platforms or platform in self.platforms


def _read(path: Path) -> Library:
    try:
        table = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        for module in sorted(path.with_suffix("").glob("*.toml")):
            table.setdefault("modules", {})[module.stem] = tomllib.loads(module.read_text(encoding="utf-8-sig"))
        return Library(path.stem, **table)
    except (OSError, ValueError, TypeError) as error:
        raise GeneratorError(f"{path}: {error}. docs/regenerating.rst describes the format.") from None


def load_libraries(names: Iterable[str] = ()) -> list[Library]:
    """Return the named libraries (all, by default) and those they need, each after its needs.

    A name is that of a file in ``headers/``, or the path of a TOML file anywhere.
    """
    known = sorted(path.stem for path in HEADERS.glob("*.toml"))
    loaded: dict[str, Library] = {}

    def load(name: str) -> None:
        if name not in known and not name.endswith(".toml"):
            raise GeneratorError(f"there is no library called {name!r}. Choose from: {', '.join(known)}.")
        library = _read(HEADERS / f"{name}.toml" if name in known else Path(name))
        for needed in library.needs:
            if needed not in loaded:
                load(needed)
        loaded.setdefault(library.name, library)

    for name in sorted(names) or known:
        load(name)
    return list(loaded.values())
