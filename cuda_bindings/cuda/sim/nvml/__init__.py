"""NVML for the simulated devices. As with NVIDIA's, using it does not initialise CUDA."""

# ruff: noqa: F401

from . import devices, processes, system
from .api import api

call = api.call
