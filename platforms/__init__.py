"""Build wheels for every platform on one Linux x86-64 machine, and test them there. See docs/platforms.rst."""

from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
# Everything that is fetched or built on the way. It can be deleted at any time.
WORK = ROOT / "build/platforms"


class Failure(Exception):
    """A step did not succeed. The message says which, and any remedy."""
