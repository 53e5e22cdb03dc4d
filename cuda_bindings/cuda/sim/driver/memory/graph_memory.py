"""Memory that graph nodes allocate and free."""

from __future__ import annotations

from collections.abc import Sequence

from ... import ptx
from ..._generated import driver as cu
from ...cdata import NULL, Pointer, Struct
from ...errors import CudaError, require
from ...ptx.frontend.layout import round_up
from ..api import entry
from ..model import allocations, pages, transfers
from ..model.access import apply_access
from ..model.allocations import GRANULE, Allocation, Kind
from ..model.machine import Context, Device, machine
from ..model.pool import MANAGED, place_of
from ..model.scheduler import Task
from ..model.work import Graph, Work


class GraphAllocation(Allocation):
    """It keeps its address for good, and has memory there between an allocation node and a free."""

    outstanding = False  # whether it will be live once all submitted work is done
    freeing_graphs: tuple[int, ...] = ()  # their serial numbers

    def retire(self) -> None:
        require(self.outstanding, "the graph has not allocated this memory, or it has been freed")
        self.outstanding = False

    def acquire(self) -> None:
        self.release()
        self.charge = 0 if self.managed else round_up(self.size, GRANULE)
        self.device.charge(self.charge)
        self.device.graph_memory += self.charge
        self.device.graph_memory_high = max(self.device.graph_memory_high, self.device.graph_memory)
        pages.fill(self.address, self.size)
        self.activate()

    def free_storage(self) -> None:
        self.device.graph_memory -= self.charge
        pages.discard(self.address, self.size)


class MemoryWork(Work):
    allocation: GraphAllocation


class Allocate(MemoryWork):
    node_type = cu.CU_GRAPH_NODE_TYPE_MEM_ALLOC

    def __init__(
        self, properties: Struct, size: int, readers: int, writers: int, access: Sequence[Struct] = ()
    ) -> None:
        require(size, "the size is 0")
        location_type, ordinal, allocation_type = place_of(properties.location, properties.allocType)
        device, managed = machine.devices[ordinal], allocation_type == MANAGED
        require(size <= device.total_memory, "the device has less memory than that", cu.CUDA_ERROR_OUT_OF_MEMORY)
        address = pages.reserve(size + pages.PAGE)
        own = ptx.EVERYONE if managed else device.access_bit
        self.allocation = GraphAllocation(
            Kind.GRAPH, address, size, device, readers=readers | own, writers=writers | own
        )
        self.allocation.on_host = location_type != cu.CU_MEM_LOCATION_TYPE_DEVICE and not managed
        self.allocation.managed = managed
        self._properties = properties.copy()
        self._access = Pointer.holding("CUmemAccessDesc", access) if access else NULL
        self._access_count = len(access)

    @classmethod
    def from_parameters(cls, parameters: Struct) -> Allocate:
        """Make the work, and write its address into the parameters."""
        properties = parameters.poolProps
        require(not properties.handleTypes, "the memory of a graph cannot be shared")
        access = Pointer("CUmemAccessDesc", parameters.accessDescs).read(parameters.accessDescCount)
        work = cls(properties, parameters.bytesize, *apply_access(0, 0, access), access)
        parameters.dptr = work.allocation.address
        return work

    def check_launch(self, flags: int) -> None:
        reason = "the memory of the last launch has not been freed: free it, or instantiate with AUTO_FREE_ON_LAUNCH"
        require(not self.allocation.outstanding or flags & cu.CUDA_GRAPH_INSTANTIATE_FLAG_AUTO_FREE_ON_LAUNCH, reason)

    def schedule(self, context: Context, after: list[Task]) -> Task:
        self.allocation.outstanding = True
        return super().schedule(context, after)

    def run(self) -> None:
        self.allocation.acquire()
        transfers.note_lifetime("allocates", self.allocation, self.added_at)

    def describe(self, parameters: Struct) -> None:
        parameters.update(
            poolProps=self._properties,
            accessDescs=self._access.address,
            accessDescCount=self._access_count,
            bytesize=self.allocation.size,
            dptr=self.allocation.address,
        )


class Free(MemoryWork):
    node_type = cu.CU_GRAPH_NODE_TYPE_MEM_FREE

    def __init__(self, address: int) -> None:
        allocation = allocations.starting_at(address, Kind.GRAPH)
        assert isinstance(allocation, GraphAllocation)
        self.allocation = allocation

    def join(self, graph: Graph) -> None:
        require(graph.serial not in self.allocation.freeing_graphs, "the graph already frees this memory")
        self.allocation.freeing_graphs += (graph.serial,)

    def schedule(self, context: Context, after: list[Task]) -> Task:
        self.allocation.outstanding = False
        return super().schedule(context, after)

    def run(self) -> None:
        transfers.free_in_order(self.allocation, self.added_at)

    def describe(self, parameters: Struct) -> None:
        parameters.dptr = self.allocation.address


_HIGH_WATER_MARKS = (cu.CU_GRAPH_MEM_ATTR_USED_MEM_HIGH, cu.CU_GRAPH_MEM_ATTR_RESERVED_MEM_HIGH)


@entry
def cuDeviceGetGraphMemAttribute(device: Device, attribute: int, value: int) -> None:
    if attribute in _HIGH_WATER_MARKS:
        Pointer("Q", value).set(device.graph_memory_high)
    elif attribute in (cu.CU_GRAPH_MEM_ATTR_USED_MEM_CURRENT, cu.CU_GRAPH_MEM_ATTR_RESERVED_MEM_CURRENT):
        Pointer("Q", value).set(device.graph_memory)
    else:
        raise CudaError(f"{attribute} is not an attribute of graph memory")


@entry
def cuDeviceSetGraphMemAttribute(device: Device, attribute: int, value: int) -> None:
    resets = attribute in _HIGH_WATER_MARKS and Pointer("Q", value).get() == 0
    require(resets, "only a high-water mark can be set, and only to 0")
    device.graph_memory_high = device.graph_memory


@entry
def cuDeviceGraphMemTrim(device: Device) -> None:
    """Graph memory goes back as soon as it is freed, so none is ever left to trim."""
