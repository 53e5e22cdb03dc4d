"""Runs a kernel on whichever device is present, through the public driver API."""

import re

import numpy as np
import pytest

from support.device import Arguments, capability, cu, for_this_driver, own_context
from support.ptx import require_headers, to_ptx, triple


def run_in_current_context(text, grid, block, *values, shared=0, cooperative=False):
    """Run the entry point ``kernel`` on copies of the arrays among `values`, and return the values as it left them."""
    if (target := int(re.search(r"\.target sm_(\d+)", text)[1])) > capability():
        pytest.skip(f"the device is older than sm_{target}")
    values = [value.copy() for value in values]
    function = cu.cuModuleGetFunction(cu.cuModuleLoadData(for_this_driver(text.encode()) + b"\0"), b"kernel")
    places = [cu.cuMemAlloc(value.nbytes) if isinstance(value, np.ndarray) else value for value in values]
    arrays = [(value, place) for value, place in zip(values, places, strict=True) if value is not place]
    for array, place in arrays:
        cu.cuMemcpyHtoD(place, array.ctypes.data, array.nbytes)
    arguments = Arguments(*places)
    if cooperative:
        cu.cuLaunchCooperativeKernel(function, *triple(grid), *triple(block), shared, 0, arguments.address)
    else:
        cu.cuLaunchKernel(function, *triple(grid), *triple(block), shared, 0, arguments.address, 0)
    cu.cuCtxSynchronize()
    for array, place in arrays:
        cu.cuMemcpyDtoH(array.ctypes.data, place, array.nbytes)
    return values


def run_ptx(*arguments, **settings):
    with own_context():
        return run_in_current_context(*arguments, **settings)


def run_cuda(source, grid, block, *values, options=(), **settings):
    if "#include" in source:
        require_headers()
    return run_ptx(to_ptx(source, *options), grid, block, *values, **settings)


def ints(*shape):
    return np.zeros(shape, np.int32)
