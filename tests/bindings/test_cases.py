"""Faults that were reported against CUDA bindings, one script each."""

from pathlib import Path

import pytest

from cuda.bindings import driver
from support import recorder


@pytest.mark.parametrize("case", sorted(Path(__file__).with_name("cases").glob("*.py")), ids=lambda path: path.stem)
def test_case(case):
    if case.stem == "count_over_list_graph_edges" and driver.CUDA_VERSION < 13000:
        pytest.skip("the script uses the signature that CUDA 13 has")
    done = recorder.run(case, check=False, CUDA_SIM="1")
    assert done.returncode == 0, done.stderr
