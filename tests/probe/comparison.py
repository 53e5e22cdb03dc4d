"""Compare a recording with the simulator."""

import json
import os
import sys
import time
import tomllib
from fnmatch import fnmatchcase
from pathlib import Path

from cuda.bindings import driver
from kit import recording
from kit.processes import Python
from support.device import environment

DIFFERENCES = tomllib.loads(Path(__file__).with_name("differences.toml").read_text())["difference"]
BUILD = divmod(driver.CUDA_VERSION // 10, 100)


def version(text):
    return tuple(map(int, text.split(".")[:2]))


def find_recordings(folder):
    # By their text, so that a damaged one fails its test instead of being passed over.
    return [path for path in sorted(folder.rglob("*.json")) if b"tenon-answers-" in path.read_bytes()]


def read_recording(path):
    recorded = json.loads(path.read_bytes())
    assert recorded["format"] == recording.FORMAT, f"{path} has the unknown format {recorded['format']}"
    assert not recorded["simulated"], f"{path} is from a rehearsal. Keep only recordings from a GPU."
    assert recorded["answers"], f"{path} has no answers"
    return recorded


def ask_the_simulator(families, folder, capability, driver_version):
    played = "{}.{}".format(*min(BUILD, version(driver_version)))
    variables = environment(CUDA_SIM=1, CUDA_SIM_CAPABILITY=capability, CUDA_SIM_DRIVER_VERSION=played)
    variables["PYTHONPATH"] += f"{os.pathsep}{recording.ROOT}"
    return recording.record(Python(sys.executable, variables), families, folder, time.time() + 1800, 120)


def is_deliberate(name, differences):
    return any(fnmatchcase(name, pattern) for each in differences for pattern in each["questions"])


def _difference(theirs, ours):
    """Of a long answer, give the first part that differs."""
    if isinstance(theirs, list) and isinstance(ours, list) and len(theirs) > 4:
        theirs, ours = dict(enumerate(theirs)), dict(enumerate(ours))
    if isinstance(theirs, dict) and isinstance(ours, dict):
        key = next(key for key in theirs | ours if (key in theirs, theirs.get(key)) != (key in ours, ours.get(key)))
        return f"at {key!r}, {_difference(theirs.get(key), ours.get(key))}"
    return f"the GPU gave {theirs!r}, and the simulator {ours!r}"


def disagreements(recorded, simulated, differences=DIFFERENCES):
    """Describe each recorded answer that the simulator does not give, unless the difference is deliberate."""
    found = []
    for name, answer in recorded["answers"].items():
        if name in simulated["answers"]:
            if answer != simulated["answers"][name] and not is_deliberate(name, differences):
                found.append(f"{name}: {_difference(answer, simulated['answers'][name])}")
        elif name in simulated["unanswered"]:
            found.append(f"{name}: the simulator has no answer ({simulated['unanswered'][name]})")
        # An older build lacks some attributes and calls.
        elif version(recorded["bindings"]) <= BUILD and not is_deliberate(name, differences):
            found.append(f"{name}: {simulated['skipped'].get(name, 'the question is no longer asked')}")
    return found


def compare(path, folder):
    recorded = read_recording(path)
    families = {name.partition("/")[0] for name in recorded["answers"]} & set(recording.families())
    simulated = ask_the_simulator(sorted(families), folder, recorded["capability"], recorded["driver"])
    return disagreements(recorded, simulated)
