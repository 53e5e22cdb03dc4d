"""CPU time of jobs on programs and their cache, at one size and at ten times that. Linear ones show a ratio near 10."""

import os
import tempfile
import time

from cuda import gpu, toolchain
from cuda.gpu._compiler.image import Image

PTX = ".version 8.0\n.target sm_75\n.address_size 64\n"


def timed(job):
    start = time.process_time()
    job()
    return time.process_time() - start


def look_up_kernels(count):
    names = [f"k{number}" for number in range(count)]
    program = gpu.load(PTX + "".join(f".visible .entry _Z{len(name)}{name}v() {{ ret; }}\n" for name in names))
    return timed(lambda: [program[name] for name in program])


def reading(line):
    """Time what gpu.load does before it calls the driver."""

    def read(count):
        text = (PTX + "".join(line.replace("N", str(number)) for number in range(count))).encode()
        return timed(lambda: Image(text, "the PTX"))

    return read


def filling(*, is_full):
    def fill(count):
        limit = 100 * count // 2 if is_full else 1 << 40
        with tempfile.TemporaryDirectory() as folder:
            os.environ["TENON_CACHE_DIR"] = folder
            keys = map(str, range(count))
            return timed(lambda: [toolchain.cached_bytes("area", key, lambda: bytes(35), limit=limit) for key in keys])

    return fill


JOBS = {
    "kernels looked up": (look_up_kernels, 200),
    "PTX kernels": (reading(".visible .entry kN(.param .u64 p) { ret; }\n"), 10_000),
    "PTX variables": (reading(".global .align 4 .b8 vN[4];\n"), 10_000),
    "PTX comments": (reading("// N\n\n"), 20_000),
    "cache entries": (filling(is_full=False), 200),
    "cache entries, evicting": (filling(is_full=True), 200),
}

if __name__ == "__main__":
    for name, (job, size) in JOBS.items():
        job(10)
        small, large = job(size), job(10 * size)
        print(f"{name:26}{size:7}: {small * 1e3:7.1f} ms  {10 * size:7}: {large * 1e3:7.1f} ms  {large / small:5.1f}x")
