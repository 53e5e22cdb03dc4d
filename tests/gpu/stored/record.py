"""Run with a build of release 13.5.1.1, on the simulator and from this folder, to write the pickles beside it."""

import pickle
from pathlib import Path

from cuda import gpu

PTX = """
.version 7.0
.target sm_75
.address_size 64
.visible .entry k(.param .u64 .ptr .global .align 4 pointer, .param .b32 bits) { ret; }
"""

compiled = gpu.compile('#include "outer.h"', name="main.cu")
compiled.note = "mine"
for protocol in (0, 5):
    values = {"compiled": compiled, "loaded": gpu.load(PTX)["k"], "device": gpu.Device(0)}
    Path(f"protocol_{protocol}.pickle").write_bytes(pickle.dumps(values, protocol))
