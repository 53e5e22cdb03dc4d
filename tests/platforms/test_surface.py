"""Each module that another system should have, beside NVIDIA's wheel for that system."""

import sys

import pytest

from codegen.library import THIS_PLATFORM, load_libraries
from support import surface, target

LIBRARIES = [library for library in load_libraries() if library.is_for(target.platform())]
# MSVC makes enumerators of 2**31 and above negative. Ours have the header's values, as on Linux.
WRAPPED_BY_MSVC = ("nvml.ClockLimitId:", "nvml.VgpuPgpuCompatibilityLimitCode:")


@pytest.mark.skipif(target.platform() == THIS_PLATFORM, reason="for `make test-platforms`")
@pytest.mark.parametrize("library", LIBRARIES, ids=lambda library: library.name)
def test_nothing_differs_from_the_peer(library, peer_python, capsys):
    modules = [*library.modules, f"cy{library.name}"]
    surface.main(sys.executable, str(peer_python), *modules)
    *differences, _ = capsys.readouterr().out.splitlines()
    assert [line for line in differences if not (target.is_windows() and line.startswith(WRAPPED_BY_MSVC))] == []
