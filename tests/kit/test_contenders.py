"""The kit's benchmark passes over a contender that a Python lacks."""

import sys

from benchmarks import device


def test_a_python_without_cuda_core_is_not_a_failure(tmp_path, monkeypatch):
    (tmp_path / "cuda").mkdir()
    (tmp_path / "cuda/__init__.py").touch()  # hides every installed part of the namespace
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    assert device.run_contender([sys.executable], ["--measure", "with_core", str(tmp_path)], 60) == "not available"
