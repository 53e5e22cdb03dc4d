"""Programs, their modules and kernels, and launches."""
