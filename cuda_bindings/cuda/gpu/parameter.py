"""Where programs pickled by release 13.5.1.1 look for their classes."""

from ._signature.parameter import Aggregate, Integer, PointerOrInteger, Real, Struct

__all__ = ["Aggregate", "Integer", "PointerOrInteger", "Real", "Struct"]
