"""Pickles of release 13.5.1.1 with headers on disk, PTX's other parameters, and a device. See stored/record.py."""

import pickle
from pathlib import Path

import pytest

from cuda import gpu


@pytest.mark.parametrize("protocol", [0, 5])
def test_pickles_of_the_first_release(protocol, monkeypatch):
    monkeypatch.chdir(Path(__file__).parent / "stored")
    values = pickle.loads(Path(f"protocol_{protocol}.pickle").read_bytes())
    out = gpu.alloc((), "i2")
    values["compiled"]["k<short>"][1, 1](out)
    assert (gpu.from_device(out), values["compiled"].note) == (7, "mine")
    assert values["loaded"].parameters == ("pointer", "PTX .b32")
    assert values["device"] == gpu.Device(0)
