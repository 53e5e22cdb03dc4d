"""Where programs pickled by release 13.5.1.1 look for their classes."""

from ._kernels.stored import OldObject

Aggregate = Integer = Parameter = Pointer = PointerOrInteger = Real = Struct = OldObject
