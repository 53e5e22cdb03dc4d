"""Every function of `nvml` and `_v2.driver`, called through an echoing library by us and by NVIDIA's package."""

import functools

import pytest

from support.echo_calls import MODULES, Harness

# Where NVIDIA's package does something else, and why ours does not.
DELIBERATE = {
    "device_get_gpu_fabric_info_v4": "it gives only the first of the cliques",
    "device_get_gsp_firmware_version": "it has room for one character of the text",
    "device_get_vgpu_type_supported_placements": "it does not pass the mode on",
    "device_power_smoothing_activate_preset_profile": "it leaves the version unset",
    "device_power_smoothing_set_state": "it leaves the version unset",
    "device_power_smoothing_update_preset_profile_param": "it leaves the version unset",
    "device_set_clock_offsets": "it leaves the version unset",
    "device_set_nvlink_device_low_power_threshold": "it does not pass the threshold on",
    "gpu_instance_get_vgpu_type_creatable_placements": "it takes the size of a placement for their number",
    "system_get_cper_v1": "it makes no room for the records",
    "vgpu_type_get_name": "it keeps what follows the end of the text",
    "gl_get_devices_v2": "it makes no room for the devices",
    "tensor_map_encode_im2col": "it has the words of a tensor map as signed",
    "tensor_map_encode_im2col_wide": "it has the words of a tensor map as signed",
    "tensor_map_encode_tiled": "it has the words of a tensor map as signed",
    "tensor_map_replace_address": "it has the words of a tensor map as signed",
    "tex_object_create": "it reads the address modes as 8 bytes each",
    "tex_object_get_texture_desc": "it reads the address modes as 8 bytes each",
}
# These give the same results, but find the length of a list by other calls.
OTHER_QUESTIONS = {
    "device_get_clique_info",
    "device_get_gpu_instances",
    "event_set_get_context_data_v1",
    "gpu_instance_get_compute_instances",
}


def differences(harness, calls):
    found = {}
    for call, ours, theirs in zip(calls, harness.run(calls), harness.run(calls, harness.peer), strict=True):
        if call["name"] in OTHER_QUESTIONS:
            del theirs["received"]
        if call["name"] not in DELIBERATE and (listed := list(unequal(ours, theirs))):
            found[call["name"]] = listed[:2]
    return found


def outcome_of(harness, name, **changes):
    return harness.run([next(call for call in harness.accepted if call["name"] == name) | changes])[0]


def unequal(ours, theirs, path=""):
    """Yield where two descriptions differ. What only our structs have is no difference."""
    if isinstance(ours, dict) and isinstance(theirs, dict):
        for name in theirs:
            yield from unequal(ours.get(name, ours.get("message")), theirs[name], f"{path}.{name}")
    elif isinstance(ours, list) and isinstance(theirs, list) and len(ours) == len(theirs):
        for left, right in zip(ours, theirs, strict=True):
            yield from unequal(left, right, path)
    elif ours != theirs:
        yield path, ours, theirs


@pytest.fixture(scope="module", params=MODULES)
def harness(request, models, libraries, tmp_path_factory, matching_peer):
    return Harness(request.param, models, libraries, tmp_path_factory.mktemp("echo"), matching_peer)


def test_every_function_is_compared(harness):
    assert harness.names - {call["name"] for call in harness.accepted} == set()
    assert len(harness.names) > 370


@pytest.mark.parametrize("items", [0, 1, 3])
def test_the_same_bytes_go_in_and_the_same_values_come_out(harness, items):
    calls = harness.accepted if items == 3 else harness.listing
    assert differences(harness, [call | {"echo_items": items} for call in calls]) == {}


def test_a_failure_raises_the_same_error(harness):
    assert differences(harness, [call | {"recorder_status": 3} for call in harness.accepted]) == {}


def test_a_list_that_grows_between_the_two_calls(harness):
    growing = [call | {"echo_items": 1, "echo_growth": 2} for call in harness.listing]
    if harness.module == "_v2.driver":  # the driver fills what fits, and gives no sign of more
        assert differences(harness, growing) == {}
        return
    # NVIDIA's package raises. Ours must give what it gives for a list that was long from the start.
    settled = harness.run([call | {"echo_items": 3} for call in harness.listing], harness.peer)
    retried = [
        (call["name"], list(unequal(ours.get("result"), theirs["result"])))
        for call, ours, theirs in zip(growing, harness.run(growing), settled, strict=True)
        if "room for 1" in ours["received"] and call["name"] not in DELIBERATE
    ]
    assert len(retried) > 35
    assert [entry for entry in retried if entry[1]] == []


def test_what_the_peer_gets_wrong(harness):
    outcome = functools.partial(outcome_of, harness)
    if harness.module == "_v2.driver":
        assert outcome("tex_object_get_texture_desc")["result"]["address_mode"] == ["ndarray", [3], "<i4", "[1, 1, 1]"]
        assert outcome("tensor_map_encode_tiled")["result"]["opaque"][:3] == ["ndarray", [16], "<u8"]
        assert outcome("gl_get_devices_v2")["result"][3] == "[50, 51]"
        return
    assert outcome("device_get_gpu_fabric_info_v4")["result"]["cliques"]["length"] == 2
    assert outcome("device_get_gsp_firmware_version")["result"] == outcome("vgpu_type_get_name")["result"] == "'text2'"
    assert outcome("device_get_vgpu_type_supported_placements")["received"][0].endswith("mode=7752")
    assert "|x18000001" in outcome("device_set_clock_offsets")["received"][0]  # 24 bytes, version 1
    assert outcome("device_set_nvlink_device_low_power_threshold")["received"][0].endswith("lowPwrThreshold=7751")
    assert outcome("gpu_instance_get_vgpu_type_creatable_placements")["result"]["placement_ids"][3] == "[10, 11]"
    assert outcome("system_get_cper_v1")["result"]["buffer_size"] == "2"
