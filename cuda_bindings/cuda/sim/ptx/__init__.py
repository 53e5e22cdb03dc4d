"""Runs PTX on the CPU. This package knows nothing of a driver's state.

images ─ frontend ─ lowering ─ passes ─ emit ─ native ─ launch
"""

from ..checking import Check, Suppression
from .errors import KernelFault, PtxError
from .findings import REGION_BYTES, Findings, Touched, Use
from .images.image import bundle, extract_ptx, is_binary, read_image
from .launch import Interrupt, Launch
from .places import kernel_name
from .program import Kernel, Module, Parameter, Program, Variable, link
from .space import EVERYONE, FRESH_BYTE, AddressSpace, Heap, Mipmaps, Texture

__all__ = [
    "EVERYONE",
    "FRESH_BYTE",
    "REGION_BYTES",
    "AddressSpace",
    "Check",
    "Findings",
    "Heap",
    "Interrupt",
    "Kernel",
    "KernelFault",
    "Launch",
    "Mipmaps",
    "Module",
    "Parameter",
    "Program",
    "PtxError",
    "Suppression",
    "Texture",
    "Touched",
    "Use",
    "Variable",
    "bundle",
    "extract_ptx",
    "is_binary",
    "kernel_name",
    "link",
    "read_image",
]
