"""The exceptions of cuda.toolchain."""

import shlex
from collections.abc import Sequence


class ToolchainError(RuntimeError):
    """A compiler or toolkit is missing or unusable. The message gives the remedy."""


class BuildError(ToolchainError):
    """The compiler rejected its input."""

    def __init__(self, command: Sequence[str], output: str) -> None:
        super().__init__(tuple(command), output)
        self.command = tuple(command)
        self.output = output

    def __str__(self) -> str:
        return f"the compiler failed:\n  {shlex.join(self.command)}\n{self.output}"
