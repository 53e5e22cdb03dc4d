"""On a GPU each driver call costs more than all of our code around it, so the calls are counted."""

import numpy as np

from cuda import gpu
from support.gpu import SAXPY, Foreign, driver_calls, in_new_process


@in_new_process(CUDA_SIM="1")
def test_steady_work_on_one_stream():
    saxpy, host = gpu.compile(SAXPY)["saxpy"], np.zeros(4, "f4")
    allocation = {"cuMemAllocFromPoolAsync": 1, "cuMemFreeAsync": 1}
    launch, host_copy = {"cuLaunchKernel": 1}, {"cuMemcpyAsync": 1, "cuStreamSynchronize": 1}
    borrowing = {"cuPointerGetAttributes": 2, "cuEventRecord": 1}

    def check(stream):
        x, y, doubles, event = gpu.alloc(4, "f4"), gpu.alloc(4, "f4"), gpu.alloc(4, "f8"), stream.record()
        foreign = Foreign(gpu.alloc(4, "f4"), stream=None)
        operations = [
            (lambda: saxpy[1, 4](1.0, x, y, 4), launch),
            # The event tells when the other library may have its arrays back.
            (lambda: saxpy[1, 4](1.0, foreign, foreign, 4), launch | borrowing),
            (lambda: y.copy_from(x), {"cuMemcpyAsync": 1}),
            (lambda: y[::2].copy_from(x[2:]), launch),
            (lambda: y.fill(1.5), {"cuMemsetD32Async": 1}),
            (lambda: doubles.fill(1.5), launch),
            (stream.record, {"cuEventRecord": 1}),
            (event.record, {"cuEventRecord": 1}),
            (lambda: stream.wait(event), {"cuStreamWaitEvent": 1}),
            (stream.synchronize, {"cuStreamSynchronize": 1}),
            (lambda: gpu.alloc(4), allocation),
            (lambda: gpu.alloc(4, fill=0), allocation | {"cuMemsetD8Async": 1}),
            (lambda: saxpy[1, 4](1.0, x, gpu.alloc(4, "f4"), 4), allocation | launch),
            (lambda: gpu.to_device(host), allocation | host_copy),
            (lambda: gpu.from_device(x), host_copy),
        ]
        for number, (operation, expected) in enumerate(operations):
            operation()
            stream.synchronize()
            with driver_calls() as calls:
                operation()
            if "cuPointerGetAttributes" in expected:
                del calls["cuEventQuery"]
            assert calls == expected, (number, calls)

    check(gpu.default_stream())
    with gpu.Stream() as stream:
        check(stream)


@in_new_process(CUDA_SIM="1", CUDA_SIM_STRICT="1")
def test_streams_per_array_cost_a_bounded_number_of_calls_each():
    from cuda import sim

    for count in (40, 400):
        x = gpu.alloc(1, "i4")
        with sim.fail("cuEventQuery", call=10**9) as queries:
            for _ in range(count):
                with gpu.Stream(non_blocking=True) as stream:
                    x.fill(0)
                stream.close()
        assert 0 < queries.calls <= 3 * count


@in_new_process(CUDA_SIM="1")
def test_short_lived_streams_do_not_pile_up():
    x = gpu.alloc(4, "i4")
    for number in range(50):
        with gpu.Stream() as stream:
            x.fill(number)
        stream.close()
        gpu.synchronize()
    with driver_calls() as calls:
        gpu.from_device(x)
    assert calls["cuStreamWaitEvent"] < 10
