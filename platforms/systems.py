"""What each system is called by the tools, and which of Debian's packages build for it and emulate it."""

from collections.abc import Mapping
from dataclasses import dataclass, field

GLIBC = "2.28"
_MANYLINUX = f"manylinux_{GLIBC.replace('.', '_')}"


@dataclass(frozen=True)
class System:
    name: str
    target: str  # as cuda.toolchain and headers/*.toml say
    wheel: str
    conda: str
    uv: str
    gcc: str
    compiler_packages: str
    emulator: Mapping[str, str] = field(default_factory=dict, hash=False)  # the program, and its packages

    @property
    def accepted_tags(self) -> list[str]:
        """The tags of all wheels that it can use. Given one manylinux tag, pip does not take older ones."""
        older = [self.wheel.replace("_28_", f"_{minor}_") for minor in range(5, 29)]
        return sorted({*older, self.wheel.replace(_MANYLINUX, "manylinux2014")})


X86_64 = System(
    name="x86_64",
    target="linux_x86_64",
    wheel=f"{_MANYLINUX}_x86_64",
    conda="linux-64",
    uv=f"x86_64-{_MANYLINUX}",
    gcc="gcc",
    compiler_packages="gcc",
)
AARCH64 = System(
    name="aarch64",
    target="linux_aarch64",
    wheel=f"{_MANYLINUX}_aarch64",
    conda="linux-aarch64",
    uv=f"aarch64-{_MANYLINUX}",
    gcc="aarch64-linux-gnu-gcc",
    compiler_packages="gcc-aarch64-linux-gnu libc6-dev-arm64-cross",
    emulator={"qemu-aarch64": "qemu-user"},
)
WINDOWS = System(
    name="windows",
    target="win_amd64",
    wheel="win_amd64",
    conda="win-64",
    uv="x86_64-pc-windows-msvc",
    gcc="x86_64-w64-mingw32-gcc",
    compiler_packages="gcc-mingw-w64-x86-64-win32",
    emulator={"wine": "wine wine64"},
)
SYSTEMS = {system.name: system for system in (X86_64, AARCH64, WINDOWS)}
