"""The runner loses nothing to a failure, a crash or a hang, and never takes the simulator for a GPU."""

import os
import sys
import time
import zipfile

import psutil
import pytest

from kit import ROOT, environment, parts, recording
from kit.__main__ import run_parts
from kit.journal import Outcome
from kit.processes import Python
from kit.testing import run_tests
from support.device import run

UNRULY_TESTS = """
import os, pathlib, subprocess, sys, time, pytest
HERE, poisoned = pathlib.Path(__file__).parent, []
def test_poisons_its_process(): poisoned.append(1); assert 1 == 2
def test_after_the_poison(): assert not poisoned
def test_crashes(): os.abort()
def test_skips(): pytest.skip("lacks something")
def test_hangs():
    (HERE / "child").write_text(str(subprocess.Popen([sys.executable, "-c", "import time; time.sleep(99)"]).pid))
    os.utime(sys.argv[2], (0, 0))  # the journal has now been silent for long enough
    time.sleep(99)
@pytest.mark.whole_device
def test_needs_the_device(): assert "--alone" in sys.argv
def test_is_disturbed(): assert "--alone" in sys.argv
"""
UNRULY_QUESTIONS = """
import os, numpy as np
from probe import Question
from support.device import cu, kernel, launch
QUESTIONS = [
    Question("alone", os.getpid, alone=True),
    Question("faults", lambda: launch(kernel("fill"), 0, np.int32(1))),
    Question("after the fault", lambda: bool(cu.cuMemAlloc(4))),
    Question("crashes", os.abort),
    Question("is wrong", lambda: 1 / 0),
    Question("shared", os.getpid),
]
"""


@pytest.fixture
def python(tmp_path):
    variables = environment.variables(tmp_path) | {"CUDA_SIM": "1"}
    del variables["PYTHONPYCACHEPREFIX"], variables["TENON_CACHE_DIR"]  # cold caches would only be slow
    return Python(sys.executable, variables)


def test_each_test_gets_its_own_outcome(python, tmp_path):
    files = {"test_unruly.py": UNRULY_TESTS, "test_absent.py": "import pytest; pytest.importorskip('absent')"}
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    found = run_tests(python, [str(tmp_path / name) for name in files], tmp_path, time.time() + 300, 100)
    results = {name.rpartition("test_")[2]: entry for name, entry in found.items()}
    assert {name: entry.outcome for name, entry in results.items()} == {
        "poisons_its_process": Outcome.FAILED,
        "after_the_poison": Outcome.PASSED,
        "crashes": Outcome.CRASHED,
        "skips": Outcome.SKIPPED,
        "hangs": Outcome.HUNG,
        "needs_the_device": Outcome.PASSED,
        "is_disturbed": Outcome.PASSED,
        "absent.py": Outcome.SKIPPED,
    }
    for name, text in {"poisons_its_process": "1 == 2", "hangs": "in test_hangs", "is_disturbed": "--alone"}.items():
        assert text in results[name].detail
    assert (results["skips"].detail, results["needs_the_device"].detail) == ("lacks something", "")
    child = int((tmp_path / "child").read_text())
    assert not psutil.pid_exists(child) or psutil.Process(child).status() == psutil.STATUS_ZOMBIE


def test_a_file_that_time_runs_out_for_is_named(python, tmp_path):
    results = run_tests(python, ["test_late.py"], tmp_path, time.time(), 100)
    assert results == {"test_late.py": (Outcome.PENDING, "")}


def test_no_question_spoils_another(python, tmp_path):
    (tmp_path / "unruly.py").write_text(UNRULY_QUESTIONS)
    (tmp_path / "sitecustomize.py").write_text(f"import probe.questions as q; q.__path__ = [{str(tmp_path)!r}]")
    python.variables["PYTHONPATH"] += f"{os.pathsep}{tmp_path}"
    asked = recording.record(python, ["unruly"], tmp_path, time.time() + 300, 100)
    answers = asked["answers"]
    assert answers.pop("unruly/alone") != answers.pop("unruly/shared")
    assert answers == {"unruly/faults": None, "unruly/after the fault": True, "unruly/crashes": "the process crashed"}
    assert list(asked["unanswered"]) == ["unruly/is wrong"]


def test_a_part_that_hangs_or_breaks_leaves_the_next_its_time(python, tmp_path, monkeypatch):
    def hangs(visit, deadline):
        return parts.Report(False, [python.run(["-c", "import time; time.sleep(99)"], deadline).cause])

    def works(visit, deadline):
        return parts.Report(python.run(["-c", ""], deadline).status == 0, [])

    for name, part in {"demo": (hangs, 0.2), "probe": (lambda *_: 1 / 0, 1), "tests": (works, 100)}.items():
        monkeypatch.setitem(parts.PARTS, name, part)
    names = ("device", "capability", "driver", "driver_release", "bindings", "python", "peer", "packages")
    visit = parts.Visit(python, None, dict.fromkeys(names, "?"), False, 1, tmp_path, tmp_path)
    assert not run_parts(visit, ["demo", "probe", "tests"], time.time())
    summary = (tmp_path / "summary.txt").read_text()
    for text in ("demo: FAILED", "stopped at the time limit", "probe: FAILED", "ZeroDivisionError", "tests: ok"):
        assert text in summary


def run_kit(*arguments, **settings):
    return run([sys.executable, "-m", "kit", *map(str, arguments)], cwd=ROOT, **settings)


@pytest.mark.parametrize(("simulator", "message"), [("0", "no GPU"), ("1", "CUDA_SIM selects the simulator")])
def test_it_refuses_without_a_gpu(simulator, message, tmp_path):
    done = run_kit(tmp_path / "out", CUDA_SIM=simulator, CUDA_VISIBLE_DEVICES="")
    assert done.returncode == 2 and message in done.stderr and "--rehearse" in done.stderr
    assert not (tmp_path / "out").exists()


def test_a_rehearsal_leaves_real_results_alone(tmp_path):
    (tmp_path / "summary.txt").write_text("Device    a real one")
    done = run_kit("--rehearse", tmp_path)
    assert done.returncode == 2 and "not from a rehearsal" in done.stderr
    assert (tmp_path / "summary.txt").read_text() == "Device    a real one"


@pytest.mark.slow
def test_a_rehearsal_marks_every_file(peer_python, tmp_path):
    done = run_kit("--rehearse", "--only=demo", "--only=benchmarks", f"--peer={peer_python}", tmp_path, timeout=600)
    assert done.returncode == 0, done.stdout + done.stderr
    files = {path.name: path.read_text() for path in tmp_path.iterdir()}
    assert files.keys() == {"summary.txt", "demo.txt", "benchmarks.txt"}
    assert all(text.startswith("SIMULATED") for text in files.values())
    assert "NVIDIA's cuda-bindings 13" in files["summary.txt"]


def test_our_wheel_replaces_nvidias_and_nothing_else(tmp_path):
    theirs = {
        "cuda/bindings/__init__.py": "",
        "cuda/bindings/extra.py": "",
        "cuda/core/__init__.py": "",
        "other.py": "",
    }
    theirs |= {"cuda_bindings-1.dist-info/METADATA": "Name: cuda-bindings\nVersion: 1"}
    for name, text in theirs.items():
        (tmp_path / "theirs" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "theirs" / name).write_text(text)
    with zipfile.ZipFile(tmp_path / "ours.whl", "w") as wheel:
        wheel.writestr("cuda/bindings/__init__.py", "")
        wheel.writestr("cuda_bindings-2.dist-info/METADATA", "Name: cuda-bindings\nVersion: 2")
    create = f"from kit.environment import *; print(create(Path({str(tmp_path)!r}, 'new'), Path({str(tmp_path)!r})))"
    made = run([sys.executable, "-c", create], cwd=ROOT, PYTHONPATH=tmp_path / "theirs").stdout.strip()
    code = """import other, cuda.core, importlib.metadata as m, importlib.util as u
versions = [each.version for each in m.distributions(name="cuda-bindings")]
print(versions[0], "1" in versions, u.find_spec("cuda.bindings.extra"))"""
    assert run([made, "-I", "-B", "-c", code]).stdout == "2 False None\n"
    assert len(list((tmp_path / "theirs").rglob("*.*"))) == len(theirs)
