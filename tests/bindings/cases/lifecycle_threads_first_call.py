"""Threads racing to make the very first driver and NVRTC calls all get the same right answer."""

import sys
import threading

from cuda.bindings import driver, nvrtc

sys.setswitchinterval(1e-6)
start = threading.Barrier(16)
answers = []


def first_calls():
    start.wait()
    answers.append((driver.cuDriverGetVersion(), nvrtc.nvrtcVersion()))


threads = [threading.Thread(target=first_calls, daemon=True) for _ in range(16)]
for thread in threads:
    thread.start()
for thread in threads:
    thread.join(120)
expected = (driver.cuDriverGetVersion(), nvrtc.nvrtcVersion())
assert expected[0][0] == 0 and expected[1][0] == 0
if answers != [expected] * 16:
    sys.exit(f"only {answers.count(expected)} of 16 threads got the right answer")
