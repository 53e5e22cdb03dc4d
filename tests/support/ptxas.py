"""Asks NVIDIA's assembler about PTX. Some wrong input crashes it, so each question has a process of its own."""

import os
import pickle
import subprocess
import sys


def _assemble(text):
    from cuda.bindings import nvjitlink

    data, linker = text.encode() + b"\0", nvjitlink.create(2, ["-arch=sm_90", "-O0"])
    nvjitlink.add_data(linker, nvjitlink.InputType.PTX, data, len(data), "judged")
    nvjitlink.complete(linker)
    cubin = bytearray(nvjitlink.get_linked_cubin_size(linker))
    nvjitlink.get_linked_cubin(linker, cubin)
    return bytes(cubin)


def _in_child(text):
    reader, writer = os.pipe()
    if not (child := os.fork()):
        try:
            with open(writer, "wb") as pipe:
                pipe.write(_assemble(text))
        finally:
            os._exit(0)
    os.close(writer)
    with open(reader, "rb") as pipe:
        cubin = pipe.read()
    os.waitpid(child, 0)
    return cubin


def assemble(texts):
    """Return the cubin for each module, which is empty if it was refused."""
    settings = os.environ | {"CUDA_SIM": "0"}
    done = subprocess.run(
        [sys.executable, "-P", __file__], input=pickle.dumps(texts), stdout=subprocess.PIPE, env=settings, check=True
    )
    return pickle.loads(done.stdout)


if __name__ == "__main__":
    _assemble(".version 8.0\n.target sm_90\n.address_size 64\n.entry k() { ret; }")  # loads the library, once
    sys.stdout.buffer.write(pickle.dumps([_in_child(text) for text in pickle.load(sys.stdin.buffer)]))
