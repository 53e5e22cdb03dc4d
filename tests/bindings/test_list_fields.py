"""Changing a list field in place. A Python list is the model, and ctypes reads what C would see."""

import copy
import ctypes
import gc
import pickle
import random

import pytest

from cuda.bindings import driver as d
from cuda.bindings import runtime as r

ATTRS_OFFSET, PRIORITY_OFFSET = 40, 8


def attribute(priority):
    made = d.CUlaunchAttribute()
    made.value.priority = priority
    return made


def priorities_in_c(config):
    start = ctypes.c_void_p.from_address(config.getPtr() + ATTRS_OFFSET).value
    assert (start is None) == (not config.attrs)
    places = (start + i * d.sizeof(d.CUlaunchAttribute) + PRIORITY_OFFSET for i in range(len(config.attrs)))
    return [ctypes.c_int.from_address(place).value for place in places]


CHANGES = [
    "owner.attrs.append(new())",
    "owner.attrs.extend(new() for _ in range(3))",
    "owner.attrs += [new()]",
    "owner.attrs.insert(i, new())",
    "owner.attrs[i] = new()",
    "owner.attrs[i:j] = [new(), new()]",
    "owner.attrs[i], owner.attrs[j] = owner.attrs[j], owner.attrs[i]",
    "del owner.attrs[i]",
    "del owner.attrs[::2]",
    "held.append(owner.attrs.pop(i).value)",
    "owner.attrs.remove(owner.attrs[i])",
    "owner.attrs.reverse()",
    "owner.attrs.sort(key=lambda item: item.value.priority, reverse=True)",
    "owner.attrs.clear()",
    "owner.attrs = [new()]",
    "owner.attrs[i].value.priority = next(numbers)",
    "held.append(owner.attrs[i].value)",
    "held[i].priority = next(numbers)",
    "for item in owner.attrs: item.value.priority = next(numbers)",
]


class Model:
    def __init__(self):
        self.attrs = []


def scope_for(owner):
    numbers = iter(range(1, 10**6))
    return {"owner": owner, "held": [], "numbers": numbers, "new": lambda: attribute(next(numbers))}


def raises_index_error(change, scope):
    try:
        exec(change, scope)
    except IndexError:
        return True
    return False


@pytest.mark.parametrize("seed", range(10))
def test_a_list_of_structs_behaves_as_a_python_list_does(seed):
    chance, config, model = random.Random(seed), d.CUlaunchConfig(), Model()
    ours, theirs = scope_for(config), scope_for(model)
    for change in chance.choices(CHANGES, k=200):
        places = {"i": chance.randint(-3, 3), "j": chance.randint(-3, 3)}
        assert raises_index_error(change, ours | places) == raises_index_error(change, theirs | places)
        expected = [item.value.priority for item in model.attrs]
        assert priorities_in_c(config) == [item.value.priority for item in config.attrs] == expected, change
        assert [value.priority for value in ours["held"]] == [value.priority for value in theirs["held"]], change


def test_a_bad_item_changes_nothing():
    config = d.CUlaunchConfig(attrs=[attribute(1)])
    with pytest.raises(TypeError, match=r"CUlaunchConfig_st\.attrs: item 1: expected CUlaunchAttribute"):
        config.attrs.extend([attribute(2), None])
    assert priorities_in_c(config) == [1]


def test_a_list_is_its_own_once_the_field_has_another():
    config = d.CUlaunchConfig(attrs=[attribute(1)])
    saved, config.attrs = config.attrs, [attribute(2)]
    saved.append(attribute(3))
    saved[0].value.priority = 4
    assert priorities_in_c(config) == [2]
    config.attrs = saved
    assert priorities_in_c(config) == [4, 3]


def test_items_outlive_their_struct():
    items = d.CUlaunchConfig(attrs=[attribute(1)]).attrs
    gc.collect()
    others = [d.CUlaunchConfig(attrs=[attribute(2)]) for _ in range(100)]
    items.append(others[0].attrs[0])
    assert [item.value.priority for item in items] == [1, 2]


def test_arrays_inside_structs():
    texture = r.cudaTextureDesc()
    colour = texture.borderColor
    texture.borderColor[1] = 0.5
    colour[2] = 0.25
    texture.addressMode[-1] = r.cudaTextureAddressMode.cudaAddressModeBorder
    assert texture == r.cudaTextureDesc(borderColor=[0, 0.5, 0.25, 0], addressMode=[0, 0, 3])
    for change in (lambda: colour.append(1), colour.pop, colour.clear):
        with pytest.raises(ValueError, match="borderColor: it has exactly 4 items"):
            change()
    texture.borderColor = [1, 2, 3, 4]
    assert (texture.borderColor, colour) == ([1, 2, 3, 4], [0, 0.5, 0.25, 0])
    for plain in (copy.copy(colour), pickle.loads(pickle.dumps(colour))):
        assert (type(plain), plain) == (list, colour)


def test_arrays_of_structs():
    frame = r.cudaEglFrame()
    planes = frame.planeDesc
    planes[0].width, frame.planeDesc[2].width = 1, 3
    planes[0], planes[2] = planes[2], planes[0]
    assert [plane.width for plane in copy.copy(frame).planeDesc] == [3, 0, 1]


def test_lists_of_handles_inside_a_union():
    node = d.CUgraphNodeParams()
    node.extSemWait.extSemArray.append(d.CUexternalSemaphore(5))
    node.extSemWait.extSemArray.insert(0, d.CUexternalSemaphore(4))
    assert (ctypes.POINTER(ctypes.c_void_p).from_address(node.extSemWait.getPtr()))[:2] == [4, 5]


def test_a_list_that_the_driver_fills_has_null_items_beforehand():
    node = d.CUgraphNodeParams()
    assert node.conditional.phGraph_out == []
    node.conditional.size = 2
    assert node.conditional.phGraph_out == [d.CUgraph(0)] * 2
