"""Each barrier, wait, fence and atomic is taken out of correct kernels in turn.

A mutant must be reported, unless it is of a kind listed here and also gives the right answer in strict mode, where
copies arrive late and each thread runs as far ahead of the others as it can.
"""

import json
import runpy
import sys
from pathlib import Path

import pytest

from support import mutants, ptx_libraries
from support.device import TESTS, python_command, run
from support.ptx import CORPUS_NAMES, corpus_case
from support.ptx_device import run_cuda

pytestmark = pytest.mark.cuda_sim
TRITON = Path(__file__).parents[3] / "build" / "triton"
QUICK = ("histogram", "matmul_tiled", "reduce_shared")
SYNCHRONISING = [
    name
    for name in CORPUS_NAMES
    if any(word in corpus_case(name)["SOURCE"] for word in ("threads()", ".sync", "atomic"))
]
TRITON_TESTS = {
    "product": ("test_matrix_product", "fp16", "f4", (64, 32, 32), 0, 4),
    "described": ("test_matrix_product_with_tensor_descriptors", (64, 32, 16), ""),
    "attention": ("test_attention", False),
}
# The statements that a kernel can do without, by the start of their names.
SPARE = {
    "local_arrays": ("bar.sync",),  # it only makes the array live across a barrier
    "check_pipelines": ("fence.sc",),  # sequential consistency, where its acquires and releases are enough
    "check_cub_block_primitives": ("bar.sync",),  # those that guard storage against a next use
    "check_groups_and_libcudacxx": ("bar", "fence.sc"),  # the same, and barriers that another follows
    # Triton puts barriers and fences wherever a buffer might be in use, and waits again after its loops. A
    # wgmma.fence matters only after registers have changed.
    **dict.fromkeys(TRITON_TESTS, ("bar.", "fence.proxy", "cp.async.wait", "wgmma.")),
}


def work(name):
    if name in TRITON_TESTS:
        sys.path.insert(0, str(TRITON))
        from support import triton_kernels

        test, *arguments = TRITON_TESTS[name]
        test = runpy.run_path(str(TESTS / "device/kernels/test_triton.py"))[test]
        return lambda: test(triton_kernels, *arguments)
    if name not in CORPUS_NAMES:
        return lambda: getattr(ptx_libraries, name)(run_cuda)
    case = corpus_case(name)
    before = case["arguments"]()
    return lambda: case["check"](
        before, run_cuda(case["SOURCE"], case["GRID"], case["BLOCK"], *before, shared=case["SHARED"])
    )


def print_outcomes(name, only):
    print(json.dumps(mutants.outcomes(work(name), only)))


def outcomes(name, only=None, **settings):
    done = run(python_command(print_outcomes, name, only), timeout=1800, TRITON_CACHE_DIR=f"{TRITON}-cache", **settings)
    assert done.returncode == 0, done.stderr[-3000:]
    return json.loads(done.stdout.splitlines()[-1])


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


@pytest.mark.parametrize(
    ("name", "capability"),
    [
        *((name, "8.0") if name in QUICK else slow(name, "8.0") for name in SYNCHRONISING),
        *(slow(check.__name__, "8.0") for check in ptx_libraries.CHECKS),
        *(slow(name, capability) for name in TRITON_TESTS for capability in ("8.0", "9.0")),
    ],
)
def test_what_is_taken_out_is_missed(name, capability):
    if name in TRITON_TESTS and not TRITON.exists():
        pytest.skip(f"Triton is not at {TRITON}: run `make test-triton`")
    checked = outcomes(name, CUDA_SIM_CHECK="all", CUDA_SIM_CAPABILITY=capability)
    print(*checked, sep="\n")
    unnoticed = [each for each in checked if each[2] not in ("reported", "hangs")]
    assert [each for each in unnoticed if each[2] == "wrong" or not each[1].startswith(SPARE.get(name, ()))] == []
    assert checked and (len(unnoticed) < len(checked) or name == "local_arrays")
    if unnoticed:
        numbers = [number for number, *_ in unnoticed]
        assert outcomes(name, numbers, CUDA_SIM_STRICT=1, CUDA_SIM_CAPABILITY=capability) == unnoticed
