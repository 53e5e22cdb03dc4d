"""Where programs pickled by release 13.5.1.1 look for their classes."""

from ._compiler.image import Binary

__all__ = ["Binary"]
