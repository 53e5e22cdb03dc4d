"""A disk cache of built files that is private to the user and safe under concurrent processes.

An area is a folder of entries. Beside it, ``AREA.work`` holds what is being written, and the area's total size.
A hit takes no lock, and imports nothing that only writing needs.
"""

from __future__ import annotations

import contextlib
import functools
import hashlib
import os
import time
import warnings
from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path

from . import host
from .errors import ToolchainError
from .sizes import parse_size

_REMEDY = "Set TENON_CACHE_DIR to a folder of your own."
_WRITER_TIMEOUT_SECONDS = 10
_ABANDONED_AFTER_SECONDS = 3600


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
    return _default_root(os.environ.get("XDG_CACHE_HOME"), os.environ.get("HOME"))


@functools.cache
def _default_root(*settings: str | None) -> Path:
    """Ask once for each value of the settings that decide it."""
    # Imported late, since this package also runs while Tenon is built, before its dependencies are installed.
    import platformdirs

    return platformdirs.user_cache_path("tenon", appauthor=False).absolute()


def cache_folder(area: str) -> Path:
    """Return the folder of one area of the cache, creating it if need be, or raise if it cannot be trusted."""
    folder = cache_root() / area
    if host.is_private_folder(folder):
        return folder
    try:
        folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        folder.mkdir(mode=0o700, exist_ok=True)
    except OSError as error:
        raise ToolchainError(f"cannot create the cache {folder}: {error.strerror}. {_REMEDY}") from None
    # Cached files are loaded as code, so nobody else may be able to replace them.
    if not host.is_private_folder(folder):
        raise ToolchainError(f"the cache {folder} can be written by other users. {_REMEDY}")
    return folder


def cache_limit(default: int) -> int:
    """Return the bytes that ``TENON_CACHE_SIZE`` allows, given as in ``500M``, or else `default`."""
    setting = os.environ.get("TENON_CACHE_SIZE", "").strip()
    size = parse_size(setting) if setting else default
    if size is None:
        raise ToolchainError(f"TENON_CACHE_SIZE={setting!r} is not a size. Write it as 500M or 2G, or 0 for no cache.")
    return size


def _lock(path: Path, timeout: float = -1) -> AbstractContextManager[object]:
    import filelock

    return filelock.FileLock(path, timeout=timeout)


def _work_folder(area: str) -> Path:
    """Return the folder for an area's unfinished files, rid of those that killed processes left."""
    import shutil

    folder = cache_folder(area)
    if not folder.with_name(f"{folder.name}.work").exists():
        _remove_old_folders(folder)
    work = cache_folder(f"{area}.work")
    for scratch in filter(Path.is_dir, list(work.iterdir())):
        # A build holds the lock of its key for as long as its process lives.
        with contextlib.suppress(OSError), _lock(folder / f"{scratch.stem}.lock", timeout=0):
            shutil.rmtree(scratch)
    return work


def _remove_old_folders(folder: Path) -> None:
    """Release 13.5.1.1 builds among the entries, in folders that only their age shows to be abandoned."""
    import shutil

    for scratch in folder.glob("tmp*/"):
        with contextlib.suppress(OSError):
            if time.time() - scratch.stat().st_mtime > _ABANDONED_AFTER_SECONDS:
                shutil.rmtree(scratch)


def _is_intact(entry: Path, checksum: Path) -> bool:
    try:
        return checksum.read_bytes() == digest(entry.read_bytes()).encode()
    except OSError:
        return False


def cached_file(area: str, key: str, suffix: str, build: Callable[[Path], object]) -> Path:
    """Return the cached file for `key`, first calling ``build(path)`` to write it if it is absent or damaged."""
    folder = cache_folder(area)
    entry, checksum = folder / f"{key}{suffix}", folder / f"{key}.sha256"
    if _is_intact(entry, checksum):
        return entry
    import tempfile

    with contextlib.ExitStack() as held:
        try:
            work = _work_folder(area)
            held.enter_context(_lock(folder / f"{key}.lock"))
            scratch = held.enter_context(tempfile.TemporaryDirectory(prefix=f"{key}.", dir=work))
        except OSError as error:
            raise ToolchainError(f"cannot write to the cache {folder}: {error.strerror}. {_REMEDY}") from None
        if not _is_intact(entry, checksum):
            built = Path(scratch) / entry.name
            build(built)
            checksum.write_text(digest(built.read_bytes()))
            built.replace(entry)
    return entry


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
                os.utime(entry)
            return data
    data = build()
    try:
        _store(entry, digest(key, data).encode() + b"\n" + data, _work_folder(area), limit)
    except (OSError, ToolchainError) as error:
        warnings.warn(f"not caching in {entry.parent}: {error}", RuntimeWarning, stacklevel=2)
    return data


def _store(entry: Path, content: bytes, work: Path, limit: int) -> None:
    """Write an entry. A running total saves listing the area until it is full."""
    if len(content) > limit:
        return
    total_file, unfinished = work / "total", work / "entry"
    with _lock(work / "lock", _WRITER_TIMEOUT_SECONDS):
        try:
            total = int(total_file.read_bytes())
        except (FileNotFoundError, ValueError):
            total = _evict(entry.parent, limit)
        if total + len(content) > limit:
            # The spare sixteenth pays for the listing, which many writes then go without.
            total = _evict(entry.parent, limit - limit // 16 - len(content))
        # Counted first: a total that is too high only brings the next listing forward.
        total_file.write_bytes(b"%d" % (total + len(content)))
        unfinished.write_bytes(content)
        unfinished.replace(entry)


def _evict(folder: Path, limit: int) -> int:
    """Remove the least recently used entries until the rest are within `limit`, and return their size."""
    _remove_old_folders(folder)
    entries = []
    for entry in list(os.scandir(folder)):
        with contextlib.suppress(FileNotFoundError):
            if entry.is_file():
                entries.append((entry.stat().st_mtime_ns, entry.stat().st_size, entry.path))
    total = sum(size for _, size, _ in entries)
    for _, size, path in sorted(entries):
        if total <= limit:
            break
        # Windows keeps a file that is being read.
        with contextlib.suppress(PermissionError):
            Path(path).unlink(missing_ok=True)
            total -= size
    return total
