import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from cuda.toolchain import ToolchainError, cache_limit, cache_root, cached_bytes, cached_file, digest


def test_digest_knows_where_parts_end():
    assert digest("ab", "c") != digest("a", "bc")


def test_file_is_built_once_by_racing_callers_and_again_if_damaged():
    builds = []

    def build(path):
        builds.append(path)
        time.sleep(0.05)
        path.write_text("built")

    with ThreadPoolExecutor(4) as pool:
        (entry,) = set(pool.map(lambda _: cached_file("area", "key", ".txt", build), range(4)))
    assert len(builds) == 1
    entry.write_text("bu")
    assert cached_file("area", "key", ".txt", build).read_text() == "built"


def test_bytes_are_reused_unless_damaged(empty_cache):
    assert cached_bytes("area", "key", lambda: b"one\n", limit=1000) == b"one\n"
    assert cached_bytes("area", "key", lambda: b"two", limit=1000) == b"one\n"
    entry = empty_cache / "area" / "key"
    entry.write_bytes(entry.read_bytes()[:-1])
    assert cached_bytes("area", "key", lambda: b"three", limit=1000) == b"three"


def test_least_recently_used_bytes_are_evicted(empty_cache):
    for age, key in enumerate("abc"):
        cached_bytes("area", key, lambda: bytes(1000), limit=3500)
        os.utime(empty_cache / "area" / key, (age, age))
    cached_bytes("area", "a", bytes, limit=3500)
    cached_bytes("area", "d", lambda: bytes(1000), limit=3500)
    assert cached_bytes("area", "huge", lambda: bytes(4000), limit=3500) == bytes(4000)
    assert sorted(os.listdir(empty_cache / "area")) == ["a", "c", "d"]


@pytest.mark.skipif(sys.platform != "linux", reason="the permissions of Linux")
def test_unusable_cache_warns_for_bytes_and_raises_for_files(empty_cache):
    (empty_cache / "area").mkdir(parents=True)
    (empty_cache / "area").chmod(0o777)
    with pytest.warns(RuntimeWarning, match="other users"):
        assert cached_bytes("area", "key", lambda: b"fresh", limit=1000) == b"fresh"
    with pytest.raises(ToolchainError, match="TENON_CACHE_DIR"):
        cached_file("area", "key", ".so", print)


@pytest.mark.parametrize(("setting", "size"), [("", 7), ("0", 0), ("2k", 2048), ("5 MB", 5 << 20), ("1GiB", 1 << 30)])
def test_limit_setting(setting, size, monkeypatch):
    monkeypatch.setenv("TENON_CACHE_SIZE", setting)
    assert cache_limit(7) == size


def test_bad_limit_setting(monkeypatch):
    monkeypatch.setenv("TENON_CACHE_SIZE", "lots")
    with pytest.raises(ToolchainError, match="'lots' is not a size"):
        cache_limit(7)


@pytest.mark.parametrize("limit", [1 << 30, 20_000], ids=["filling", "full"])
def test_a_write_does_not_list_every_entry(limit, empty_cache, monkeypatch):
    listed, real = [], os.scandir

    def scandir(folder):
        listed.extend(os.listdir(folder))
        return real(folder)

    monkeypatch.setattr(os, "scandir", scandir)
    for number in range(400):
        cached_bytes("area", str(number), lambda: bytes(35), limit=limit)
    assert len(listed) < 20 * 400
    assert min(limit * 0.9, 39_999) < sum(entry.stat().st_size for entry in (empty_cache / "area").iterdir()) <= limit


def test_what_a_killed_build_left_is_removed_and_a_running_one_is_not(empty_cache):
    code = "import os, cuda.toolchain as t; t.cached_file('area', 'a.b', '.x', lambda p: (p.touch(), os._exit(0)))"
    subprocess.run([sys.executable, "-c", code], check=True)
    (abandoned,) = empty_cache.rglob("a.b.x")

    def build(path):
        cached_file("area", "inner", ".x", lambda inner: inner.touch())
        path.write_text("built")

    assert cached_file("area", "outer", ".x", build).read_text() == "built"
    assert not abandoned.parent.exists()


def test_old_temporary_folders_among_the_entries_are_removed(empty_cache):
    for name in ("tmpold", "tmpnew"):
        (empty_cache / "area" / name).mkdir(parents=True)
    (empty_cache / "area").chmod(0o700)
    os.utime(empty_cache / "area/tmpold", (0, 0))
    cached_bytes("area", "key", bytes, limit=1000)
    assert sorted(os.listdir(empty_cache / "area")) == ["key", "tmpnew"]


def test_an_interrupt_at_any_line_leaves_a_sound_cache(empty_cache):
    def use(key):
        assert cached_bytes("bytes", key, key.encode, limit=300) == key.encode()
        assert cached_file("files", key, ".x", lambda path: path.write_text(key)).read_text() == key

    def trace(frame, event, argument):
        if frame.f_code.co_filename != cached_file.__code__.co_filename:
            return None
        if event == "line" and next(countdown) == 0:
            raise KeyboardInterrupt
        return trace

    def traced(key):
        sys.settrace(trace)
        use(key)

    for line in range(1000):
        countdown = iter(range(line, -1, -1))
        # Raising from a trace function can leave a thread handling an exception for good.
        with ThreadPoolExecutor(1) as thread:
            interrupt = thread.submit(traced, str(line)).exception()
        if interrupt is None:
            break
        assert isinstance(interrupt, KeyboardInterrupt)
        use(str(line))
        assert sum(entry.stat().st_size for entry in (empty_cache / "bytes").iterdir()) <= 300
    assert 100 < line < 999


@pytest.mark.skipif(sys.platform != "linux", reason="the folders of Linux")
def test_the_default_folder(monkeypatch, tmp_path):
    monkeypatch.delenv("TENON_CACHE_DIR")
    monkeypatch.setenv("HOME", str(tmp_path))
    for setting, parent in (("", tmp_path / ".cache"), (str(tmp_path / "x"), tmp_path / "x")):
        monkeypatch.setenv("XDG_CACHE_HOME", setting)
        assert cache_root() == parent / "tenon"
