import enum
from typing import Any, Literal, SupportsIndex, TypeAlias

from .._execution.core import ContextState, Resource, Stream, StreamLike
from .._memory import Array
from .._signature.parameter import Parameter
from .function import Function
from .kernel import Kernel
from .module import Module
from .timing import Timing

Dimensions: TypeAlias = SupportsIndex | tuple[SupportsIndex, ...] | list[int]

class Conversion(enum.IntEnum):
    IN_PYTHON = 0
    POINTER = 1
    INTEGER = 2
    FLOAT = 3
    DOUBLE = 4

class FunctionBase:
    handle: int
    context: ContextState
    module: Module
    parameters: tuple[Parameter, ...]
    shared_limit: int
    def __init__(
        self,
        handle: int,
        module: Module,
        parameters: tuple[Parameter, ...],
        plans: list[tuple[Conversion, int, int, int, bool]],
    ) -> None: ...

class Needs:
    def as_array(self, value: object) -> Array | None: ...
    def upload(self, data: bytes) -> int: ...
    def address_of(self, array: Array) -> int: ...
    def add(self, need: Array | Resource) -> bool: ...

class KernelBase:
    def _remember(self, function: Function | None) -> None: ...
    def __getitem__(
        self,
        configuration: tuple[Dimensions, Dimensions]
        | tuple[Dimensions, Dimensions, StreamLike | Literal[0] | None]
        | tuple[Dimensions, Dimensions, StreamLike | Literal[0] | None, SupportsIndex],
    ) -> Launch: ...
    def _configure(
        self,
        grid: Dimensions,
        block: Dimensions,
        stream: StreamLike | None,
        shared_bytes: SupportsIndex,
        cooperative: bool,
        cluster: Dimensions | None,
        programmatic: bool,
        priority: int | None,
    ) -> Launch: ...

class Launch:
    @property
    def kernel(self) -> Kernel: ...
    @property
    def grid(self) -> tuple[int, int, int]: ...
    @property
    def block(self) -> tuple[int, int, int]: ...
    @property
    def cluster(self) -> tuple[int, int, int] | None: ...
    @property
    def stream(self) -> Stream | None: ...
    @property
    def shared_bytes(self) -> int: ...
    @property
    def cooperative(self) -> bool: ...
    @property
    def programmatic(self) -> bool: ...
    @property
    def priority(self) -> int | None: ...
    def time(self, *arguments: Any, repeat: int = 20, warmup: int = 3) -> Timing: ...
    def __call__(self, *arguments: Any) -> None: ...
