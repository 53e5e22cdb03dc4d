"""C types, and how a Python value becomes a kernel's argument."""
