"""A module's conventions and naming, from its ``modules`` table."""

from __future__ import annotations

import keyword
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from ..library import Table

# NVIDIA's names for the parameters that would hide a built-in.
_RENAMED = {"len": "length", "type": "typename", "bytes": "numbytes", "format": "pformat", "input": "input_"}
# Fields that would hide an attribute of a NumPy record array, or of the struct's class.
_TAKEN = {"base", "data", "device", "flags", "max", "min", "ptr", "size"}
# The first of each is the convention of `driver`, and the default.
_CHOICES = {
    "naming": ("c", "python"),
    "errors": ("returned", "raised"),
    "handles": ("classes", "integers"),
    "structs": ("views", "buffers"),
    "enums": ("members", "integers"),
    "lists": ("lists", "arrays"),
    "text": ("bytes", "str"),
}


def snake_case(name: str) -> str:
    """Turn ``GetPTXSize`` into ``get_ptx_size``."""
    return re.sub(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", "_", name).lower()


def identifier(name: str) -> str:
    """Make a C name usable in Python."""
    return f"{name}_" if keyword.iskeyword(name) else name


@dataclass(frozen=True)
class Style:
    """docs/regenerating.rst describes each key."""

    naming: str = "c"
    errors: str = "returned"
    handles: str = "classes"
    structs: str = "views"
    enums: str = "members"
    lists: str = "lists"
    text: str = "bytes"
    implicit_sizes: bool = False

    prefix: str = ""
    type_prefix: str = ""  # a pattern, where types do not share the functions' prefix
    constant_prefix: str = ""
    words: Mapping[str, str] = field(default_factory=dict)
    names: Mapping[str, str] = field(default_factory=dict)
    aliases: Mapping[str, str] = field(default_factory=dict)

    error: str = ""
    error_text: str = "{name} ({code})"
    error_function: str = ""
    error_per_status: bool = False
    error_names: Mapping[str, str] = field(default_factory=dict)
    checkers: Mapping[str, Table] = field(default_factory=dict)
    status_is_value: Sequence[str] = ()
    too_small: str = ""

    macro_enums: Mapping[str, str] = field(default_factory=dict)
    member_prefixes: Mapping[str, str] = field(default_factory=dict)
    peer_values: Mapping[str, int] = field(default_factory=dict)
    enum_aliases: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    enum_prefixes: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    keep_long_names: bool = False

    arrays: Sequence[str] = ()
    record_arrays: Sequence[str] = ()
    placeholders: Sequence[str] = ()
    annotations: Sequence[Table] = ()
    variants: Mapping[str, Table] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for key, choices in _CHOICES.items():
            if getattr(self, key) not in choices:
                raise ValueError(f"`{key}` must be {choices[0]!r} or {choices[1]!r}")
        if self.errors == "raised" and not self.error:
            raise ValueError("`error` must name the exception to raise")

    def function_name(self, name: str, symbol: str) -> str:
        """Python's names keep the symbol's version suffix."""
        if self.naming == "c":
            return name
        short = symbol.removeprefix(self.prefix)
        return self.names.get(symbol) or identifier(self.lower(short if short.isidentifier() else symbol))

    def parameter_name(self, name: str) -> str:
        """Name an argument."""
        return identifier(_RENAMED.get(name, name) if self.naming == "c" else self.names.get(name) or self.lower(name))

    def field_name(self, name: str) -> str:
        """Name a struct's field."""
        name = identifier(name) if self.naming == "c" else self.parameter_name(name)
        return f"{name}_" if self.structs == "buffers" and name in _TAKEN else name

    def type_name(self, name: str) -> str:
        """Name a class. ``CUDA_ARRAY_DESCRIPTOR_v2`` becomes ``ArrayDescriptor_v2``."""
        if self.naming == "c" or name in self.names:
            return self.names.get(name, name)
        if name.startswith("anon_"):
            return f"_{name}"
        short = re.sub(rf"^(?:{self.type_prefix or self.prefix})|_s?t$", "", name)
        stem, version = re.findall(r"^(.*?)(_v\d+)?$", short)[0]
        words = stem.title().split("_") if "_" in stem and stem.isupper() else stem.split("_")
        return "".join(word[:1].upper() + word[1:] for word in words) + str(version)

    def dtype_name(self, class_name: str) -> str:
        """Name the NumPy dtype of a struct class."""
        return self.names.get(f"{class_name}.dtype") or f"{self.lower(class_name)}_dtype"

    def constant_name(self, name: str) -> str:
        """Name a macro."""
        if self.naming == "c":
            return name
        if name.startswith(self.constant_prefix):
            return short if (short := name.removeprefix(self.constant_prefix)).isidentifier() else name
        return self.lower(name.removeprefix(self.prefix)).upper()

    def lower(self, name: str) -> str:
        """Snake-case a name, keeping the library's oddly spelled words whole."""
        for word, plain in self.words.items():
            name = name.replace(word, plain)
        return snake_case(name)
