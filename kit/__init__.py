"""One visit to a GPU: the demo, the probe, the tests and the benchmarks, each within a time limit.

The runner uses only the standard library, and never loads the driver itself. See docs/gpu-kit.rst.
"""

from pathlib import Path

# The source tree, or a kit, which has the same layout.
ROOT = Path(__file__).resolve().parent.parent
WHEELS = ROOT / "wheels"
TEST_FOLDERS = ("tests/device", "tests/gpu")


class Refusal(Exception):
    """The run cannot start. The message says why, and what to do."""
