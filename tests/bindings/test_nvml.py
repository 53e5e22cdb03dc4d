"""The NVML calls that were released first, against a recording library."""

import pytest

from support import recorder

SCRIPT = """
import ctypes
library = ctypes.CDLL("libnvidia-ml.so.1")
from cuda.bindings import nvml
log = (ctypes.c_char * 4096).in_dll(library, "recorder_log")
def call(function, *arguments, reads=0):
    inputs = len(arguments)
    (ctypes.c_int * 32).in_dll(library, "recorder_writes")[:] = [1] * 32
    (ctypes.c_int * 32).in_dll(library, "recorder_reads")[:] = [reads] * 32
    log.value = b""
    result = function(*arguments)
    if hasattr(result, "ptr"):
        result = [getattr(result, name) for name in ("total", "used", "gpu", "memory") if hasattr(result, name)]
    print(repr(result), log.value.decode().split("\\n")[0])
call(nvml.init_v2)
call(nvml.system_get_driver_version)
call(nvml.device_get_count_v2)
call(nvml.device_get_handle_by_index_v2, 3)
call(nvml.device_get_handle_by_uuid, "GPU-1")
call(nvml.device_get_name, 9)
call(nvml.device_get_uuid, 9)
call(nvml.device_get_memory_info_v2, 9, reads=1)
call(nvml.device_get_utilization_rates, 9)
call(nvml.device_get_temperature_v, 9, nvml.TemperatureSensors.TEMPERATURE_GPU, reads=1)
call(nvml.device_get_power_usage, 9)
call(nvml.shutdown)
ctypes.c_int.in_dll(library, "recorder_status").value = 6
try:
    nvml.device_get_handle_by_index_v2(7)
except nvml.NotFoundError as error:
    print(error.status, isinstance(error, nvml.NvmlError))
"""


def number(offset, size):
    return int.from_bytes(recorder.pattern(64, 1)[offset : offset + size], "little")


@pytest.fixture(scope="module")
def folder(models, libraries, tmp_path_factory):
    path = tmp_path_factory.mktemp("nvml") / "libnvidia-ml.so.1"
    return recorder.build(models["nvml"], libraries["nvml"], path).parent


def test_calls(folder):
    assert recorder.run(SCRIPT, folder).stdout.splitlines() == [
        "None nvmlInit_v2",
        "'r' nvmlSystemGetDriverVersion|x|80",
        "100 nvmlDeviceGetCount_v2|x",
        "110 nvmlDeviceGetHandleByIndex_v2|3|x",
        "110 nvmlDeviceGetHandleByUUID|GPU-1|x",
        "'r' nvmlDeviceGetName|9|x|96",
        "'r' nvmlDeviceGetUUID|9|x|96",
        f"{[number(8, 8), number(32, 8)]} nvmlDeviceGetMemoryInfo_v2|9|x28000002{'00' * 36}",
        f"{[number(0, 4), number(4, 4)]} nvmlDeviceGetUtilizationRates|9|x",
        f"{number(8, 4)} nvmlDeviceGetTemperatureV|9|x0c000001{'00' * 8}",
        "110 nvmlDeviceGetPowerUsage|9|x",
        "None nvmlShutdown",
        "6 True",
    ]


def test_the_peer_gives_the_same_results(folder, matching_peer):
    def results(**keywords):
        return [line.split(" nvml")[0] for line in recorder.run(SCRIPT, folder, **keywords).stdout.splitlines()]

    assert results() == results(python=matching_peer)
