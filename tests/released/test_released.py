"""Programs written for a release keep working, and what it stored still opens. record.py wrote the fixtures."""

import dataclasses
import json
import pickle
from pathlib import Path

import numpy as np
import pytest

from cuda import gpu, toolchain
from released.surface import parameters, resolve

RELEASES = sorted((Path(__file__).parent / "stored").iterdir())
POSITIONAL = ("POSITIONAL_ONLY", "POSITIONAL_OR_KEYWORD")


@pytest.fixture(params=RELEASES, ids=lambda folder: folder.name)
def release(request):
    return request.param


def broken_calls(old, new):
    """Yield each way in which a call written for the old parameters could fail, or mean something else."""
    by_name = {each[0]: each for each in new}
    kept = set()
    for position, (name, kind, *default) in enumerate(old):
        if kind.startswith("VAR_"):
            now = next((each for each in new if each[1] == kind), None)
        elif kind in POSITIONAL:
            now = next((each for each in new[position:][:1] if each[1] in POSITIONAL), None)
            now = now if kind == "POSITIONAL_ONLY" or (now and now[:2] == [name, kind]) else None
        else:
            now = by_name.get(name)
        if now is None:
            yield f"{name} is gone or has moved"
            continue
        kept.add(now[0])
        if default and now[2:] != default:
            yield f"the default of {name} was {default[0]}"
    yield from (
        f"{each[0]} is required" for each in new if each[0] not in kept and len(each) == 2 and "VAR_" not in each[1]
    )


def test_the_comparison_notices_each_kind_of_break():
    old = parameters(lambda a, b=1, *, c=2: None)
    for changed in (
        lambda b=1, a=0, *, c=2: None,
        lambda a, *, b=1, c=2: None,
        lambda a, b=2, *, c=2: None,
        lambda a, b=1: None,
        lambda a, b=1, *, c=2, d: None,
        lambda a, /, b=1, *, c=2: None,
    ):
        assert list(broken_calls(old, parameters(changed)))
    assert not list(broken_calls(old, parameters(lambda a=0, b=1, d=3, *, c=2, e=4: None)))


def test_names_and_parameters(release):
    problems = []
    for path, old in json.loads((release / "surface.json").read_text()).items():
        owner, _, name = path.rpartition(".")
        if ":" in owner and name in getattr(resolve(owner), "__dataclass_fields__", ()):
            continue
        try:
            value = resolve(path)
        except (AttributeError, ImportError):
            problems.append(f"{path} is gone")
            continue
        if old is not None:
            problems += [f"{path}: {problem}" for problem in broken_calls(old, parameters(value) or [])]
    assert problems == []


def stored(release, name):
    return pickle.loads((release / f"{name}.pickle").read_bytes())


def after(kernel, values, *arguments):
    x = gpu.to_device(values)
    kernel[1, len(values)](x, *arguments)
    return gpu.from_device(x).tolist()


@pytest.mark.parametrize("again", [False, True], ids=["as stored", "stored again"])
def test_pickled_programs_and_kernels(release, again):
    def load(name):
        return pickle.loads(pickle.dumps(stored(release, name))) if again else stored(release, name)

    program, floats, integers = load("program"), np.arange(3, dtype="f4"), np.arange(3, dtype="i4")
    assert isinstance(program, gpu.Program)
    assert after(program["add"], floats, 2.0) == after(load("kernel"), floats, 2.0) == [7, 8, 9]
    assert gpu.from_device(program.variable("launches")) == 1
    assert ".entry add" in program.ptx
    with pytest.raises(TypeError, match="float"):
        after(load("kernel"), integers, 2.0)
    assert (
        after(load("template")["twice<float>"], floats) == after(load("template")["twice<int>"], integers) == [0, 2, 4]
    )
    assert after(load("linked")["call"], integers) == after(load("linked_with_ptx")["call"], integers) == [0, 3, 6]
    assert after(load("loaded_kernel"), np.zeros(1, "u4"), 5) == [5]
    assert after(load("loaded_program")["store"], np.zeros(1, "u4"), np.uint32(6)) == [6]
    pair = np.array((100, 4), "f4, f4")[()]
    assert after(load("loaded_parameters")["sum"], np.zeros(1, "f4"), 0.5, -2, pair) == [2.5]


def test_saved_build_options(release):
    assert {
        "include_dirs": ("/opt/naïve dir/include",),
        "library_dirs": ("/opt/lib",),
        "libraries": ("m", "/opt/lib/libx.so"),
        "defines": (("TILE", "32"), ("NDEBUG", "1"), ("NAME", '"a b"')),
        "compile_flags": ("-O2",),
        "link_flags": ("-pthread",),
    }.items() <= dataclasses.asdict(toolchain.BuildOptions.load(release / "options.json")).items()
