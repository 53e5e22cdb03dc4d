"""Functions, which belong to a context, and a library's kernels, which stand for one in every context."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ... import ptx
from ..._generated import driver as cu
from ...cdata import Pointer, lasting_text
from ...dispatch import Nullable
from ...errors import CudaError, require
from ...ptx.frontend.layout import round_up
from ..api import entry, entry_for
from ..execution.contexts import check_bank_config, check_cache_config
from ..model.attributes import MAX_THREADS, PORTABLE_SHARED_BYTES, REGISTERS, WARP, attributes
from ..model.handles import Resource
from ..model.machine import Context, Device, current_context, machine, top_context, translated_errors

if TYPE_CHECKING:
    from .modules import Library, Module

REQUIRED_CLUSTER = (
    cu.CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_WIDTH,
    cu.CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_HEIGHT,
    cu.CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_DEPTH,
)


class Entry(Resource):
    """What a function and a kernel have in common."""

    noun = "function or kernel"

    def __init__(self, code: ptx.Kernel) -> None:
        super().__init__()
        self.code = code

    @property
    def warps_by_registers(self) -> int:
        """How many of its warps the registers of a multiprocessor can hold, which they do in four equal parts."""
        return REGISTERS // 4 // round_up(max(self.code.registers, 1) * WARP, 256) * 4

    @property
    def max_threads(self) -> int:
        return min(self.code.max_threads or MAX_THREADS, MAX_THREADS, self.warps_by_registers * WARP)

    def settings(self, device: Device) -> dict[int, int]:
        """Return the attributes that the program has set."""
        raise NotImplementedError

    def in_context(self, context: Context) -> Function:
        raise NotImplementedError

    def attributes(self, device: Device) -> dict[int, int]:
        code = self.code
        return {
            **dict.fromkeys(range(cu.CU_FUNC_ATTRIBUTE_MAX), 0),
            cu.CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK: self.max_threads,
            cu.CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES: code.shared_bytes,
            cu.CU_FUNC_ATTRIBUTE_CONST_SIZE_BYTES: code.const_bytes,
            cu.CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES: code.local_bytes,
            cu.CU_FUNC_ATTRIBUTE_NUM_REGS: code.registers,
            cu.CU_FUNC_ATTRIBUTE_PTX_VERSION: code.target,
            cu.CU_FUNC_ATTRIBUTE_BINARY_VERSION: machine.settings.capability,
            cu.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES: self.max_dynamic_shared(device),
            cu.CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT: cu.CU_SHAREDMEM_CARVEOUT_DEFAULT,
            cu.CU_FUNC_ATTRIBUTE_CLUSTER_SIZE_MUST_BE_SET: code.needs_cluster,
            **dict(zip(REQUIRED_CLUSTER, code.required_cluster or (), strict=False)),
            **self.settings(device),
        }

    def max_dynamic_shared(self, device: Device) -> int:
        default = max(PORTABLE_SHARED_BYTES - self.code.shared_bytes, 0)
        return self.settings(device).get(cu.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, default)

    def get_attribute(self, device: Device, attribute: int) -> int:
        values = self.attributes(device)
        require(attribute in values, f"{attribute} is not a function attribute")
        return values[attribute]

    def check_attribute(self, device: Device, attribute: int, value: int) -> None:
        if attribute == cu.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES:
            limit = attributes(device)["MAX_SHARED_MEMORY_PER_BLOCK_OPTIN"] - self.code.shared_bytes
            require(0 <= value <= limit, f"this kernel can have at most {limit} bytes of dynamic shared memory")
        elif attribute == cu.CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT:
            require(-1 <= value <= 100, "the carveout is a percentage, or -1")
        elif attribute == cu.CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED:
            require(value in (0, 1), "the value must be 0 or 1")
        elif attribute == cu.CU_FUNC_ATTRIBUTE_CLUSTER_SCHEDULING_POLICY_PREFERENCE:
            require(0 <= value <= cu.CU_CLUSTER_SCHEDULING_POLICY_LOAD_BALANCING, f"{value} is not a scheduling policy")
        elif attribute in REQUIRED_CLUSTER:
            reason = "the size of the kernel's clusters was fixed when it was compiled"
            require(not self.code.required_cluster, reason, cu.CUDA_ERROR_NOT_PERMITTED)
            require(value >= 0, "the size of a cluster cannot be negative")
        elif cu.CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_WIDTH <= attribute < cu.CU_FUNC_ATTRIBUTE_MAX:
            raise CudaError(f"function attribute {attribute} is not simulated", cu.CUDA_ERROR_NOT_SUPPORTED, loud=True)
        else:
            raise CudaError(f"function attribute {attribute} cannot be set")


class Function(Entry):
    noun = "function"

    def __init__(self, module: Module, code: ptx.Kernel) -> None:
        super().__init__(code)
        self.module = module
        self.kernel = module.library.kernels[code.name] if module.library else None
        self.own_settings: dict[int, int] = {}

    def settings(self, device: Device) -> dict[int, int]:
        return self.kernel.settings(device) | self.own_settings if self.kernel else self.own_settings

    def in_context(self, context: Context) -> Function:
        require(self.module.context is context, "the function belongs to another context", cu.CUDA_ERROR_INVALID_HANDLE)
        return self


class Kernel(Entry):
    noun = "kernel"

    def __init__(self, library: Library, code: ptx.Kernel) -> None:
        super().__init__(code)
        self.library = library
        self._settings: dict[Device, dict[int, int]] = {}

    def settings(self, device: Device) -> dict[int, int]:
        return self._settings.setdefault(device, {})

    def in_context(self, context: Context) -> Function:
        return self.library.module_in(context).functions[self.code.name]


def as_function(given: Entry) -> Function:
    return given if isinstance(given, Function) else given.in_context(current_context())


@entry
def cuKernelGetFunction(result: Pointer, kernel: Kernel) -> None:
    result.set(kernel.in_context(current_context()).handle)


@entry
def cuKernelGetLibrary(result: Pointer, kernel: Kernel) -> None:
    result.set(kernel.library.handle)


@entry
def cuKernelGetAttribute(value: Pointer, attribute: int, kernel: Kernel, device: Device) -> None:
    value.set(kernel.get_attribute(device, attribute))


@entry
def cuKernelSetAttribute(attribute: int, value: int, kernel: Kernel, device: Device) -> None:
    kernel.check_attribute(device, attribute, value)
    kernel.settings(device)[attribute] = value


@entry
def cuKernelSetCacheConfig(kernel: Kernel, config: int, device: Device) -> None:
    check_cache_config(config)


@entry
def cuFuncGetAttribute(value: Pointer, attribute: int, given: Entry) -> None:
    function = as_function(given)
    value.set(function.get_attribute(function.module.context.device, attribute))


@entry
def cuFuncSetAttribute(given: Entry, attribute: int, value: int) -> None:
    function = as_function(given)
    function.check_attribute(function.module.context.device, attribute, value)
    function.own_settings[attribute] = value


@entry
def cuFuncSetCacheConfig(function: Entry, config: int) -> None:
    check_cache_config(config)


@entry
def cuFuncSetSharedMemConfig(function: Entry, config: int) -> None:
    check_bank_config(config)


@entry
def cuFuncGetModule(result: Pointer, function: Function) -> None:
    result.set(function.module.handle)


@entry_for("cuFuncGetName", "cuKernelGetName")
def get_name(name: Pointer, handle: int) -> None:
    require(handle, "the function is NULL")
    name.set(lasting_text(Entry.lookup(handle).code.name))


def _parameters_of(function: Entry) -> tuple[ptx.Parameter, ...]:
    if isinstance(function, Kernel):
        top_context()  # a GPU's driver loads the kernel there, to find out
    return function.code.parameters


@entry_for("cuFuncGetParamInfo", "cuKernelGetParamInfo")
def get_parameter_info(function: Entry, index: int, offset: Pointer, size: Nullable) -> None:
    parameters = _parameters_of(function)
    require(index < len(parameters), f"the kernel has {len(parameters)} parameters")
    offset.set(parameters[index].offset)
    size.offer(parameters[index].size)


@entry_for("cuFuncGetParamCount", "cuKernelGetParamCount")
def get_parameter_count(function: Entry, count: Pointer) -> None:
    count.set(len(_parameters_of(function)))


@entry
def cuFuncIsLoaded(state: Pointer, function: Function) -> None:
    state.set(cu.CU_FUNCTION_LOADING_STATE_LOADED)


@entry
def cuFuncLoad(function: Function) -> None:
    with translated_errors():
        function.code.prepare(checks=machine.settings.checks)
