"""Give our package and NVIDIA's the same values. Whatever then differs must be in docs/migrating.rst."""

import json
import random
import re
import sys
from pathlib import Path

import pytest

from codegen import PROJECT_ROOT
from support import peer_runtime, recorder, surface

from .differential_sites import VALUES, chosen_sites

WORKER = Path(__file__).with_name("differential_worker.py")
FILES = {
    "driver": "libcuda.so.1",
    "runtime": "libcudart.so.13",
    "nvrtc": "libnvrtc.so.13",
    "nvjitlink": "libnvJitLink.so.13",
    "nvvm": "libnvvm.so.4",
    "nvml": "libnvidia-ml.so.1",
    "cufile": "libcufile.so.0",
    "nvfatbin": "libnvfatbin.so.13",
}
SAY_EACH = 'for (int i = 0; i < {}; i++) SAY("|%s", {}[i]); return 0;'.format
SPECIAL = {
    "cuGetExportTable": "return 801;",
    "cudaRuntimeGetVersion": "*runtimeVersion = CUDART_VERSION; return 0;",
    "nvFatbinVersion": "*major = 13; return 0;",
    "nvFatbinCreate": "*handle_indirect = 0;" + SAY_EACH("optionsCount", "options"),
    "nvmlDeviceSetHostname_v1": 'SAY("%.1s", hostname->value); return 0;',
    "nvmlDeviceSetPowerManagementLimit_v2": 'SAY("%d %u", powerValue->powerScope, powerValue->powerValueMw); return 0;',
    "nvrtcVersion": "*major = 13; return 0;",
    "nvJitLinkVersion": "*major = 13; return 0;",
    "nvrtcCreateProgram": '*prog = 0; SAY("|%s|%s", src, name);' + SAY_EACH("numHeaders", "headers"),
    "nvrtcCompileProgram": 'SAY("%p", prog);' + SAY_EACH("numOptions", "options"),
    "nvJitLinkCreate": "*handle = 0;" + SAY_EACH("numOptions", "options"),
    "nvvmCompileProgram": 'SAY("%p", prog);' + SAY_EACH("numOptions", "options"),
    "nvvmLazyAddModuleToProgram": 'SAY("%.2s", buffer); return 0;',
}
WILD_ADDRESSES = ("2**63", "2**31", "2**32 + 1", "2.0**40")

# The manual's words for each refusal, and what our error then says.
REFUSALS = {
    "A buffer shorter than": r"(bytes|items) are needed|one pointer for each argument|lists must have the same",
    "A read-only destination": r"read-only",
    "Text that continues after a NUL": r"has a NUL at byte",
    "A handle of an unrelated type": r"an integer or None, not",
    "an array of objects as a destination": r"holds Python objects",
    "``None`` as the buffer for NVVM's result": r"^ERROR_INVALID_INPUT",
    "An array of floats for one of integers": r"holds floats",
    "A small float or an enum member as an address": r"or None, not (float|CU\w+)$",
    "A float, text or an array as the address of a struct": r"expected (a list or tuple of )?[A-Z_]\w+, not (float|complex|bool|bytes|str|ndarray)",
    "A buffer whose items have another size": r"expected items of \d+ bytes",
    "A compiler's handle that has been destroyed": r"has been destroyed",
    "More items than an array holds": r"expected (at most )?\d+ items, not",
    "A shape as the size of an array class": r"expected the number of items",
    "NumPy integer outside its field's range": r"^[A-Z]\w+\.\w+: (item \d+: )?-?\d+ is out of range",
    "too small to be the address of": r"too small for an address|address or buffer of a count",
    "A negative address or handle": r"-1 is out of range: it must be from 0 to 18446744073709551615|value to size_t",
    "A kernel argument out of its type's range": r"kernel argument \d+: .* is out of range",
    "A finite number that would become infinite": r"or infinite",
    "A list item of another type": r"(item \d+|pPitch|planeDesc): expected ((CU|cuda)\w+|a number), not|the items must each be",
    "a str in place of a list": r"expected a list or tuple of .*, not str",
    "A struct as an attribute's number": r"'value': expected an integer, not (CUmemLocation|Duck)",
}
# Where both accept a value and do different things: the manual's words, and the site and value.
DELIBERATE = {
    "A 0-d array or a NumPy float means its memory": r" <- np\.(True_|float|complex|array\(2|str_|bytes_)",
    "NumPy integer scalars are always addresses": r"(kernelParams|Launch\w*Kernel|launch_kernel|load_data).* <- np\.u?int",
    "Text ends at its NUL": r"Coredump.* <- .*ljust|pci_bus_id.* <- np\.|GetPCIBusId",
    "is left as it is": r'nvrtcGetPTX.* <- b"2"',
    "a buffer stands for its memory": r'(map_resources|^assigned\(m\.\w+, .[a-z_]+.,).* <- (bytearray|memoryview|b"|"2")',
    "gives an array class, and not a NumPy record": r"\)\[X\] <- ",
    "``None`` as a program's name": r"create_program\(b'', X.* <- None",
    "An empty array field has its own dtype": r'^assigned.* <- (""|\(\)|\[\]|\{\})$',
    "ctypes functions as callbacks": r" <- ctypes\.CFUNCTYPE",
    "any collection or iterator": r" <- iter\(usual\)",
}
# Where NVIDIA's package trips over a value that it does not check, or is first to find another fault in the value.
STUMBLES = re.compile(
    r"^(AttributeError|KeyError|MemoryError)|invalid literal for int|is not a valid|too large to convert|truth value"
    r"|NULL pointer access|too long, must|must have the same length|index-sized integer|dimension exceeded|^ValueError: Expected 232"
)
# The recording library would read or write past these counts, and the addresses of objects differ between processes.
SMALL = ("True", "False", "0", "1", "-0.5", "np.True_", "d.CUresult(0)", "d.CUstream_flags(0)")
# NVIDIA's package passes on stray bytes, or returns its empty argument; or the value is a number cast out of range.
UNCOMPARABLE = (
    r'set_hostname.* <- ""|clear_field_values.* <- (""|\(\)|\[\]|\{\})$|from_ptr.* <- usual \* 2'
    r"|^assigned.* <- ctypes\.c_double\(1e39\)|(dramclk_est|clear_field_values).* <- .*int\((usual|x)\)"
)
HOLDS_ADDRESSES = ("np.array([None] * 4)", "np.array(list(usual))", "[ctypes.addressof(text)] * 2")


@pytest.fixture(scope="module")
def compare(models, libraries, matching_peer, tmp_path_factory):
    folder = tmp_path_factory.mktemp("differential")
    for name, file in FILES.items():
        functions = models[name].functions
        special = {functions[function].symbol: body for function, body in SPECIAL.items() if function in functions}
        recorder.build(models[name], libraries[name], folder / file, special=special)
    surfaces = {module: surface.ask(str(matching_peer), module, []) for module in ("_v2.driver", "nvml", "cufile")}
    listing = "from cuda.bindings import driver, runtime; print(*dir(driver), *dir(runtime))"
    names = set(recorder.run(listing, python=matching_peer).stdout.split())

    def outcomes(job, python):
        return json.loads(recorder.run(WORKER, folder, python=python, stdin=job, OPENBLAS_NUM_THREADS="1").stdout)

    def run(seed, count):
        chance = random.Random(seed)
        sites = chosen_sites(models, libraries, names, surfaces, chance)
        for site in sites:
            site["values"] = ["usual", WILD_ADDRESSES[0], *chance.sample(VALUES, count)]
        paths = {name: str(folder / file) for name, file in FILES.items()}
        job = json.dumps({"libraries": paths, "sites": sites, "peer_runtime": peer_runtime.__file__})
        return zip(sites, outcomes(job, sys.executable), outcomes(job, matching_peer), strict=True)

    return run


def is_explained(site, value, ours, theirs, takes_addresses):
    if ours == theirs or ours is None or theirs is None or "crashed" in theirs:
        return True
    if value in SMALL and site.get("is_count") and "raised" not in ours:
        return True
    if "crashed" in ours:  # an integer address cannot be checked, and this one was followed
        return takes_addresses and ("raised" in theirs or value in WILD_ADDRESSES)
    if re.search(UNCOMPARABLE, f"{site['code']} <- {value}"):
        return True
    if "raised" in ours:
        if any(re.search(pattern, ours["message"]) for pattern in REFUSALS.values()):
            return True
        if "raised" not in theirs:
            return False
        if site["code"] == "m.check_status(X)" and theirs["raised"][0] == "TypeError":
            return True
        # Ours takes more types, and so can get as far as refusing the value.
        refuses_value = theirs["raised"][0] == "TypeError" and {"OverflowError", "ValueError"} & {*ours["raised"]}
        return theirs["raised"][0] in ours["raised"] or refuses_value or STUMBLES.search(describe(theirs))
    if "raised" in theirs or value in HOLDS_ADDRESSES:
        return True
    return any(re.search(pattern, f"{site['code']} <- {value}") for pattern in DELIBERATE.values())


def describe(outcome):
    return f"{outcome['raised'][0]}: {outcome['message']}" if "raised" in outcome else str(outcome)


@pytest.mark.parametrize(("seed", "count"), [(0, 25), pytest.param(1, len(VALUES), marks=pytest.mark.slow)])
def test_both_packages_do_the_same(compare, seed, count):
    unexplained, alike = [], 0
    for site, ours, theirs in compare(seed, count):
        alike += "result" in ours[0] and ours[0] == theirs[0]
        for value, mine, peers in zip(site["values"], ours, theirs, strict=True):
            if not is_explained(site, value, mine, peers, takes_addresses="crashed" in ours[1]):
                unexplained.append(f"{site['code']} <- {value}\n    {describe(mine)}\n    {describe(peers)}")
    assert not unexplained, "\n".join(unexplained)
    assert alike > 150


def test_the_manual_lists_each_difference():
    manual = " ".join((PROJECT_ROOT / "docs/migrating.rst").read_text().split())
    assert [words for words in (*REFUSALS, *DELIBERATE) if words not in manual] == []
