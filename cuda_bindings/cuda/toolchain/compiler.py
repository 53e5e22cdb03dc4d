"""Find the host C or C++ compiler and run it."""

from __future__ import annotations

import functools
import os
import shlex
import shutil
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias

from .errors import BuildError, ToolchainError
from .host import split_command

Language: TypeAlias = Literal["c", "c++"]

_SEARCH = {"c": ("CC", ("cc", "gcc", "clang")), "c++": ("CXX", ("c++", "g++", "clang++"))}
# The first releases with all of C11 and C++17.
_OLDEST = {"gcc": (8,), "clang": (7,)}


@dataclass(frozen=True)
class Compiler:
    """A compiler command, with any launcher and arguments: ``("ccache", "gcc")``."""

    command: tuple[str, ...]

    @functools.cached_property
    def identity(self) -> str:
        """Text that changes whenever the compiler does, for cache keys."""
        return f"{shlex.join(self.command)}\n{self.run(['--version'])}"

    @functools.cached_property
    def _macros(self) -> dict[str, str]:
        try:
            text = self.run(["-dM", "-E", "-xc", "-"])
        except BuildError as error:
            problem = f"{shlex.join(self.command)} does not work as a compiler. Correct or unset CC and CXX."
            raise ToolchainError(f"{problem}\n{error.output}".rstrip()) from None
        lines = (line.split(maxsplit=2) for line in text.splitlines())
        return {words[1]: words[2] for words in lines if len(words) == 3}

    @property
    def family(self) -> Literal["gcc", "clang"]:
        """Which compiler this is, by its own macros: the command's name may be a link or a wrapper."""
        if "__clang__" in self._macros:
            return "clang"
        if "__GNUC__" in self._macros:
            return "gcc"
        raise ToolchainError(f"{shlex.join(self.command)} is neither gcc nor clang. Set CC and CXX to one of those.")

    @property
    def version(self) -> tuple[int, ...]:
        """The major, minor and patch version."""
        if self.family == "clang":
            names = ("__clang_major__", "__clang_minor__", "__clang_patchlevel__")
        else:
            names = ("__GNUC__", "__GNUC_MINOR__", "__GNUC_PATCHLEVEL__")
        return tuple(int(self._macros.get(name, 0)) for name in names)

    def require_version(
        self, *, gcc: tuple[int, ...] = _OLDEST["gcc"], clang: tuple[int, ...] = _OLDEST["clang"]
    ) -> None:
        """Raise unless this is at least the given version of its family."""
        oldest = gcc if self.family == "gcc" else clang
        if self.version < oldest:
            found, needed = (".".join(map(str, version)) for version in (self.version, oldest))
            raise ToolchainError(
                f"{shlex.join(self.command)} is {self.family} {found}, and {needed} or later is needed. "
                "Set CC and CXX to a newer compiler."
            )

    def run(self, arguments: Sequence[str | os.PathLike[str]], source: str | None = None) -> str:
        """Run the compiler with `source` on its standard input, and return its standard output."""
        command = [*self.command, *(os.fspath(argument) for argument in arguments)]
        try:
            done = subprocess.run(
                command,
                input=source or "",
                capture_output=True,
                encoding="utf-8",
                errors="surrogateescape",
                check=False,
            )
        except OSError as error:
            raise ToolchainError(f"cannot run the compiler {command[0]!r}: {error}. Check CC and CXX.") from None
        if done.returncode != 0:
            raise BuildError(command, done.stderr or done.stdout[-2000:])
        return done.stdout


def find_compiler(language: Language = "c") -> Compiler:
    """Return the compiler that ``CC`` (for C++, ``CXX``) names, or else the system's, gcc or clang from ``PATH``."""
    if language not in _SEARCH:
        raise ValueError(f"language must be 'c' or 'c++', not {language!r}")
    variable, names = _SEARCH[language]
    missing = f"no {language.upper()} compiler"
    if setting := os.environ.get(variable, "").strip():
        try:
            command = tuple(split_command(setting))
        except ValueError as error:
            raise ToolchainError(f"{variable}={setting!r} is not a command: {error}. Correct its quotes.") from None
        if not shutil.which(command[0]):
            raise ToolchainError(
                f"{missing}: {variable}={setting!r} was not found. Install it, or correct or unset {variable}."
            )
        return Compiler(command)
    for name in names:
        if shutil.which(name):
            return Compiler((name,))
    raise ToolchainError(
        f"{missing}: {names[0]}, {names[1]} and {names[2]} are not on PATH. "
        f"Install {names[1]} or clang, or set {variable}."
    )
