"""How kernels from the Tile IR compiler are launched. tests/clients runs the compiler itself."""

import pytest

from support.device import cu, download, fails, launch, upload

pytestmark = [pytest.mark.cuda_sim, pytest.mark.usefixtures("context")]

DATA = "___NV_TILE_LAUNCH_META_DATA___"
COUNT_THREADS = """.version 8.0
.target sm_75
.address_size 64
{variable}
.visible .entry count(.param .u64 total {parameter}) .reqntid 64 {directive} {{
    .reg .b64 %at;
    {statement}
    ld.param.u64 %at, [total];
    red.global.add.u32 [%at], 1;
}}\0"""
VARIABLE = f".visible .global .align 8 .b8 {DATA}[64];"


def load(**parts):
    text = COUNT_THREADS.format(**dict.fromkeys(("variable", "parameter", "directive", "statement"), "") | parts)
    return cu.cuModuleGetFunction(cu.cuModuleLoadData(text.encode()), b"count")


@pytest.mark.parametrize("mark", [{"directive": ".language 7"}, {"variable": VARIABLE}])
def test_a_block_of_one_stands_for_the_kernels_own(mark):
    total = upload([0])
    launch(load(**mark), total, grid=3, block=1)
    assert download(total) == [3 * 64]


def test_other_kernels_keep_their_launch_bounds():
    with fails("INVALID_VALUE"):
        launch(load(directive=".language 3"), upload([0]), block=1)


@pytest.mark.parametrize(
    "parts", [{"parameter": ", .hidden .param .align 64 .b8 map[128]"}, {"statement": f"ld.global.u64 %at, [{DATA}];"}]
)
def test_what_only_nvidias_driver_supplies_is_refused(parts, capfd):
    with fails("NOT_SUPPORTED"):
        launch(load(variable=VARIABLE, **parts), upload([0]))
    assert "NVIDIA's driver can fill" in capfd.readouterr().err
