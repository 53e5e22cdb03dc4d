"""The C that kernels run on, and how it is built."""
