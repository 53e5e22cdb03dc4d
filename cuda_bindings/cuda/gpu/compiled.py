"""The class of what `compile` returns. Pickles look for it here."""

from ._kernels.compiled_program import CompiledProgram
from ._kernels.stored import OldTuple

__all__ = ["CompiledProgram"]

_Build = OldTuple  # in pickles of release 13.5.1.1
