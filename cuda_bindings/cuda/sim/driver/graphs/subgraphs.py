"""The work of child-graph and conditional nodes."""

from __future__ import annotations

from ..._generated import driver as cu
from ...cdata import Pointer, Struct
from ...errors import CudaError, require, require_flags
from ...threads import exclusively
from ..api import entry
from ..memory.graph_memory import MemoryWork
from ..model.allocations import Allocation, Kind
from ..model.machine import Context, context_or_current
from ..model.scheduler import Style, Task, scheduler
from ..model.work import Graph, Node, UserObject, Work

_ALLOWED_IN_BODY = (
    cu.CU_GRAPH_NODE_TYPE_KERNEL,
    cu.CU_GRAPH_NODE_TYPE_MEMCPY,
    cu.CU_GRAPH_NODE_TYPE_MEMSET,
    cu.CU_GRAPH_NODE_TYPE_GRAPH,
    cu.CU_GRAPH_NODE_TYPE_EMPTY,
    cu.CU_GRAPH_NODE_TYPE_CONDITIONAL,
)


def check_clonable(graph: Graph) -> None:
    clonable = not any(isinstance(node.work, MemoryWork | Conditional) for node in graph.all_nodes())
    require(clonable, "a graph with memory or conditional nodes cannot be cloned", cu.CUDA_ERROR_NOT_SUPPORTED)


class Child(Work):
    node_type = cu.CU_GRAPH_NODE_TYPE_GRAPH

    def __init__(self, graph: Graph) -> None:
        self.graph = graph

    @staticmethod
    def of(graph: Graph, ownership: int = cu.CU_GRAPH_CHILD_GRAPH_OWNERSHIP_CLONE) -> Child:
        if ownership == cu.CU_GRAPH_CHILD_GRAPH_OWNERSHIP_MOVE:
            require(not graph.owner, "the graph already belongs to a node")
            return Child(graph)
        require(ownership == cu.CU_GRAPH_CHILD_GRAPH_OWNERSHIP_CLONE, "the ownership is not valid")
        check_clonable(graph)
        return Child(graph.clone())

    @property
    def graphs(self) -> tuple[Graph, ...]:
        return (self.graph,)

    def cloned(self) -> Work:
        return Child(self.graph.clone())

    def schedule(self, context: Context, after: list[Task]) -> Task:
        return self.graph.schedule(context, after)

    def describe(self, parameters: Struct) -> None:
        parameters.graph = self.graph.handle


class Condition(UserObject):
    """What a conditional handle stands for. The handle is the address of the value, so that kernels can store it.

    It lasts as long as its graph, or an instantiation of that.
    """

    def __init__(self, graph: Graph, context: Context, default: int | None) -> None:
        self.graph = graph
        self.context = context
        self.default = default
        self.used = False
        self.storage = Allocation.create(Kind.VARIABLE, 4, context, label="conditional handle")
        self.value = Pointer("I", self.storage.address)
        self.value.set(0)
        super().__init__(0, 0, references=0)
        graph.retain(self, 1)

    def destruct(self) -> None:
        if _conditions.get(self.value.address) is self:
            del _conditions[self.value.address]
        self.storage.destroy()

    def reset(self) -> None:
        if self.default is not None and self.storage.live:
            self.value.set(self.default)


_conditions: dict[int, Condition] = {}


class Conditional(Work):
    node_type = cu.CU_GRAPH_NODE_TYPE_CONDITIONAL
    style = Style.DEVICE
    context: Context

    def __init__(self, condition: Condition, kind: int, bodies: tuple[Graph, ...]) -> None:
        self.condition = condition
        self.context = condition.context
        self.kind = kind
        self.bodies = bodies
        self._handles = Pointer.holding("Q", [body.handle for body in bodies])

    @staticmethod
    def from_parameters(given: Struct) -> Conditional:
        """Make the work, and write its bodies into the parameters."""
        condition = _conditions.get(given.handle)
        if not condition or condition.used or not condition.storage.live:
            raise CudaError("the conditional handle is not valid, or another node has it")
        most = {cu.CU_GRAPH_COND_TYPE_IF: 2, cu.CU_GRAPH_COND_TYPE_WHILE: 1, cu.CU_GRAPH_COND_TYPE_SWITCH: 1 << 16}
        require(0 < given.size <= most.get(given.type, 0), "that kind of conditional node cannot have that many bodies")
        work = Conditional(condition, given.type, tuple(Graph() for _ in range(given.size)))
        work.describe(given)
        return work

    @property
    def graphs(self) -> tuple[Graph, ...]:
        return self.bodies

    def join(self, graph: Graph) -> None:
        while graph is not self.condition.graph and isinstance(graph.owner, Node):
            graph = graph.owner.graph
        if graph is not self.condition.graph:
            for body in self.bodies:
                body.destroy()
            raise CudaError("the conditional handle was made for another graph, which does not contain this one")
        self.condition.used = True

    def cloned(self) -> Work:
        return Conditional(self.condition, self.kind, tuple(body.clone() for body in self.bodies))

    def check_bodies(self) -> None:
        for body in self.bodies:
            allowed = all(node.work.node_type in _ALLOWED_IN_BODY for node in body.all_nodes())
            require(allowed, "the body of a conditional node holds a kind of node that it may not")

    def schedule(self, context: Context, after: list[Task]) -> Task:
        # The bodies are read now, because an update must not change a launch that is already submitted.
        plan = _Plan(self)
        return scheduler.submit(self.context, after, plan.run, self.style)

    def describe(self, parameters: Struct) -> None:
        parameters.update(
            handle=self.condition.value.address,
            type=self.kind,
            size=len(self.bodies),
            phGraph_out=self._handles.address,
            ctx=self.context.handle,
        )

    def update_result(self, replacement: Work) -> int:
        assert isinstance(replacement, Conditional)
        same = (self.kind, len(self.bodies)) == (replacement.kind, len(replacement.bodies))
        return cu.CU_GRAPH_EXEC_UPDATE_SUCCESS if same else cu.CU_GRAPH_EXEC_UPDATE_ERROR_PARAMETERS_CHANGED


class _Plan(Work):
    """A conditional node with each body flattened into a list, which one thread runs."""

    style = Style.DEVICE

    def __init__(self, conditional: Conditional) -> None:
        self._condition, self._kind = conditional.condition, conditional.kind
        self.bodies = [_flatten(body) for body in conditional.graphs]

    def run(self) -> None:
        value, context = self._condition.value, self._condition.context
        if self._kind == cu.CU_GRAPH_COND_TYPE_WHILE:
            while value.get() and not context.error:
                self._run_body(0)
        else:
            self._run_body(value.get() if self._kind == cu.CU_GRAPH_COND_TYPE_SWITCH else int(not value.get()))

    def _run_body(self, index: int) -> None:
        for work in self.bodies[index] if index < len(self.bodies) else ():
            if work.style is Style.DEVICE:
                work.run()
            else:
                exclusively(work.run)


def _flatten(graph: Graph) -> list[Work]:
    steps: list[Work] = []
    for node in graph.in_order():
        if isinstance(node.work, Child):
            steps += _flatten(node.work.graph)
        elif node.enabled:
            steps.append(_Plan(node.work) if isinstance(node.work, Conditional) else node.work)
    return steps


@entry
def cuGraphConditionalHandleCreate(result: Pointer, graph: Graph, context: int, default: int, flags: int) -> None:
    require_flags(flags, cu.CU_GRAPH_COND_ASSIGN_DEFAULT)
    condition = Condition(graph, context_or_current(context), default if flags else None)
    _conditions[condition.value.address] = condition
    result.set(condition.value.address)
