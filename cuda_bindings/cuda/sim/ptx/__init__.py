"""Runs PTX on the CPU. This package knows nothing of a driver's state.

images ─ frontend ─ lowering ─ passes ─ emit ─ native ─ launch
"""

from .errors import KernelFault, PtxError
from .images.image import bundle, extract_ptx, read_image
from .launch import Interrupt, Launch
from .program import Kernel, Module, Parameter, Program, Variable, link
from .space import EVERYONE, FRESH_BYTE, AddressSpace, Heap, Texture

__all__ = [
    "EVERYONE",
    "FRESH_BYTE",
    "AddressSpace",
    "Heap",
    "Interrupt",
    "Kernel",
    "KernelFault",
    "Launch",
    "Module",
    "Parameter",
    "Program",
    "PtxError",
    "Texture",
    "Variable",
    "bundle",
    "extract_ptx",
    "link",
    "read_image",
]
