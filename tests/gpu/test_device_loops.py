"""Graphs that decide on the device, hold other graphs, change, time themselves, and belong to other libraries."""

import gc
import random
import re
import time
import weakref
from xml.etree import ElementTree

import pytest

from cuda import gpu
from cuda.bindings import driver
from support.gpu import Foreign, in_new_process

SOURCE = """
__global__ void add(int* total, int amount) { *total += amount; }
__global__ void mix(unsigned* state, unsigned salt) { *state = *state * 31 + salt; }
"""


@pytest.fixture(scope="module")
def program():
    return gpu.compile(SOURCE)


@pytest.fixture(scope="module")
def add(program):
    return program["add"][1, 1]


def number(value, dtype="i4"):
    return gpu.alloc(1, dtype, fill=value)


@pytest.mark.parametrize("rounds", [0, 1, 5])
def test_a_loop_runs_while_its_flag_is_set(add, rounds):
    left, total = number(rounds), number(0)
    with gpu.capture() as graph, graph.while_(left):
        add(total, 10)
        add(left, -1)
    for launches in (1, 2):
        left.fill(rounds)
        graph.launch()
        assert total.item() == 10 * rounds * launches


@pytest.mark.parametrize(
    ("dtype", "false", "true"), [("?", False, True), ("i2", 0, 256), ("u8", 0, 1 << 40), ("f4", -0.0, 1e-40)]
)
def test_a_branch_reads_a_flag_of_any_type_at_each_launch(add, dtype, false, true):
    flags, total = gpu.alloc(3, dtype, fill=true), number(0)
    with gpu.capture() as graph, graph.if_(flags[1]):
        add(total, 1)
    for value, expected in ((false, 0), (true, 1), (false, 1)):
        flags[1] = value
        graph.launch()
        assert total.item() == expected


@pytest.mark.parametrize("seed", range(6))
def test_nested_blocks_and_inner_graphs_run_as_python_would(program, add, seed):
    choose, mix, state = random.Random(seed), program["mix"][1, 1], number(1, "u4")

    def plan(depth):
        kinds = ["mix", "while", "if", "graph"] if depth else ["mix"]
        return [(choose.choice(kinds), choose.randrange(3), depth and plan(depth - 1)) for _ in range(3)]

    def expected(steps, value):
        for kind, count, body in steps:
            for _ in range({"while": count, "if": count > 0, "graph": 1, "mix": 0}[kind]):
                value = expected(body, value)
            value = (value * 31 + count) % 2**32
        return value

    def record(steps, graph, inner):
        for position, (kind, count, body) in enumerate(steps):
            if kind == "graph":
                inner[id(steps), position].launch()
            elif kind != "mix":
                flag = number(count)
                with graph.while_(flag) if kind == "while" else graph.if_(flag):
                    record(body, graph, inner)
                    add(flag, -1)
            mix(state, count)

    def inner_graphs(steps):
        for position, (kind, _, body) in enumerate(steps):
            if kind == "graph":
                yield (id(steps), position), captured(body)
            elif kind != "mix":
                yield from inner_graphs(body)

    def captured(steps):
        inner = dict(inner_graphs(steps))
        with gpu.capture() as graph:
            record(steps, graph, inner)
        return graph

    steps = plan(3)
    graph = captured(steps)
    gc.collect()
    graph.launch()
    graph.launch()
    assert state.item() == expected(steps, expected(steps, 1))


def test_misused_conditions_say_why(add):
    flag = number(1)
    with gpu.capture() as graph:
        for wrong, kind, text in ((1, TypeError, "CUDA array"), (gpu.alloc(2), ValueError, "one element")):
            with pytest.raises(kind, match=text), graph.if_(wrong):
                pass
        with graph.if_(flag), pytest.raises(gpu.Error, match="inside while_"):
            gpu.current_stream().add_callback(print)
    with pytest.raises(gpu.Error, match="only while the graph is being captured"):
        graph.while_(flag)
    with pytest.raises(ZeroDivisionError), gpu.capture() as failed, failed.while_(flag):
        raise ZeroDivisionError
    with pytest.raises(gpu.ClosedError, match="capture failed"):
        failed.launch()
    add(flag, 1)
    assert flag.item() == 2


def test_an_outer_graph_keeps_what_the_inner_one_needs(add):
    total = Foreign(number(0))
    alive = weakref.ref(total)
    with gpu.capture() as inner:
        add(total, 1)
    with gpu.capture() as outer:
        inner.launch()
        inner.launch()
    inner.close()
    del total
    gc.collect()
    outer.launch()
    assert gpu.as_array(alive()).item() == 2
    outer.close()
    gpu.synchronize()
    gpu.synchronize()
    assert alive() is None


def test_a_graph_takes_the_work_of_a_new_capture(add):
    first, second = number(0), number(0)
    with gpu.capture() as graph:
        add(first, 1)
    handle = int(graph.handle)
    graph.launch()
    with gpu.capture() as other:
        add(second, 20)
    assert graph.update(other) and int(graph.handle) == handle
    other.close()
    graph.launch()
    with graph.recapture():
        add(first, 300)
        second.fill(7)
    assert (first.item(), second.item()) == (1, 20)
    graph.launch()
    assert (first.item(), second.item()) == (301, 7)


def test_a_loop_is_updated_too(add):
    left, total = number(3), number(0)
    graphs = []
    for amount in (1, 100):
        with gpu.capture() as graph, graph.while_(left):
            add(total, amount)
            add(left, -1)
        graphs.append(graph)
    graphs[0].update(graphs[1])
    for graph in graphs:
        left.fill(3)
        graph.launch()
    assert total.item() == 600


def test_events_time_each_launch_of_a_graph():
    pause = []
    with gpu.capture() as graph:
        start = gpu.Event().record()
        gpu.current_stream().add_callback(lambda: time.sleep(pause[-1]))
        end = gpu.Event().record()
    with pytest.raises(ValueError, match="has not run"):
        end - start
    for seconds in (0.01, 0.05):
        pause.append(seconds)
        graph.launch()
        assert end - start >= 900 * seconds


def test_a_graph_gives_a_templates_whole_name():
    program = gpu.compile("enum Mode { slow, fast }; template <Mode M> __global__ void step(int*) {}")
    with gpu.capture() as graph:
        program["step<fast>"][1, 1](None)
    assert 'label="step<(Mode)1>\\n' in graph.to_dot()


def test_a_graph_describes_itself(add):
    flag, total = number(0), number(0)
    with gpu.capture() as graph:
        total.fill(0)
        with graph.while_(flag):
            add(total, 1)
        total.copy_to(flag)
    assert repr(graph) == "<Graph of 1 fill, 1 loop, 1 kernel, 1 copy on device 0>"
    dot = graph.to_dot()
    titles = dict(re.findall(r'(\w+) \[label="(\w+)', dot))
    edges = {(titles[tail], titles[head]) for tail, head in re.findall(r"(\w+) -> (\w+)", dot)}
    assert edges == {("fill", "while"), ("while", "add"), ("add", "copy")}
    drawn = [each.text for each in ElementTree.fromstring(graph._repr_svg_()).iter() if each.tag.endswith("text")]
    assert {"fill", "while", "add", "copy", "grid 1, block 1"} <= set(drawn)


@pytest.mark.parametrize("mode", list(driver.CUstreamCaptureMode))
def test_our_work_joins_another_librarys_capture_and_lasts_as_long_as_its_graph(mode):
    raw = gpu.check(driver.cuStreamCreate(driver.CUstream_flags.CU_STREAM_NON_BLOCKING))
    result, dropped, source = number(0), number(0), Foreign(number(5))
    alive, program = weakref.ref(source), gpu.compile(SOURCE)
    assert dropped.address
    gpu.synchronize()

    gpu.check(driver.cuStreamBeginCapture(raw, mode))
    with gpu.as_stream(raw):
        scratch = gpu.as_array(source).copy()
        program["add"][1, 1](scratch, 2)
        scratch.copy_to(result)
        with pytest.raises(gpu.Error, match="capturing"):
            result.item()
    del scratch, source, dropped
    program.close()
    gc.collect()
    graph = gpu.check(driver.cuStreamEndCapture(raw))
    executable = gpu.check(driver.cuGraphInstantiate(graph, 0))
    gpu.check(driver.cuGraphDestroy(graph))
    gpu.synchronize()
    clutter = [number(-1) for _ in range(4)]
    gpu.synchronize()

    gpu.check(driver.cuGraphLaunch(executable, raw))
    gpu.check(driver.cuStreamSynchronize(raw))
    assert (result.item(), [each.item() for each in clutter]) == (7, [-1] * 4) and alive() is not None
    gpu.check(driver.cuGraphExecDestroy(executable))
    gpu.check(driver.cuStreamDestroy(raw))
    for _ in range(1000):  # the driver lets go on a thread of its own
        gpu.synchronize()
        if alive() is None:
            break
        time.sleep(0.005)
    assert alive() is None


@in_new_process(CUDA_SIM_STRICT="1", CUDA_SIM_CHECK="streams")
def test_arrays_are_ready_before_another_library_launches_its_graph():
    from cuda.bindings import driver

    for flags in driver.CUstream_flags:
        with gpu.Device(0):
            raw = gpu.check(driver.cuStreamCreate(flags))
        with gpu.capture() as inner:
            made_inside = gpu.alloc(1, "i4", fill=3)
        made_on_a_stream = gpu.alloc(1, "i4", fill=5, stream=gpu.Stream(non_blocking=True))
        made_by_default = gpu.alloc(1, "i4", fill=7)
        gpu.check(driver.cuStreamBeginCapture(raw, driver.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_GLOBAL))
        with gpu.as_stream(raw):
            inner.launch()
            copies = [each.copy() for each in (made_inside, made_on_a_stream, made_by_default)]
        graph = gpu.check(driver.cuStreamEndCapture(raw))
        gpu.check(driver.cuGraphLaunch(gpu.check(driver.cuGraphInstantiate(graph, 0)), raw))
        gpu.check(driver.cuStreamSynchronize(raw))
        assert [each.item() for each in copies] == [3, 5, 7]


@pytest.mark.parametrize("is_foreign", [False, True])
def test_a_dlpack_producer_may_be_inside_the_capture(add, is_foreign):
    total, stream = number(0), gpu.Stream()
    capsules = [total.__dlpack__(stream=-1) for _ in range(2)]
    gpu.synchronize()

    class LikeTorch:
        __dlpack_device__ = total.__dlpack_device__

        def __dlpack__(self, stream, max_version):
            event = gpu.check(driver.cuEventCreate(driver.CUevent_flags.CU_EVENT_DISABLE_TIMING))
            gpu.check(driver.cuEventRecord(event, capturing))
            gpu.check(driver.cuStreamWaitEvent(stream, event, 0))
            gpu.check(driver.cuEventDestroy(event))
            return capsules.pop()

    def work():
        add(LikeTorch(), 1)
        add(LikeTorch(), 10)
        return number(5).copy()

    with stream:
        capturing = stream.handle
        if is_foreign:
            gpu.check(driver.cuStreamBeginCapture(capturing, driver.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_GLOBAL))
            copy = work()
            graph = gpu.check(driver.cuStreamEndCapture(capturing))
            gpu.check(driver.cuGraphLaunch(gpu.check(driver.cuGraphInstantiate(graph, 0)), capturing))
        else:
            with gpu.capture(stream) as graph:
                copy = work()
            graph.launch()
        assert (total.item(), copy.item()) == (11, 5)
