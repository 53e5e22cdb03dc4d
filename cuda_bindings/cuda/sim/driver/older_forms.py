"""Earlier forms of calls whose arguments or meaning have since changed. Those that have not changed need no code."""

from __future__ import annotations

from .._generated import driver as cu
from ..cdata import NULL, Pointer, Struct, write_text
from ..dispatch import Nullable
from ..errors import CudaError, require
from .api import entry, entry_for
from .execution import contexts, stream_capture, system
from .graphs import executable_graphs, typed_graph_nodes
from .graphs.executable_graphs import Executable
from .memory import memory_management
from .model.machine import Device
from .model.stream import Stream
from .model.work import Graph, Node


@entry_for("cuGetProcAddress", needs_init=False)
def get_proc_address(name: str, address: Pointer, version: int, flags: int) -> None:
    found = Pointer.zeroed("Q")
    system.get_proc_address(name, found, version, flags, NULL)
    require(found.get(), f"there is no {name} at version {version}", cu.CUDA_ERROR_NOT_FOUND)
    address.set(found.get())


@entry
def cuDeviceTotalMem(size: Pointer, device: Device) -> None:
    size.set(min(device.total_memory, 2**32 - 1))


@entry
def cuDevicePrimaryCtxSetFlags(device: Device, flags: int) -> None:
    require(not device.primary.active, "the primary context is active", cu.CUDA_ERROR_PRIMARY_CONTEXT_ACTIVE)
    contexts.cuDevicePrimaryCtxSetFlags_v2(device, flags)


@entry
def cuMemAllocHost(result: Pointer, size: int) -> None:
    memory_management.cuMemAllocHost_v2(result, size)


@entry
def cuStreamBeginCapture(stream: Stream) -> None:
    stream_capture.cuStreamBeginCapture_v2(stream, cu.CU_STREAM_CAPTURE_MODE_GLOBAL)


@entry
def cuStreamGetCaptureInfo(stream: Stream, status: Pointer, serial: Nullable) -> None:
    stream_capture.cuStreamGetCaptureInfo_v2(stream, status, serial, NULL, NULL, NULL)


@entry_for("cuGraphInstantiate", "cuGraphInstantiate_v2")
def instantiate(result: Pointer, graph: Graph, culprit: Nullable, log: Nullable, log_size: int) -> None:
    culprit.offer(0)
    message = ""
    try:
        executable_graphs.cuGraphInstantiateWithFlags(result, graph, 0)
    except CudaError as error:
        message = str(error)
        raise
    finally:
        if log:
            write_text(log.address, log_size, message)


@entry
def cuGraphExecUpdate(executable: Executable, graph: Graph, culprit: Nullable, result: Nullable) -> None:
    info = Struct.new("CUgraphExecUpdateResultInfo")
    try:
        executable_graphs.cuGraphExecUpdate_v2(executable, graph, info)
    finally:
        culprit.offer(info.errorNode)
        result.offer(info.result)


def _kernel_parameters(older: Struct | bytes = b"") -> Struct:
    """The earlier struct is the start of the later one, which adds a kernel and its context."""
    parameters = Struct.new("CUDA_KERNEL_NODE_PARAMS_v2")
    parameters.assign(older)
    return parameters


@entry
def cuGraphAddKernelNode(result: Pointer, graph: Graph, dependencies: Nullable, count: int, given: Struct) -> None:
    typed_graph_nodes.cuGraphAddKernelNode_v2(result, graph, dependencies, count, _kernel_parameters(given))


@entry
def cuGraphKernelNodeGetParams(node: Node, parameters: Struct) -> None:
    later = _kernel_parameters()
    typed_graph_nodes.cuGraphKernelNodeGetParams_v2(node, later)
    parameters.assign(later)


@entry
def cuGraphKernelNodeSetParams(node: Node, given: Struct) -> None:
    typed_graph_nodes.cuGraphKernelNodeSetParams_v2(node, _kernel_parameters(given))


@entry
def cuGraphExecKernelNodeSetParams(executable: Executable, node: Node, given: Struct) -> None:
    typed_graph_nodes.cuGraphExecKernelNodeSetParams_v2(executable, node, _kernel_parameters(given))
