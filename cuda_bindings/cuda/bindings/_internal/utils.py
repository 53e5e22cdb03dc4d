"""numba-cuda and cuda.core catch these errors, and bug reports name the compiler."""

from cuda.bindings._loader import FunctionNotFoundError, NotSupportedError, get_c_compiler

__all__ = ["FunctionNotFoundError", "NotSupportedError", "get_c_compiler"]
