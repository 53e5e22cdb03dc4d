"""The struct classes of the lower-case modules, beside NVIDIA's where it is installed."""

import copy
import ctypes
import gc
import pickle
import re
import sys

import numpy as np
import pytest

from support import recorder

nvml = pytest.importorskip("cuda.bindings.nvml")

DTYPES = """
import importlib, sys
def layout(dtype, path, start):
    if dtype.subdtype:
        yield from layout(dtype.subdtype[0], f"{path}{dtype.shape}", start)
    elif dtype.names is None:
        yield f"{path} {start} {dtype.str}"
    else:
        yield f"{path} {start} {dtype.itemsize}"
        for name in dtype.names:
            yield from layout(dtype[name], f"{path}.{name}", start + dtype.fields[name][1])
module = importlib.import_module("cuda.bindings." + sys.argv[1])
for name in dir(module):
    if name.endswith("_dtype") and not name.startswith("_"):
        print(*layout(getattr(module, name), name, 0), sep="\\n")
"""
USES = """
import numpy as np
from cuda.bindings import nvml
from cuda.bindings._v2 import driver
P, M = nvml.ProcessInfo, nvml.Memory
def after(value, name, new):
    setattr(value, name, new)
    return getattr(value, name), bytes(value)
def put(value, key, new):
    value[key] = new
    return bytes(value)
three = P.from_buffer(bytearray(range(72)))
for text in '''three.pid; three[1].pid; three[-1].pid; three[1:].pid; three["pid"]; three[3]; len(P(0)); P(0).pid
[item.pid for item in three]; three == three[:]; three == P(3); P(2) == P(3); M() == M(); int(three) == three.ptr
after(P(2), "pid", [5, 6]); after(P(2), "pid", 5); after(P(), "pid", 5); put(P(2), 0, (1, 2, 3, 4)); put(M(), "used", 3)
np.asarray(three).tolist(); memoryview(M()).shape; M.from_ptr(0); M.from_ptr(three.ptr).total
P.from_ptr(three.ptr, 2).pid; after(P.from_ptr(three.ptr, 1, True), "pid", 1); after(M.from_buffer(bytes(24)), "used", 1)
M.from_buffer(bytes(25)); P.from_buffer(bytes(25)); P.from_data(np.ones(2, nvml.process_info_dtype)).pid
P.from_data(np.zeros((2, 2), nvml.process_info_dtype)); P.from_data(np.zeros(2)); P.from_data([])
M.from_data(np.zeros(2, nvml.memory_dtype)); nvml.FieldValue(2)[0].value.ui_val; nvml.HwbcEntry(2).firmware_version.shape
after(nvml.PciInfo(), "bus_id", "ab")[0]; after(nvml.UnitFanSpeeds(), "fans", nvml.UnitFanInfo(2))
after(nvml.PlatformInfo_v1(), "ib_guid", [1, 2]); len(after(nvml.BridgeChipHierarchy(), "bridge_chip_info", nvml.BridgeChipInfo(2))[0])
after(nvml.ProcessDetailList_v1(), "proc_array", nvml.ProcessDetail_v1(2))[0].pid.shape; nvml.ProcessDetailList_v1().proc_array
after(driver.LaunchConfig(), "attrs", 77); after(driver.Uuid(), "bytes", b"a" * 16); len(driver.DevResource_v1(2).sm)
'''.replace("\\n", "; ").split("; ")[:-1]:
    try:
        print(text, repr(eval(text)))
    except Exception as error:
        print(text, next(cls for cls in (TypeError, IndexError, ValueError)[::-1] if isinstance(error, cls)) if "[]" not in text else isinstance(error, TypeError))
"""


@pytest.mark.parametrize("module", ["nvml", "cufile", "_v2.driver"])
def test_dtypes_are_the_peers(module, matching_peer):
    pytest.importorskip(f"cuda.bindings.{module}")
    ours, theirs = (
        set(recorder.run(DTYPES, python=python, arguments=[module]).stdout.splitlines())
        for python in (sys.executable, matching_peer)
    )
    assert len(theirs) > 200
    # It has `unsigned long` as 4 bytes, and as signed an enum with the member 0x80000000.
    assert [line for line in theirs - ours if not re.search(r"\.(ul_val|compatibility_limit_code) ", line)] == []


def test_they_behave_as_the_peers(matching_peer):
    assert recorder.run(USES).stdout.splitlines() == recorder.run(USES, python=matching_peer).stdout.splitlines()


def test_numpy_is_imported_only_for_a_dtype_or_an_array():
    recorder.run(
        "import sys\n"
        "from cuda.bindings.nvml import *\n"
        "from cuda.bindings._v2.driver import *\n"
        "items = ProcessInfo(3)\n"
        "items[1].pid = Memory(total=4).total\n"
        "assert [item.pid for item in items] == [0, 4, 0] and 'numpy' not in sys.modules\n"
        "assert list(items.pid) == [0, 4, 0] and 'numpy' in sys.modules\n"
    )


def test_views_share_memory_and_keep_it_alive():
    items = nvml.ProcessInfo(1000)
    last, column = items[-1], items.pid
    del items
    gc.collect()
    last.pid = 7
    assert column[-1] == 7
    data = np.zeros(1, nvml.memory_dtype)
    nvml.Memory.from_data(data).used = 9
    assert data["used"][0] == 9


def test_a_pointer_to_items_sets_their_count_and_keeps_them():
    details = nvml.ActiveVgpuInstanceInfo_v1(vgpu_instances=[4, 5])
    earlier = details.vgpu_instances
    address = ctypes.c_void_p.from_address(details.ptr + 8).value
    assert (details.vgpu_count, list((ctypes.c_uint * 2).from_address(address))) == (2, [4, 5])
    details.vgpu_instances = [6]
    details.vgpu_count = 100
    assert (list(earlier), list(details.vgpu_instances)) == ([4, 5], [6])


def test_an_array_copies_and_pickles():
    items = nvml.ProcessInfo(2, pid=[3, 4])
    for other in (copy.copy(items), pickle.loads(pickle.dumps(items))):
        assert (other == items, other.ptr == items.ptr, list(other.pid)) == (True, False, [3, 4])


def test_read_only_memory_stays_so():
    frozen = nvml.UnitFanSpeeds.from_buffer(bytes(nvml.UnitFanSpeeds()))
    with pytest.raises(ValueError, match="read-only"):
        frozen.fans[0].speed = 1
    with pytest.raises(ValueError, match="read-only"):
        frozen.fans.speed[0] = 1


@pytest.mark.parametrize("size", [-1, 2**62])
def test_an_impossible_size_is_refused(size):
    with pytest.raises((ValueError, MemoryError), match=str(size)):
        nvml.ProcessInfo(size)


def test_a_subclass_that_skips_our_constructor_can_be_assigned_an_item():
    class Late(nvml.ProcessInfo):
        def __init__(self):
            self[0] = nvml.ProcessInfo(pid=7)

    assert Late().pid == 7


def test_a_write_to_a_stepped_slice_is_not_lost():
    alternate = nvml.ProcessInfo(3, pid=[5, 6, 7])[::2]
    assert list(alternate.pid) == [5, 7]
    with pytest.raises(ValueError, match="read-only"):
        alternate.pid = 1


@pytest.mark.parametrize("count", [0, 2])
def test_an_item_takes_one_struct(count):
    items = nvml.ProcessInfo(2, pid=[5, 6])
    with pytest.raises(ValueError, match=f"one struct, not {count}"):
        items[0] = nvml.ProcessInfo(count)
    assert list(items.pid) == [5, 6]


def test_a_numpy_float_is_not_taken_for_a_struct_or_a_longer_array():
    driver = pytest.importorskip("cuda.bindings._v2.driver")
    with pytest.raises(TypeError, match="expected PciInfo, not float32"):
        nvml.device_discover_gpus(np.float32(2.5))
    with pytest.raises(ValueError, match="4 items are needed, but the list has 1"):
        driver.tex_ref_set_border_color(2, np.float32(2.5))


def test_fields_can_be_chosen_by_a_list_and_a_list_holds_single_structs():
    items = nvml.ProcessInfo(2, pid=[5, 6])
    assert items[["pid"]].tolist() == [(5,), (6,)]
    with pytest.raises(ValueError, match="each be one struct"):
        items[:] = [nvml.ProcessInfo(2), nvml.ProcessInfo(2)]
    with pytest.raises(ValueError, match="cannot have"):
        nvml.ProcessInfo.from_ptr(items.ptr, 2**62)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        ("nvml.Memory.from_buffer(np.array([None] * 3))", "holds Python objects"),
        ("driver.graphics_map_resources(1, np.array([7], object), 0)", "holds Python objects"),
        ("driver.graphics_map_resources(1, np.array([7.0]), 0)", "holds floats"),
        ("nvml.device_get_handle_by_uuid(1)", "'uuid': 1 is too small for an address"),
        ("nvml.device_get_field_values(0, None)", "argument 'values'"),
        ("driver.pointer_get_attributes(2**40, 0)", "argument 'attributes'"),
        ("driver.pointer_get_attribute(999, 0)", "argument 'attribute'"),
    ],
)
def test_a_mistake_is_refused_under_the_callers_name_for_it(mistake, message):
    driver = pytest.importorskip("cuda.bindings._v2.driver")
    with pytest.raises((TypeError, ValueError), match=message):
        eval(mistake, {"np": np, "nvml": nvml, "driver": driver})
