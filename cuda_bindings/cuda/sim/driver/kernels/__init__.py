"""The calls that load and launch kernels."""
