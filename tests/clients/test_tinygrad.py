"""tinygrad's CUDA back end, which loads the driver and NVRTC with ctypes."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from tinygrad import Context, Tensor, TinyJit, Variable, dtypes, nn

from cuda import sim

RATE, STEPS = 0.1, 8


def on_device(array):
    return Tensor(array, device="CUDA")


def train_with_numpy(batches, first, second):
    """Gradient descent on the mean squared error of two layers."""
    losses = []
    for x, y in batches:
        hidden = np.maximum(x @ first, 0)
        error = hidden @ second - y
        losses.append(np.mean(error**2))
        slope = 2 * error / error.size
        first, second = first - RATE * x.T @ (slope @ second.T * (hidden > 0)), second - RATE * hidden.T @ slope
    return losses, first, second


def test_training_with_the_jit_follows_numpy():
    chance = np.random.default_rng(0)
    initial = [chance.normal(0, 0.3, shape).astype("f4") for shape in ((8, 16), (16, 2))]
    batches = [(x, np.sin(x[:, :2])) for x in chance.normal(size=(STEPS, 32, 8)).astype("f4")]
    first, second = (on_device(each).realize() for each in initial)
    optimiser = nn.optim.SGD([first, second], lr=RATE)

    @TinyJit
    def step(x, y):
        optimiser.zero_grad()
        loss = ((x @ first).relu() @ second - y).square().mean().backward()
        return loss.realize(*optimiser.schedule_step())

    with Context(TRAINING=1), sim.fail("cuGraphLaunch", call=10**9) as graph_launches:
        losses = [step(on_device(x).realize(), on_device(y).realize()).item() for x, y in batches]
    assert graph_launches.calls >= STEPS - 2  # the JIT runs one step as it is, and records the next
    for found, expected in zip(
        (losses, first.numpy(), second.numpy()), train_with_numpy(batches, *initial), strict=True
    ):
        assert_allclose(found, expected, rtol=1e-4, atol=1e-5)
    assert losses[-1] < losses[0] / 2


def test_a_graph_is_updated_for_a_symbolic_size():
    data = np.arange(16, dtype="f4")
    values = on_device(data).realize()
    total = TinyJit(lambda part: ((part * 2).sum().contiguous() + 1).realize())
    for size in range(1, 7):
        assert total(values[: Variable("size", 1, 16).bind(size)]).item() == 2 * data[:size].sum() + 1


@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_a_matrix_product(dtype):
    """For halves tinygrad uses the tensor cores."""
    a, b = np.random.default_rng(1).integers(-3, 4, (2, 64, 64)).astype(dtype)
    assert_array_equal(on_device(a).matmul(on_device(b), dtype=dtypes.float32).numpy(), a.astype("f4") @ b.astype("f4"))
