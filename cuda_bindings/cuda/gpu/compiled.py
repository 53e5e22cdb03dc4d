"""Where programs pickled by release 13.5.1.1 look for their classes."""

from ._kernels.compiled_program import CompiledProgram, _Build

__all__ = ["CompiledProgram", "_Build"]
