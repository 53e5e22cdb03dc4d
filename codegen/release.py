"""The package's version and requirements, which follow the toolkit that it is built against."""

from __future__ import annotations

import sys
from collections.abc import Iterable

from .library import THIS_PLATFORM, Library, load_libraries
from .model import version_text

OUR_RELEASE = 1
PINNED_TOOLKIT = 13050
# The release of NVIDIA's package that each toolkit's bindings stand in for. Dependants compare against these.
_MATCHED_PATCH = {12090: 11, 13000: 3, 13010: 1, 13020: 0, 13030: 1, 13040: 4, 13050: 1}
_PINS = {"nvidia-cufile": "1.20.1.14"} | dict.fromkeys(
    ("nvidia-cuda-runtime", "nvidia-cuda-profiler-api", "nvidia-nvfatbin", "nvidia-cudla"), "13.5.76"
)
_USUAL_PIN = "13.5.79"


def package_version(toolkit: int) -> str:
    """Return, say, ``13.5.1.1+tenon``. Some dependants parse the first three parts as integers."""
    patch = _MATCHED_PATCH.get(toolkit // 10 * 10, 0)
    return f"{version_text(toolkit)}.{patch}.{OUR_RELEASE}+tenon"


def wheel_requirements(library: Library, toolkit: int) -> list[str]:
    """Require a library's wheels, from any release with the toolkit's major version. The first holds the library."""
    if not library.wheel_versions:
        return [f"{name}=={toolkit // 1000}.*" for name in library.wheels_for(toolkit)]
    versions = [v for release, v in library.wheel_versions.items() if release.startswith(f"{toolkit // 1000}.")]
    return [f"{name}>={versions[0]},<2" for name in library.wheels_for(toolkit)]


def header_wheels(release: str = "", names: Iterable[str] = (), platform: str = THIS_PLATFORM) -> list[str]:
    """Require the wheels that hold the headers of a release such as "12.9", or by default of the pinned one."""
    required = set()
    for library in (library for library in load_libraries(names) if library.is_for(platform)):
        for name in library.wheels.get(release[:2] or str(PINNED_TOOLKIT // 1000), ()):
            pin = f"{library.wheel_versions.get(release, release)}.*" if release else _PINS.get(name, _USUAL_PIN)
            required.add(f"{name}=={pin}")
    return sorted(required)


if __name__ == "__main__":
    print(*header_wheels(*sys.argv[1:2]))  # for the Makefile, before anything is installed
