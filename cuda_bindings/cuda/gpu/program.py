"""Where pickles look for the class of what `load` returns."""

from ._kernels.program import LoadedProgram

__all__ = ["LoadedProgram"]

_LoadedProgram = LoadedProgram  # in release 13.5.1.1
