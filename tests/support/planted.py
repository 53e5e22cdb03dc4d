"""Runs kernels that have a mistake or not, as their parameter ``wrong`` says, under the simulator's checks."""

import functools

import numpy as np
import pytest

from cuda.sim import ptx
from support.hopper import PRELUDE
from support.ptx import Machine, to_ptx

WORDS = 4096
PARAMETERS = '#define PLANTED(name) extern "C" __global__ void name(int *x, int *fresh, int wrong)\n'
PARAMETERS += "#define t int(threadIdx.x)\n"


class Planted:
    """Kernels declared by ``PLANTED(name)``. ``x`` holds zeros, and ``fresh`` has never been written."""

    def __init__(self, source):
        self.source = PRELUDE + PARAMETERS + source

    @functools.cached_property
    def text(self):
        return to_ptx(self.source, "-lineinfo", architecture="compute_90a")

    @functools.cached_property
    def machine(self):
        return Machine(self.text, capability=90)

    def line_of(self, text):
        (number,) = (number for number, line in enumerate(self.source.splitlines(), 1) if text in line)
        return number

    def warnings(self, kernel, wrong, grid=1, block=64, checks=ptx.Check.ALL, **settings):
        machine = self.machine
        self.x, fresh = machine.upload(np.zeros(WORDS, "i4")), machine.allocate(4 * WORDS, unwritten=True)
        launch = machine.configure(
            grid, block, self.x, fresh, np.int32(wrong), kernel=kernel, checks=checks, **settings
        )
        return launch.run(machine.space).warnings

    def assert_found(self, kernel, wrong, message, *shape, **settings):
        """The right form of the kernel must pass in silence, and the wrong one fail."""
        assert self.warnings(kernel, 0, *shape, **settings) == []
        with pytest.raises(ptx.KernelFault, match=message):
            self.warnings(kernel, wrong, *shape, **settings)
