"""Give our package and NVIDIA's the same values. Whatever then differs must be in docs/migrating.rst."""

import json
import random
import re
import sys
from pathlib import Path

import pytest

from codegen import PROJECT_ROOT
from codegen.read.load import load_models
from support import recorder

from .differential_sites import VALUES, chosen_sites

WORKER = Path(__file__).with_name("differential_worker.py")
FILES = {"driver": "libcuda.so.1", "nvrtc": "libnvrtc.so.13", "nvjitlink": "libnvJitLink.so.13", "nvvm": "libnvvm.so.4"}
SAY_EACH = 'for (int i = 0; i < {}; i++) SAY("|%s", {}[i]); return 0;'.format
SPECIAL = {
    "cuGetExportTable": "return 801;",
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
    "A small float or an enum member as an address": r"or None, not (float|CU\w+)$",
    "too small to be the address of": r"too small for an address",
    "A negative address or handle": r"-1 is out of range: it must be from 0 to 18446744073709551615",
    "A kernel argument out of its type's range": r"kernel argument \d+: .* is out of range",
    "A finite number that would become infinite": r"or infinite",
    "A list item of another type": r"(item \d+|pPitch|planeDesc): expected (CU|cuda)\w+, not",
    "a str in place of a list": r"expected a list or tuple of .*, not str",
    "A struct as an attribute's number": r"'value': expected an integer, not (CUmemLocation|Duck)",
}
# Where both accept a value and do different things: the manual's words, and the site and value.
DELIBERATE = {
    "A 0-d array or a NumPy float means its memory": r" <- np\.(True_|float|complex|array\(2|str_|bytes_)",
    "NumPy integer scalars are always addresses": r"(kernelParams|Launch\w*Kernel).* <- np\.u?int",
    "Text ends at its NUL": r"Coredump.* <- .*ljust",
    "is left as it is": r'nvrtcGetPTX.* <- b"2"',
    "ctypes functions as callbacks": r" <- ctypes\.CFUNCTYPE",
    "any collection or iterator": r" <- iter\(usual\)",
}
# Where NVIDIA's package trips over a value that it does not check, or is first to find another fault in the value.
STUMBLES = re.compile(
    r"^(AttributeError|KeyError|MemoryError)|invalid literal for int|is not a valid|too large to convert|truth value"
    r"|NULL pointer access|too long, must|must have the same length"
)
# The recording library would read or write past these counts, and the addresses of objects differ between processes.
SMALL = ("True", "False", "0", "1", "-0.5", "np.True_", "d.CUresult(0)", "d.CUstream_flags(0)")
HOLDS_ADDRESSES = ("np.array([None] * 4)", "np.array(list(usual))", "[ctypes.addressof(text)] * 2")


@pytest.fixture(scope="module")
def compare(models, libraries, matching_peer, tmp_path_factory):
    folder = tmp_path_factory.mktemp("differential")
    recorded = {"driver": models["driver"]} | load_models(names=["nvrtc", "nvjitlink", "nvvm"])
    for name, file in FILES.items():
        functions = recorded[name].functions
        special = {functions[function].symbol: body for function, body in SPECIAL.items() if function in functions}
        recorder.build(recorded[name], libraries[name], folder / file, special=special)
    listing = "from cuda.bindings import driver, runtime; print(*dir(driver), *dir(runtime))"
    names = set(recorder.run(listing, python=matching_peer).stdout.split())

    def outcomes(job, python):
        return json.loads(recorder.run(WORKER, folder, python=python, stdin=job, OPENBLAS_NUM_THREADS="1").stdout)

    def run(seed, count):
        chance = random.Random(seed)
        sites = chosen_sites(models, libraries, names, chance)
        for site in sites:
            site["values"] = ["usual", WILD_ADDRESSES[0], *chance.sample(VALUES, count)]
        job = json.dumps({"libraries": {name: str(folder / file) for name, file in FILES.items()}, "sites": sites})
        return zip(sites, outcomes(job, sys.executable), outcomes(job, matching_peer), strict=True)

    return run


def is_explained(site, value, ours, theirs, takes_addresses):
    if ours == theirs or ours is None or theirs is None or "crashed" in theirs:
        return True
    if value in SMALL and site.get("is_count") and "raised" not in ours:
        return True
    if "crashed" in ours:  # an integer address cannot be checked, and this one was followed
        return takes_addresses and ("raised" in theirs or value in WILD_ADDRESSES)
    if "raised" in ours:
        if any(re.search(pattern, ours["message"]) for pattern in REFUSALS.values()):
            return True
        if "raised" not in theirs:
            return False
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
        # NVIDIA's runtime follows some of the made-up handles.
        if theirs[0] == {"crashed": True} and site["module"] == "runtime":
            continue
        alike += "result" in ours[0] and ours[0] == theirs[0]
        for value, mine, peers in zip(site["values"], ours, theirs, strict=True):
            if not is_explained(site, value, mine, peers, takes_addresses="crashed" in ours[1]):
                unexplained.append(f"{site['code']} <- {value}\n    {describe(mine)}\n    {describe(peers)}")
    assert not unexplained, "\n".join(unexplained)
    assert alike > 150


def test_the_manual_lists_each_difference():
    manual = " ".join((PROJECT_ROOT / "docs/migrating.rst").read_text().split())
    assert [words for words in (*REFUSALS, *DELIBERATE) if words not in manual] == []
