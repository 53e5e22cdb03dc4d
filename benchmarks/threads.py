"""Count the calls that two threads make, as a multiple of those that one makes, on a driver that does nothing.

    python benchmarks/threads.py [PEER/bin/python]

Run it with a free-threaded Python on two idle cores: it goes by the clock. "Python alone" makes no call, and shows
what the machine allows. call_overhead.py gives the cost of each call on the same Python.
"""

import sys

from turns import null_driver_in_place, output

PROGRAM = """
import ctypes, statistics, threading, time
from cuda.bindings import driver as d

def calls(rounds):
    stream, event, function = d.cuStreamCreate(0)[1], d.cuEventCreate(0)[1], d.CUfunction(8)
    pointer, host = d.cuMemAlloc(128)[1], bytearray(128)
    arguments = ((pointer, 2.0, 7), (None, ctypes.c_float, ctypes.c_int))
    for _ in range(rounds):
        d.cuCtxGetCurrent()
        d.cuMemFree(d.cuMemAlloc(1024)[1])
        d.cuMemcpyHtoDAsync(pointer, host, 128, stream)
        d.cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, stream, arguments, 0)
        d.cuEventRecord(event, stream)
        d.cuStreamQuery(stream)

def python_alone(rounds):
    for _ in range(30 * rounds):
        pass

def seconds(count):
    threads = [threading.Thread(target={work}, args=(50_000,)) for _ in range(count)]
    start = time.perf_counter()
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    return time.perf_counter() - start

calls(100)
print(statistics.median(2 * seconds(1) / seconds(2) for _ in range(15)))
"""


def main(*peer_python: str) -> None:
    runs = [("Python alone", sys.executable, "python_alone"), ("ours", sys.executable, "calls")]
    with null_driver_in_place():
        for name, python, work in (*runs, *(("peer", python, "calls") for python in peer_python)):
            print(f"{name:14} {float(output(python, PROGRAM.format(work=work))):.2f}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
