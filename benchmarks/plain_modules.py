"""Time every function of `nvml` and `_v2.driver`, and their import, beside NVIDIA's package.

    PYTHONPATH=.:tests python benchmarks/plain_modules.py PEER/bin/python [PATTERN]

The libraries are those of tests/bindings/test_plain_calls.py without their log: they fill every output, with two items
in a list, and return. The arguments are that test's too, made before the clock starts.
"""

import inspect
import os
import re
import statistics
import sys
import tempfile
from pathlib import Path

from turns import Contest, in_turns

from codegen.library import load_libraries
from codegen.read.load import load_models
from support import echo_worker
from support.echo_calls import MODULES, Harness

TIME_IMPORT = (
    "import time; start = time.process_time(); import cuda.bindings.{}; print((time.process_time() - start) * 1e9)"
)


def time_calls(harness: Harness, contest: Contest, pattern: str) -> dict[str, float]:
    calls = {call["name"]: call for call in reversed(harness.accepted) if re.search(pattern, call["name"])}
    succeeds = harness.run(list(calls.values()), harness.peer)
    ratios = {}
    for (name, call), outcome in sorted(zip(calls.items(), succeeds, strict=True), key=lambda pair: pair[0][0]):
        if "result" in outcome:
            names = ", ".join(f"a{index}" for index in range(outcome["arguments"]))
            setup = f"f, [{names}] = prepare({call!r})"
            ratios[name] = contest.compare(f"f({names})", setup=setup, turns=5, number=1000).report(name)
    return ratios


def main(peer_python: str, pattern: str = "") -> None:
    models = load_models(names=["driver", "nvml"])
    libraries = {library.name: library for library in load_libraries()}
    os.environ.pop("CUDA_SIM", None)
    for module in MODULES:
        with tempfile.TemporaryDirectory() as folder:
            os.environ["LD_LIBRARY_PATH"] = folder
            harness = Harness(module, models, libraries, Path(folder), peer_python)
            harness.build(quiet=True)
            worker = inspect.getsource(echo_worker).partition("if __name__")[0]
            program = f"{worker}\nm, library = load({module!r}, {str(harness.path)!r})\n"
            with in_turns([sys.executable, peer_python], [program, program]) as contest:
                ratios = time_calls(harness, contest, pattern)
                start = contest.compare_programs(TIME_IMPORT.format(module)).report("import")
        worst = min(ratios, key=ratios.__getitem__, default="")
        if ratios:
            mean = statistics.geometric_mean(ratios.values())
            print(f"{module}: {len(ratios)} functions, geomean {mean:.2f} worst {ratios[worst]:.2f} ({worst})")
        print(f"{module}: import {start:.1f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
