"""Where programs pickled by release 13.5.1.1 look for their classes."""

from ._signature.ctype import Number

__all__ = ["Number"]
