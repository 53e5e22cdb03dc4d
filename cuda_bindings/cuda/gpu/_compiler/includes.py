"""The files that a program includes, which the cache must know and NVRTC does not report."""

from __future__ import annotations

import contextlib
import os
import re
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from .source import decode, encode, needs_decoding

_GAP = rb"(?:[ \t]|/\*[^\n]*?\*/)*"
_DIRECTIVE = rb"(?:#" + _GAP + rb"include(?:_next)?\b|__has_include(?:_next)?" + _GAP + rb"\()" + _GAP
_NAMED = re.compile(_DIRECTIVE + rb'[<"]([^>"\n]+)[>"]')
_UNPREDICTABLE = re.compile(_DIRECTIVE + rb"(?:\w|/\*[^\n*]*\n)|#\s*embed\b|\b__(?:DATE|TIME|TIMESTAMP)__\b")


class File(NamedTuple):
    """A file, and the name under which it is included."""

    name: str
    path: str
    content: bytes
    is_own: bool  # not the toolkit's


class Includes(NamedTuple):
    """The files that a program may read."""

    files: list[File]
    # False if the result may depend on something else, such as an #include of a macro, or the time.
    is_complete: bool

    @property
    def own(self) -> list[File]:
        return [file for file in self.files if file.is_own]


def find_includes(
    texts: Iterable[tuple[str, str]], headers: Mapping[str, str], own_dirs: Sequence[str], toolkit_dirs: Sequence[str]
) -> Includes:
    """Follow the includes of `texts`, each a (folder, source) pair, and of `headers`.

    This errs on the side of too much: it ignores ``#if``, and takes every match on the search path, not just the first.
    """
    files: list[File] = []
    seen: set[object] = set()
    is_complete = True
    search_path = [*((folder, True) for folder in own_dirs), *((folder, False) for folder in toolkit_dirs)]
    pending = [(folder, encode(text), True) for folder, text in texts]
    pending += [(os.path.dirname(name), encode(text), True) for name, text in headers.items()]
    while pending:
        folder, text, is_own = pending.pop()
        text = re.sub(rb"\\\r?\n", b"", text)
        is_complete = is_complete and not (is_own and _UNPREDICTABLE.search(text))
        for name in map(os.fsdecode, _NAMED.findall(text)):
            for file in _read_new(name, [(folder, is_own), *search_path], seen):
                files.append(file)
                pending.append((os.path.dirname(file.path), _plain(file) if file.is_own else file.content, file.is_own))
    return Includes(files, is_complete)


def _read_new(name: str, places: list[tuple[str, bool]], seen: set[object]) -> Iterator[File]:
    for folder, is_own in places:
        path = os.path.join(folder, name)
        if path in seen:
            continue
        seen.add(path)
        try:
            # Paths with ".." in them would otherwise never repeat.
            identity = os.stat(path)[1:3]
            content = None if identity in seen else Path(path).read_bytes()
        except OSError:
            continue
        if content is not None:
            seen.add(identity)
            yield File(name, path, content, is_own)


def _plain(file: File) -> bytes:
    return encode(decode(file.content, file.path)) if needs_decoding(file.content) else file.content


def _relocated(root: str, path: str, text: bytes) -> bytes:
    """Return a copy that includes other copies, and whose messages and line information name the original."""

    def redirect(include: re.Match[bytes]) -> bytes:
        copy = os.fsencode(root) + include[1]
        return (
            include[0].replace(include[1], copy)
            if os.path.isabs(include[1]) and os.path.isfile(include[1])
            else include[0]
        )

    text = _NAMED.sub(redirect, text)
    return b'#line 1 "%s"\n%s' % (re.sub(rb'(["\\])', rb"\\\1", os.fsencode(path)), text)


@contextlib.contextmanager
def readable(
    includes: Includes, name: str, source: str, folders: Sequence[str]
) -> Iterator[tuple[str, str, list[str]]]:
    """Give a source's name, text and include folders such that NVRTC can read all that it includes.

    If one of those files has, say, a byte order mark, they are redirected to decoded copies.
    """
    if not any(needs_decoding(file.content) for file in includes.own):
        yield name, source, list(folders)
        return
    with tempfile.TemporaryDirectory() as root:
        for folder in (os.path.dirname(name), *folders):
            os.makedirs(root + os.path.abspath(folder), exist_ok=True)
        for file in includes.own:
            original = os.path.abspath(file.path)
            os.makedirs(root + os.path.dirname(original), exist_ok=True)
            Path(root + original).write_bytes(_relocated(root, original, _plain(file)))
        text = decode(_relocated(root, name, encode(source)), name)
        yield root + os.path.abspath(name), text, [*(root + folder for folder in folders), *folders]
