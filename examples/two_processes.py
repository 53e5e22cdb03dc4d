"""Two processes work on one array. Only a handle passes between them, and an event orders their streams."""

import multiprocessing

import numpy as np

from cuda import gpu

SOURCE = """
__global__ void square(float* x, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) x[i] *= x[i];
}
"""


def worker(connection):
    values, squared = connection.recv()
    gpu.compile(SOURCE)["square"].forall(values.size)(values, values.size)
    squared.record()
    connection.send("queued")
    squared.synchronize()


if __name__ == "__main__":
    spawn = multiprocessing.get_context("spawn")  # CUDA does not survive a fork
    ours, theirs = spawn.Pipe()
    process = spawn.Process(target=worker, args=(theirs,))
    process.start()
    theirs.close()

    numbers = np.arange(1000, dtype="f4")
    values, squared = gpu.to_device(numbers, shareable=True), gpu.Event(shareable=True)
    ours.send((values, squared))
    ours.recv()  # an event stands only for the work at its latest record, so that must come before the wait
    np.testing.assert_array_equal(gpu.from_device(values, wait_for=squared), numbers**2)
    process.join()
    print(f"another process squared {values.size} values in place")
