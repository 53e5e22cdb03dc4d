"""A disk cache of built files that is private to the user and safe under concurrent processes."""

from __future__ import annotations

import contextlib
import fcntl
import hashlib
import os
import tempfile
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import BinaryIO

from .compiler import ToolchainError
from .sizes import parse_size

_REMEDY = "Set TENON_CACHE_DIR to a folder of your own."


def digest(*parts: str | bytes) -> str:
    """Return a cache key that depends on every part and on where each one ends."""
    state = hashlib.sha256()
    for part in parts:
        data = part.encode("utf-8", "surrogateescape") if isinstance(part, str) else part
        state.update(b"%d:" % len(data))
        state.update(data)
    return state.hexdigest()


def cache_root() -> Path:
    """Return the cache folder: ``TENON_CACHE_DIR``, else ``tenon`` in the user's cache folder."""
    if setting := os.environ.get("TENON_CACHE_DIR"):
        return Path(setting).absolute()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").absolute() / "tenon"


def cache_folder(area: str) -> Path:
    """Return the folder of one area of the cache, creating it if need be, or raise if it cannot be trusted."""
    folder = cache_root() / area
    try:
        folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        folder.mkdir(mode=0o700, exist_ok=True)
    except OSError as error:
        raise ToolchainError(f"cannot create the cache {folder}: {error.strerror}. {_REMEDY}") from None
    status = folder.stat()
    # Cached files are loaded as code, so nobody else may be able to replace them.
    if status.st_uid != os.geteuid() or status.st_mode & 0o022:
        raise ToolchainError(f"the cache {folder} can be written by other users. {_REMEDY}")
    return folder


def _is_intact(entry: Path, checksum: Path) -> bool:
    try:
        return checksum.read_bytes() == digest(entry.read_bytes()).encode()
    except OSError:
        return False


def _open_lock(path: Path) -> BinaryIO:
    try:
        return open(path, "wb")
    except OSError as error:
        raise ToolchainError(f"cannot write to the cache {path.parent}: {error.strerror}. {_REMEDY}") from None


def cached_file(area: str, key: str, suffix: str, build: Callable[[Path], object]) -> Path:
    """Return the cached file for `key`, first calling ``build(path)`` to write it if it is absent or damaged."""
    folder = cache_folder(area)
    entry, checksum = folder / f"{key}{suffix}", folder / f"{key}.sha256"
    if _is_intact(entry, checksum):
        return entry
    with _open_lock(folder / f"{key}.lock") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not _is_intact(entry, checksum):
            with tempfile.TemporaryDirectory(dir=folder) as scratch:
                built = Path(scratch) / entry.name
                build(built)
                checksum.write_text(digest(built.read_bytes()))
                built.replace(entry)
    return entry


def cache_limit(default: int) -> int:
    """Return the bytes that ``TENON_CACHE_SIZE`` allows, given as in ``500M``, or else `default`."""
    setting = os.environ.get("TENON_CACHE_SIZE", "").strip()
    if not setting:
        return default
    size = parse_size(setting)
    if size is None:
        raise ToolchainError(f"TENON_CACHE_SIZE={setting!r} is not a size. Write it as 500M or 2G, or 0 for no cache.")
    return size


def cached_bytes(area: str, key: str, build: Callable[[], bytes], *, limit: int) -> bytes:
    """Return the cached bytes for `key`, or else those of ``build()``, and keep the area within `limit` bytes.

    The entries used longest ago go first. If the cache cannot be used, this warns and builds anyway.
    """
    try:
        entry = cache_folder(area) / key
    except ToolchainError as error:
        warnings.warn(f"not caching: {error}", RuntimeWarning, stacklevel=2)
        return build()
    with contextlib.suppress(OSError):
        checksum, _, data = entry.read_bytes().partition(b"\n")
        if checksum == digest(key, data).encode():
            with contextlib.suppress(OSError):
                entry.touch()
            return data
    data = build()
    try:
        with tempfile.TemporaryDirectory(dir=entry.parent) as scratch:
            written = Path(scratch) / key
            written.write_bytes(digest(key, data).encode() + b"\n" + data)
            written.replace(entry)
        _evict(entry.parent, limit)
    except OSError as error:
        warnings.warn(f"not caching in {entry.parent}: {error.strerror}", RuntimeWarning, stacklevel=2)
    return data


def _evict(folder: Path, limit: int) -> None:
    entries = []
    for entry in os.scandir(folder):
        # Another process may be evicting too.
        with contextlib.suppress(FileNotFoundError):
            if entry.is_file():
                entries.append((entry.stat().st_mtime_ns, entry.stat().st_size, entry.path))
    total = 0
    for _, size, path in sorted(entries, reverse=True):
        total += size if size <= limit else 0
        if total > limit or size > limit:
            Path(path).unlink(missing_ok=True)
