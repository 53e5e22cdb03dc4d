"""Where programs pickled by release 13.5.1.1 look for their classes."""

from ._compiler.options import LinkInput, Recipe, Unit

__all__ = ["LinkInput", "Recipe", "Unit"]
