"""The headers that a program may read. A cache key needs them before the compiler has run, so they are searched for."""

from __future__ import annotations

import dataclasses
import functools
import os
import re
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from cuda import toolchain

from .source import encode, for_nvrtc

_GAP = rb"(?:[ \t]|/\*[^\n]*?\*/)*"
_DIRECTIVE = rb"(?:(?:#|%:)" + _GAP + rb"include(?:_next)?\b|__has_include(?:_next)?" + _GAP + rb"\()" + _GAP
_NAMED = re.compile(_DIRECTIVE + rb'[<"]([^>"\n]+)[>"]')
_LINE_DIRECTIVE = re.compile(rb"(?:#|%:)" + _GAP + rb"(?:line\b|\d+[ \t]+\")")
# An include that _NAMED may miss: of a macro, with a comment of several lines in it, or spelled with trigraphs.
_OPEN_COMMENT = rb"/\*(?![^\n]*\*/)"
_HIDDEN_INCLUDE = re.compile(
    rb"%s(?:\w|%s)|(?:#|%%:)[ \t]*%s|\?\?[=/]|define[ \t]+\w+[ \t]+__has_include"
    % (_DIRECTIVE, _OPEN_COMMENT, _OPEN_COMMENT)
)
_VOLATILE = re.compile(rb"(?:#|%:)\s*embed\b|\b__(?:DATE|TIME|TIMESTAMP)__\b|__has_embed\b")
_MACRO_LINE = re.compile(rb"(?m)(?:\bdefine|\binclude|^-D|^--define-macro)(.*)")
_FILE_NAME = re.compile(rb'[<"]([^<>"\n]+)[>"]|([\w./-]+)')


class Header(NamedTuple):
    """A file, and the name under which it is included."""

    name: str
    path: str
    content: bytes
    is_own: bool  # not the toolkit's


@dataclasses.dataclass
class Headers:
    """The result of a search."""

    files: list[Header] = dataclasses.field(default_factory=list)
    # Further ways to those files, through links or "..", each with the path that was found first.
    aliases: list[tuple[Header, str]] = dataclasses.field(default_factory=list)
    # False if the result may depend on something else, such as an #include of a macro, or the time.
    is_complete: bool = True
    has_line_directives: bool = False
    _first: dict[object, Header] = dataclasses.field(default_factory=dict, compare=False)

    @property
    def own(self) -> list[Header]:
        return [file for file in self.files if file.is_own]

    @functools.cached_property
    def need_decoding(self) -> bool:
        """Whether NVRTC would misread one of the program's own files."""
        return any(for_nvrtc(file.content) != file.content for file in self.own)

    def own_digest(self) -> str:
        """Identify the program's own files, wherever they lie. Pickles hold this, so it must not change."""
        return toolchain.digest(*(part for file in self.own for part in (file.name, file.content)))

    def key(self) -> str:
        """Identify every file, and every way to it."""
        contents = (part for file in self.files for part in (file.path, file.content))
        return toolchain.digest(repr([(alias.path, first) for alias, first in self.aliases]), *contents)

    def unforeseen(self, paths: Iterable[str]) -> list[str]:
        """Return those of the files that NVRTC names which the search did not find."""
        identities = {path: _identity(path) for path in set(paths)}
        # NVRTC also names headers that are in memory, and replaces the bytes of a name that are not UTF-8.
        return [path for path, each in identities.items() if "\ufffd" in path or (each and each not in self._first)]

    def toolkit_hides_includes(self) -> bool:
        """Return whether a file of the toolkit's may include one that it does not name."""
        return any(_HIDDEN_INCLUDE.search(file.content) for file in self.files if not file.is_own)

    def search(
        self,
        texts: Iterable[tuple[str, str]],
        own_dirs: Sequence[str],
        toolkit_dirs: Sequence[str],
        hidden_names: Collection[str],
    ) -> None:
        """Follow the includes of `texts`, each a (folder, source) pair. Any own file may include `hidden_names` too.

        This errs on the side of too much: it ignores ``#if``, and takes every match on the search path.
        """
        search_path = [*((folder, True) for folder in own_dirs), *((folder, False) for folder in toolkit_dirs)]
        pending = [(folder, encode(text), True) for folder, text in texts]
        tried: set[str] = set()
        followed: set[object] = set()
        own_folders: set[str] = set()
        while pending:
            folder, text, is_own = pending.pop()
            text = re.sub(rb"\\\r?\n", b"", text)
            names = list(map(os.fsdecode, _NAMED.findall(text)))
            if is_own:
                self.is_complete &= not is_unpredictable(text)
                self.has_line_directives |= _LINE_DIRECTIVE.search(text) is not None
                names += () if folder in own_folders else hidden_names
                own_folders.add(folder)
            for name in names:
                for place, is_own_place in ((folder, is_own), *search_path):
                    path = os.path.join(place, name)
                    if path in tried:
                        continue
                    tried.add(path)
                    identity = _identity(path)
                    file = None if identity is None else self._add(name, path, identity, is_own_place)
                    # What a file includes depends on the folder through which it was reached.
                    route = file and (identity, _identity(os.path.dirname(path) or "."))
                    if file and route not in followed:
                        followed.add(route)
                        content = for_nvrtc(file.content) if file.is_own else file.content
                        pending.append((os.path.dirname(path), content, file.is_own))

    def _add(self, name: str, path: str, identity: object, is_own: bool) -> Header | None:
        first = self._first.get(identity)
        try:
            file = Header(name, path, first.content if first else Path(path).read_bytes(), is_own)
        except OSError:
            return None
        if first:
            self.aliases.append((file, first.path))
        else:
            self._first[identity] = file
            self.files.append(file)
        return file


def is_unpredictable(text: bytes) -> bool:
    """Return whether source may depend on a file that it does not name, or on the time."""
    return bool(_HIDDEN_INCLUDE.search(text) or _VOLATILE.search(text))


def names_in_macros(texts: Iterable[bytes]) -> set[str]:
    """Return what looks like the name of a file in the macros and includes of sources, or in options, one to a line."""
    words = (word for text in texts for line in _MACRO_LINE.findall(text) for word in _FILE_NAME.findall(line))
    return {os.fsdecode(quoted or bare) for quoted, bare in words if quoted or re.search(rb"\.[A-Za-z]", bare)}


def _identity(path: str) -> object:
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return None
    # Some network drives number no files.
    return (status.st_dev, status.st_ino) if status.st_ino else os.path.realpath(path)
