"""One element of an array on the host, and what an array says of itself."""

import numpy as np
import pytest

from cuda import gpu
from cuda.bindings import driver
from support.gpu import Foreign, stalled


@pytest.mark.parametrize("memory", ["device", "pinned", "mapped", "managed"])
@pytest.mark.parametrize(
    "value", [np.float16(1.5), np.uint64(2**64 - 1), np.bool_(True), np.complex64(1 - 2j)], ids=str
)
def test_item_is_numpys(value, memory):
    array = gpu.alloc((3, 2), fill=value, memory=memory)
    for one in (array[1, 1], array[2:, :1], array[::-5, 0]):
        assert (one.item(), type(one.item())) == (value.item(), type(value.item()))
        assert complex(one) == complex(value)


def test_item_of_a_record():
    assert gpu.to_device(np.array([(1, 2.5)], "i2, f8")).item() == (1, 2.5)


def test_float_waits_for_every_stream(saxpy):
    x, y = gpu.alloc(1, "f4", fill=2), gpu.alloc(1, "f4", fill=1)
    stream = gpu.Stream(non_blocking=True)
    with stalled(stream):
        saxpy[1, 1, stream](3.0, x, y, 1)
    assert float(y) == 7.0


@pytest.mark.parametrize("size", [0, 2])
def test_only_one_element_is_a_number(size):
    array = gpu.alloc(size)
    with pytest.raises(ValueError, match=f"one element, not {size}"):
        array.item()
    with pytest.raises(TypeError, match=f"one element, not {size}"):
        float(array)


def test_an_element_is_never_read_in_silence(saxpy):
    one = gpu.alloc(1, "f4", fill=1)
    with pytest.raises(TypeError, match="argument 1"):
        saxpy[1, 1](one, one, one, 1)
    with pytest.raises(TypeError):
        driver.cuMemsetD32(gpu.alloc(1, "u8", fill=8), 0, 1)
    with gpu.capture(), pytest.raises(gpu.Error, match="read an element"):
        one.item()


def test_repr_tells_the_layout_without_waiting():
    array = gpu.alloc((4, 6), "f4")
    borrowed = gpu.as_array(Foreign(array, data=(array.address, True)))
    with stalled(gpu.current_stream()):
        assert repr(array) == "<Array (4, 6) of float32 in device memory, device 0>"
        assert "float32, order F, in" in repr(array.T)
        assert "(4, 2) of float32, strides (24, 4), in" in repr(array[:, :2].pointer)
        assert repr(borrowed).startswith("<read-only Array")
