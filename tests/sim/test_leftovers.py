"""A call that fails, or a capture that is given up, keeps nothing."""

import threading

import pytest

from support.device import cu, fails, host_function, new_stream, struct

pytestmark = [pytest.mark.cuda_sim, pytest.mark.usefixtures("context")]


def give_an_object_to(graph):
    """Return an event that is set when the last graph has let go of a new user object."""
    destroyed, flags = threading.Event(), cu.CU_USER_OBJECT_NO_DESTRUCTOR_SYNC
    user_object = cu.cuUserObjectCreate(0, host_function(lambda _: destroyed.set()), 1, flags)
    cu.cuGraphRetainUserObject(graph, user_object, 1, cu.CU_GRAPH_USER_OBJECT_MOVE)
    return destroyed


def test_a_refused_child_graph_node_keeps_no_clone():
    parent, child = cu.cuGraphCreate(0), cu.cuGraphCreate(0)
    destroyed, foreign = give_an_object_to(child), cu.cuGraphAddEmptyNode(child, None, 0)
    with fails("INVALID_VALUE"):
        cu.cuGraphAddChildGraphNode(parent, [foreign], 1, child)
    cu.cuGraphDestroy(child)
    assert destroyed.wait(10)


def test_the_graph_of_a_capture_goes_with_its_stream():
    stream = new_stream()
    cu.cuStreamBeginCapture(stream, cu.CU_STREAM_CAPTURE_MODE_RELAXED)
    destroyed = give_an_object_to(cu.cuStreamGetCaptureInfo(stream)[2])
    cu.cuStreamDestroy(stream)
    assert destroyed.wait(10)


def test_a_graph_that_the_program_gave_to_a_capture_stays():
    stream, graph = new_stream(), cu.cuGraphCreate(0)
    cu.cuStreamBeginCaptureToGraph(stream, graph, None, None, 0, cu.CU_STREAM_CAPTURE_MODE_RELAXED)
    cu.cuStreamDestroy(stream)
    cu.cuGraphDestroy(graph)


def test_an_update_keeps_the_objects_of_a_child_graph():
    def nested():
        parent, child = cu.cuGraphCreate(0), cu.cuGraphCreate(0)
        destroyed = give_an_object_to(child)
        cu.cuGraphAddChildGraphNode(parent, None, 0, child)
        cu.cuGraphDestroy(child)
        return parent, destroyed

    (first, _), (second, destroyed) = nested(), nested()
    executable = cu.cuGraphInstantiate(first, 0)
    cu.cuGraphExecUpdate(executable, second)
    cu.cuGraphDestroy(second)
    assert not destroyed.wait(0.2)
    cu.cuGraphExecDestroy(executable)
    assert destroyed.wait(10)


def test_a_conditional_handle_goes_with_its_graph_and_executable(context):
    free, graph = cu.cuMemGetInfo()[0], cu.cuGraphCreate(0)
    cu.cuGraphConditionalHandleCreate(graph, context, 0, 0)
    executable = cu.cuGraphInstantiate(graph, 0)
    cu.cuGraphDestroy(graph)
    assert cu.cuMemGetInfo()[0] < free
    cu.cuGraphExecDestroy(executable)
    cu.cuCtxSynchronize()
    assert cu.cuMemGetInfo()[0] == free


def test_a_pool_reserves_nothing_for_an_allocation_that_fails():
    place = {"location__type": cu.CU_MEM_LOCATION_TYPE_HOST_NUMA, "allocType": cu.CU_MEM_ALLOCATION_TYPE_PINNED}
    pool = cu.cuMemPoolCreate(struct(cu.CUmemPoolProps, **place))
    with fails("OUT_OF_MEMORY"):
        cu.cuMemAllocFromPoolAsync(1 << 60, pool, 0)
    assert int(cu.cuMemPoolGetAttribute(pool, cu.CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT)) == 0
    cu.cuMemPoolDestroy(pool)
