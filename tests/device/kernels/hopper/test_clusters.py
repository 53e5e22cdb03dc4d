"""Clusters: their registers, barrier, sizes and occupancy, and the shared memory of other blocks."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from support import hopper
from support.device import Arguments, attribute, cu, download, fails, new_stream, struct, upload
from support.hopper import build, configuration, run
from support.ptx_device import ints

pytestmark = pytest.mark.usefixtures("context")


def test_registers():
    axes = [
        f"{name}.{axis}" for name in ("clusterid", "nclusterid", "cluster_ctaid", "cluster_nctaid") for axis in "xyz"
    ]
    names = [*axes, "cluster_ctarank", "cluster_nctarank"]
    function = build(f"""KERNEL(int (*out)[4][6][15]) {{
        int *own = out[blockIdx.z][blockIdx.y][blockIdx.x];
        {"".join(f'*own++ = SPECIAL("{name}");' for name in names)}
        asm("{{ .reg .pred p; mov.pred p, %%is_explicit_cluster; selp.u32 %0, 1, 0, p; }}" : "=r"(*own));
    }}""")
    grid = np.array([6, 4, 2])
    for cluster in (None, (3, 1, 2), (2, 4, 1)):
        shape = np.array(cluster or (1, 1, 1))
        (out,) = run(function, grid, 1, ints(2, 4, 6, 15), cluster=cluster)
        for z, y, x in np.ndindex(2, 4, 6):
            outer, inner = np.divmod([x, y, z], shape)
            rank = np.ravel_multi_index(inner[::-1], shape[::-1])
            assert out[z, y, x].tolist() == [*outer, *grid // shape, *inner, *shape, rank, shape.prod(), bool(cluster)]


def test_blocks_use_each_others_shared_memory():
    function = build("""KERNEL(int (*out)[5][64]) {
        __shared__ int cells[64], inbox[64], total;
        unsigned t = threadIdx.x, next = (SPECIAL("cluster_ctarank") + 1) % 4;
        cells[t] = 100 * blockIdx.x + t;
        if (!t) total = 0;
        CLUSTER_SYNC;
        int *theirs = (int *)__cluster_map_shared_rank(cells, next), (&own)[5][64] = out[blockIdx.x];
        own[0][t] = theirs[63 - t];
        own[1][t] = __cluster_query_shared_rank(theirs) + 10 * __isClusterShared(theirs) + 100 * __isCtaShared(theirs);
        asm volatile("ld.shared::cluster.u32 %0, [%1];" : "=r"(own[2][t]) : "r"(in_block(cells + t, 3)) : "memory");
        PTX("st.shared::cluster.u32 [%0], %1;" :: "r"(in_block(inbox + t, next)), "r"(blockIdx.x));
        PTX("red.shared::cluster.add.u32 [%0], 1;" :: "r"(in_block(&total, 0)));
        atomicAdd((int *)__cluster_map_shared_rank(&total, 2), 2);
        CLUSTER_SYNC;
        own[3][t] = inbox[t], own[4][t] = total;
    }""")
    (out,), t = run(function, 12, 64, ints(12, 5, 64), cluster=4), np.arange(64)
    for block, (first, rank) in enumerate(divmod(block, 4) for block in range(12)):
        following, previous = (4 * first + (rank + step) % 4 for step in (1, -1))
        rows = 100 * following + 63 - t, following % 4 + 10, 400 * first + 300 + t, previous, [256, 0, 512, 0][rank]
        assert_array_equal(out[block], np.broadcast_arrays(*rows))


def test_the_barrier_is_split_and_ignores_threads_that_have_exited():
    function = build("""KERNEL(int *out) {
        __shared__ int value;
        unsigned rank = SPECIAL("cluster_ctarank");
        if (threadIdx.x >= 32 * (rank + 1)) return;
        for (int round = 0, seen = rank; round < 5; ++round) {
            if (!threadIdx.x) value = seen + 10;
            PTX("barrier.cluster.arrive.release;" ::);
            atomicAdd(out + 3, 1);
            PTX("barrier.cluster.wait.acquire;" ::);
            seen = *(int *)__cluster_map_shared_rank(&value, (rank + 1) % 3);
            if (!threadIdx.x) out[rank] = seen;
            CLUSTER_SYNC;
        }
    }""")
    assert run(function, 3, 96, ints(4), cluster=3)[0].tolist() == [52, 50, 51, 5 * 192]


def test_asynchronous_stores_and_copies_report_to_another_blocks_barrier():
    function = build("""KERNEL(int (*out)[16]) {
        __shared__ alignas(16) int inbox[16], outbox[4];
        __shared__ Barrier barrier, ready;
        unsigned other = SPECIAL("cluster_ctarank") ^ 1, to = in_block(inbox, other), at = in_block(&barrier, other);
        for (int i = 0; i < 16; ++i) inbox[i] = 5, outbox[i % 4] = 10 * blockIdx.x + i % 4;
        barrier.expect(52);
        PTX("mbarrier.init.shared.b64 [%0], 1; fence.mbarrier_init.release.cluster;" :: "r"(shared(&ready)));
        CLUSTER_SYNC;
        #define SIGNALS "mbarrier::complete_tx::bytes"
        PTX("st.async.shared::cluster." SIGNALS ".v4.b32 [%0], {1, 2, 3, %2}, [%1];"
            "red.async.relaxed.cluster.shared::cluster." SIGNALS ".add.u32 [%0+16], 7, [%1];"
            "cp.async.bulk.shared::cluster.shared::cta." SIGNALS " [%0+32], [%3], 16, [%1];"
            "cp.reduce.async.bulk.shared::cluster.shared::cta." SIGNALS ".max.s32 [%0+48], [%3], 16, [%1];"
            :: "r"(to), "r"(at), "r"(blockIdx.x), "r"(shared(outbox)));
        barrier.wait();
        for (int i = 0; i < 16; ++i) out[blockIdx.x][i] = inbox[i];
        PTX("mbarrier.arrive.release.cluster.shared::cluster.b64 _, [%0];" :: "r"(in_block(&ready, other)));
        ready.wait();
        CLUSTER_SYNC;
    }""")
    assert run(function, 2, 1, ints(2, 16), cluster=2)[0].tolist() == [
        [1, 2, 3, 1, 12, 5, 5, 5, 10, 11, 12, 13, 10, 11, 12, 13],
        [1, 2, 3, 0, 12, 5, 5, 5, 0, 1, 2, 3, 5, 5, 5, 5],
    ]


SIZES = """extern "C" {
__global__ void __cluster_dims__(2, 1, 1) fixed(int *out) { out[blockIdx.x] = SPECIAL("cluster_nctarank"); }
__global__ void any_size(int *out) { out[blockIdx.x] = SPECIAL("cluster_nctarank"); }
}"""


def required(function):
    names = [f"CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_{side}" for side in ("WIDTH", "HEIGHT", "DEPTH")]
    return [cu.cuFuncGetAttribute(getattr(cu, name), function) for name in names]


def test_a_size_from_the_source_or_from_attributes_is_required():
    fixed, any_size = (build(SIZES, name=name) for name in ("fixed", "any_size"))
    assert (required(fixed), required(any_size)) == ([2, 1, 1], [0, 0, 0])
    for side, size in (("WIDTH", 4), ("HEIGHT", 1), ("DEPTH", 1)):
        cu.cuFuncSetAttribute(any_size, getattr(cu, f"CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_{side}"), size)
    for function, size in ((fixed, 2), (any_size, 4)):
        assert run(function, 8, 1, ints(8))[0].tolist() == [size] * 8
        for grid, cluster in ((8, 8), (7, None)):
            with fails("INVALID_CLUSTER_SIZE"):
                run(function, grid, 1, ints(8), cluster=cluster)
    with fails("NOT_PERMITTED"):
        cu.cuFuncSetAttribute(fixed, cu.CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_WIDTH, 4)


def test_an_explicit_cluster_needs_a_size():
    hopper.require_capability(90)
    function = hopper.load(".version 8.0\n.target sm_90\n.address_size 64\n.entry kernel() .explicitcluster { ret; }")
    assert cu.cuFuncGetAttribute(cu.CU_FUNC_ATTRIBUTE_CLUSTER_SIZE_MUST_BE_SET, function) == 1
    run(function, 2, 1, cluster=2)
    with fails("INVALID_CLUSTER_SIZE"):
        run(function, 2, 1)


def test_occupancy():
    fixed, any_size = (build(SIZES, name=name) for name in ("fixed", "any_size"))
    assert cu.cuOccupancyMaxPotentialClusterSize(any_size, configuration(16, 256)) == 8
    assert cu.cuOccupancyMaxPotentialClusterSize(fixed, configuration(16, 256)) == 2
    blocks = cu.cuOccupancyMaxActiveBlocksPerMultiprocessor(any_size, 256, 0) * attribute("MULTIPROCESSOR_COUNT")
    for size in (2, 8):
        assert (
            blocks / 2
            < size * cu.cuOccupancyMaxActiveClusters(any_size, configuration(16, 256, cluster=size))
            <= blocks
        )
    with fails("INVALID_CLUSTER_SIZE"):
        cu.cuOccupancyMaxActiveClusters(any_size, configuration(16, 256))


def test_a_programmatic_launch_waits_where_it_says_and_is_captured_as_such():
    function = build("""KERNEL(int *value) {
        PTX("griddepcontrol.launch_dependents; griddepcontrol.wait;" ::);
        *value = *value * 2 + 1;
    }""")
    value, stream = upload([0]), new_stream()
    name = cu.CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION
    early = struct(cu.CUlaunchAttribute, id=name, value__programmaticStreamSerializationAllowed=1)
    arguments = Arguments(value)

    def launch_twice():
        for _ in range(2):
            cu.cuLaunchKernelEx(configuration(1, 1, early, stream=stream), function, arguments.address, 0)

    launch_twice()
    cu.cuStreamBeginCapture(stream, cu.CU_STREAM_CAPTURE_MODE_GLOBAL)
    launch_twice()
    graph = cu.cuStreamEndCapture(stream)
    cu.cuGraphLaunch(cu.cuGraphInstantiate(graph, 0), stream)
    cu.cuStreamSynchronize(stream)
    assert download(value) == [15]
    get_edges = cu.cuGraphGetEdges if cu.CUDA_VERSION >= 13000 else cu.cuGraphGetEdges_v2
    (edge,) = get_edges(graph, 1)[2]
    assert (edge.type, edge.from_port) == (
        cu.CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC,
        cu.CU_GRAPH_KERNEL_NODE_PORT_PROGRAMMATIC,
    )


def test_clusters_take_over_the_work_of_those_that_they_cancel():
    hopper.require_capability(100)
    function = build("""KERNEL(int *visits) {
        __shared__ alignas(16) uint4 response;
        __shared__ Barrier barrier;
        for (unsigned x = blockIdx.x, more = 1; more;) {
            ++visits[x];
            barrier.expect(16);
            PTX("clusterlaunchcontrol.try_cancel.async.shared::cta.mbarrier::complete_tx::bytes.b128 [%0], [%1];"
                :: "r"(shared(&response)), "r"(shared(&barrier)));
            barrier.wait();
            asm volatile("{ .reg .b128 r; .reg .pred p; ld.shared.b128 r, [%2]; mbarrier.inval.shared.b64 [%3];"
                "clusterlaunchcontrol.query_cancel.is_canceled.pred.b128 p, r; selp.u32 %1, 1, 0, p;"
                "@p clusterlaunchcontrol.query_cancel.get_first_ctaid::x.b32.b128 %0, r; }"
                : "+r"(x), "=r"(more) : "r"(shared(&response)), "r"(shared(&barrier)) : "memory");
        }
    }""")
    assert_array_equal(run(function, 20000, 1, ints(20000))[0], 1)
