"""Where programs pickled by release 13.5.1.1 look for their classes."""

from ._kernels.stored import OldTuple

CType = Number = OldTuple
