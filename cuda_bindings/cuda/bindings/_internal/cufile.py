"""The addresses of the library's functions, as NVIDIA's package gives them."""

from ._function_table import inspectors

_inspect_function_pointers, _inspect_function_pointer = inspectors("cufile")
