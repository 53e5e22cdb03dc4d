"""The simulator against each recording under tests/, and that comparison against made-up answers."""

import importlib
import json

import pytest

from kit import recording
from probe.comparison import (
    DIFFERENCES,
    ask_the_simulator,
    compare,
    disagreements,
    find_recordings,
    is_deliberate,
    read_recording,
)
from support.device import TESTS

NONE_YET = pytest.param(
    None, marks=pytest.mark.skip("no GPU's answers are recorded under tests/: see docs/gpu-kit.rst")
)
MADE_UP = {"format": recording.FORMAT, "simulated": False, "capability": "9.0", "driver": "12.9", "bindings": "12.9.0"}


@pytest.mark.parametrize("path", find_recordings(TESTS) or [NONE_YET], ids=lambda path: path and path.stem)
def test_the_simulator_gives_the_recorded_answers(path, tmp_path):
    found = compare(path, tmp_path)
    assert not found, "\n".join(["Correct the simulator, or add to tests/probe/differences.toml:", *found])


def test_a_made_up_recording_is_found_and_put_to_the_device_that_it_names(tmp_path):
    answers = {
        "attributes/CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR": 9,
        "attributes/CU_DEVICE_ATTRIBUTE_WARP_SIZE": 64,
        "attributes/CU_DEVICE_ATTRIBUTE_CLOCK_RATE": 1,
        "dropped/question": 0,
    }
    (tmp_path / "deep").mkdir()
    (tmp_path / "deep/any name.json").write_text(json.dumps(MADE_UP | {"answers": answers}), "utf-8-sig")
    (tmp_path / "other.json").write_text("[]")
    (path,) = find_recordings(tmp_path)
    assert compare(path, tmp_path) == [
        "attributes/CU_DEVICE_ATTRIBUTE_WARP_SIZE: the GPU gave 64, and the simulator 32",
        "dropped/question: the question is no longer asked",
    ]


def test_what_counts_as_a_disagreement():
    answers = {"same": [1], "bits": {"0": "1", "1": "2"}, "lanes": [0] * 32, "excused": 1, "broken": 1, "skipped": 1}
    simulated = {
        "answers": {"same": [1], "bits": {"0": "1", "1": "3"}, "lanes": [0] * 31 + [5], "excused": 2, "newer": 1},
        "unanswered": {"broken": "failed"},
        "skipped": {"skipped": "the device lacks it"},
    }
    excuses = [{"questions": ["exc*", "broken"]}]
    expected = [
        "bits: at '1', the GPU gave '2', and the simulator '3'",
        "lanes: at 31, the GPU gave 0, and the simulator 5",
        "broken: the simulator has no answer (failed)",
        "skipped: the device lacks it",
    ]
    assert disagreements(MADE_UP | {"answers": answers}, simulated, excuses) == expected
    assert disagreements({"answers": answers, "bindings": "99.0"}, simulated, excuses) == expected[:3]


@pytest.mark.parametrize(
    ("change", "message"),
    [({"simulated": True}, "rehearsal"), ({"answers": {}}, "no answers"), ({"format": "tenon-answers-0"}, "format")],
)
def test_what_is_no_recording_of_a_gpu(change, message, tmp_path):
    (tmp_path / "a.json").write_text(json.dumps(MADE_UP | {"answers": {"a/b": 1}} | change))
    with pytest.raises(AssertionError, match=message):
        read_recording(*find_recordings(tmp_path))


def test_each_deliberate_difference_has_a_reason_and_a_question():
    modules = {family: importlib.import_module(f"probe.questions.{family}") for family in recording.families()}
    names = [f"{family}/{question.name}" for family, module in modules.items() for question in module.QUESTIONS]
    for difference in DIFFERENCES:
        assert difference["reason"]
        for pattern in difference["questions"]:
            assert any(is_deliberate(name, [{"questions": [pattern]}]) for name in names), pattern


@pytest.mark.slow
@pytest.mark.parametrize("family", recording.families())
def test_the_simulator_answers_every_question_alike_twice(family, tmp_path_factory):
    first, second = (ask_the_simulator([family], tmp_path_factory.mktemp(family), "9.0", "13.0") for _ in range(2))
    assert first["unanswered"] == {} and first["answers"] and first == second
    assert [name for name, answer in first["answers"].items() if str(answer).startswith("the process")] == []
