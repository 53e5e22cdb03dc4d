"""Triton's kernels check our layouts of matrices and tensor copies with code from elsewhere: `make test-triton`."""

import importlib
import os
import warnings
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from support.device import capability
from support.hopper import Tensor, require_capability
from support.ptx_forms import decode

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("context")]
TRITON = Path(__file__).parents[3] / "build" / "triton"


@pytest.fixture(scope="module")
def kernels():
    if not TRITON.exists():
        pytest.skip(f"Triton is not at {TRITON}: run `make test-triton`")
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(TRITON)
        patch.setenv("TRITON_CACHE_DIR", os.environ.get("TRITON_CACHE_DIR", f"{TRITON}-cache"))
        patch.setenv("TRITON_DEFAULT_FP_FUSION", "1")
        yield importlib.import_module("support.triton_kernels")


@pytest.fixture(autouse=True)
def no_warnings(request):
    warnings.filterwarnings("error", "cuda.sim")
    # Every thread of a specialised loop stores the constant that tells the other warps what to do next.
    if "specialised" in request.node.name:
        warnings.filterwarnings("ignore", "cuda.sim.*two writes of the same value")


def small_integers(*shapes, dtype="f2"):
    generator = np.random.default_rng(len(shapes))
    return [generator.integers(-4, 5, shape).astype(dtype) for shape in shapes]


def stored(values, element):
    """Return small integers in a format that NumPy may lack."""
    if element == "bf16":
        return (values.astype("f4").view("u4") >> 16).astype("u2")
    if element == "fp8e4nv":
        return np.array([[decode(bits, "e4m3") for bits in range(256)].index(n) for n in range(-4, 5)], "u1")[
            values + 4
        ]
    return values.astype({"fp16": "f2", "fp32": "f4", "fp64": "f8", "i8": "i1"}[element])


@pytest.mark.parametrize(
    ("element", "total", "tile", "order", "warps"),
    [
        ("fp16", "f4", (128, 128, 64), 0, 8),
        ("fp16", "f4", (64, 32, 32), 1, 4),
        ("fp16", "f2", (64, 16, 16), 2, 4),
        ("bf16", "f4", (64, 64, 16), 3, 4),
        ("fp32", "f4", (64, 64, 32), 2, 4),
        ("fp64", "f8", (32, 32, 16), 0, 4),
        ("i8", "i4", (64, 64, 64), 2, 4),
        ("fp8e4nv", "f4", (64, 64, 128), 2, 4),
        ("fp8e4nv", "f4", (64, 64, 64), 1, 4),
    ],
)
def test_matrix_product(kernels, element, total, tile, order, warps):
    require_capability(89 if element == "fp8e4nv" else 80)
    m, n, k = 144, 80, 272
    a, b = small_integers((m, k), (k, n), dtype="i8")
    factors = stored(a.T if order & 1 else a, element), stored(b.T if order & 2 else b, element)
    constants = dict(zip(("tile_m", "tile_n", "tile_k"), tile, strict=True), order=order)
    grid, options = (-(-m // tile[0]), -(-n // tile[1])), {"num_warps": warps}
    values = *factors, np.zeros((m, n), total), m, n, k
    text, arrays = kernels.launch(kernels.product, grid, *values, elements=[element] * 2, options=options, **constants)
    if element != "fp64":
        assert ("wgmma.mma_async" if capability() == 90 else "mma.sync") in text
    elif capability() in (80, 90):
        assert "mma.sync" in text
    assert_array_equal(arrays[2], a @ b)


@pytest.mark.parametrize(
    ("tile", "variant"),
    [
        ((64, 64, 64), ""),
        ((64, 32, 16), ""),
        ((64, 16, 32), "adds"),
        ((64, 128, 64), "specialised"),
        ((128, 128, 32), "clusters"),
    ],
)
def test_matrix_product_with_tensor_descriptors(kernels, tile, variant):
    require_capability(90 if variant in ("specialised", "clusters") else 80)
    (m, n, k), (tile_m, tile_n, tile_k) = (200, 136, 328), tile
    a, b, c = small_integers((m, k), (k, n), (m, n))
    tensors = Tensor(a, (tile_m, tile_k)), Tensor(b, (tile_k, tile_n)), Tensor(c, (tile_m, tile_n))
    grid, options = (-(-m // tile_m), -(-n // tile_n)), {"num_ctas": 2 if variant == "clusters" else 1}
    constants = {name: variant == name for name in ("specialised", "adds")}
    text, arrays = kernels.launch(kernels.described_product, grid, *tensors, k, options=options, **constants)
    assert ("cp.async.bulk.tensor" in text) == (capability() >= 90)
    assert_array_equal(arrays[2], a.astype("f4") @ b.astype("f4") + c * (variant == "adds"))


@pytest.mark.parametrize("described", [False, True])
def test_attention(kernels, described):
    length, width = 200, 64
    q, k, v = np.random.default_rng(0).standard_normal((3, length, width)).astype("f2")
    text, arrays = kernels.launch(
        kernels.attention, (4,), q, k, v, 0 * v, length, width=width, tile=64, described=described
    )
    assert ("tensormap.replace" in text) == (described and capability() >= 90)
    weights = np.tril(np.exp(q.astype("f8") @ k.T.astype("f8") / width**0.5))
    assert_allclose(arrays[3], weights / weights.sum(1, keepdims=True) @ v, atol=4e-3)


@pytest.mark.parametrize("kind", ["e4m3", "e2m1"])
def test_product_of_scaled_blocks(kernels, kind):
    require_capability(120)
    generator, k = np.random.default_rng(2), 128
    scales = generator.integers(125, 130, (2, 128, k // 32), np.uint8)
    if kind == "e4m3":
        values = generator.integers(-4, 5, (2, 128, k))
        factors, elements = stored(values, "fp8e4nv"), ("fp8e4nv", "u8", "fp8e4nv")
    else:
        codes = generator.integers(0, 16, (2, 128, k), np.uint8)
        values = np.array([0, 0.5, 1, 1.5, 2, 3, 4, 6])[codes & 7] * np.where(codes & 8, -1, 1)
        factors, elements = codes[..., ::2] | codes[..., 1::2] << 4, ()
    arguments = factors[0], scales[0], factors[1], scales[1], np.zeros((128, 128), "f4")
    constants = {"kind": kind, "row_bytes": factors.shape[2], "scales": k // 32}
    text, arrays = kernels.launch(kernels.scaled_product, (1,), *arguments, elements=elements, **constants)
    assert "block_scale" in text
    a, b = values * 2.0 ** (scales.repeat(32, 2) - 127.0)
    assert_array_equal(arrays[4], a @ b.T)
