"""Primary and created contexts, the stack of each thread, limits and peer access."""

from __future__ import annotations

import weakref

from ..._generated import driver as cu
from ...cdata import Pointer, Struct
from ...dispatch import Nullable
from ...errors import CudaError, require, require_flags
from ...ptx.frontend.layout import round_up
from ..api import entry, entry_for
from ..model.attributes import STREAM_PRIORITIES, attributes
from ..model.captures import forbid_while_capturing_in
from ..model.green_context import GreenContext
from ..model.machine import Context, Device, caller, context_or_current, current_context, machine, top_context

_MAX_STACK_BYTES = 512 << 10
_attachments: weakref.WeakKeyDictionary[Context, int] = weakref.WeakKeyDictionary()  # users besides its creator


def retain_primary(device: Device) -> Context:
    device.primary.activate()
    device.primary_users += 1
    return device.primary


def context_or_green(handle: int) -> Context | GreenContext:
    """Return what a CUcontext stands for, for the calls that tell a green context from the primary one."""
    return GreenContext.find(handle) or Context.lookup(handle)


def synchronise(given: Context | GreenContext) -> None:
    context = given.underlying.check()
    forbid_while_capturing_in(context)
    context.wait(given.unfinished)


def make_current(context: Context | GreenContext) -> None:
    caller.contexts[-1:] = [context]


def _check_flags(flags: int) -> None:
    require_flags(flags, cu.CU_CTX_FLAGS_MASK)
    require((flags & cu.CU_CTX_SCHED_MASK).bit_count() <= 1, "the flags ask for more than one way of scheduling")


@entry
def cuDevicePrimaryCtxRetain(result: Pointer, device: Device) -> None:
    result.set(retain_primary(device).handle)


@entry
def cuDevicePrimaryCtxRelease_v2(device: Device) -> None:
    if device.primary_users == 1:
        device.primary.finish_work()  # first, because another thread may retain it during the wait
    require(device.primary_users, "the primary context is not retained", cu.CUDA_ERROR_INVALID_CONTEXT)
    if device.primary_users == 1:
        device.primary.reset()
    device.primary_users -= 1


@entry
def cuDevicePrimaryCtxReset_v2(device: Device) -> None:
    device.primary.reset()
    device.primary.flags = 0


@entry
def cuDevicePrimaryCtxSetFlags_v2(device: Device, flags: int) -> None:
    _check_flags(flags)
    device.primary.flags = flags


@entry
def cuDevicePrimaryCtxGetState(device: Device, flags: Pointer, active: Pointer) -> None:
    flags.set(device.primary.flags)
    active.set(device.primary.active)


@entry
def cuCtxCreate_v2(result: Pointer, flags: int, device: Device) -> None:
    _check_flags(flags)
    caller.contexts.append(Context(device, flags))
    result.set(caller.contexts[-1].handle)


@entry
def cuCtxCreate_v3(result: Pointer, affinities: int, count: int, flags: int, device: Device) -> None:
    require(not (affinities and count), "execution affinity is not simulated", cu.CUDA_ERROR_UNSUPPORTED_EXEC_AFFINITY)
    cuCtxCreate_v2(result, flags, device)


@entry
def cuCtxCreate_v4(result: Pointer, parameters: Struct | None, flags: int, device: Device) -> None:
    given = parameters or Struct.new("CUctxCreateParams")
    require(not given.cigParams, "sharing with graphics is not simulated", cu.CUDA_ERROR_NOT_SUPPORTED)
    cuCtxCreate_v3(result, given.execAffinityParams, given.numExecAffinityParams, flags, device)


@entry
def cuCtxDestroy_v2(handle: int) -> None:
    require(handle, "the context is NULL")
    context = Context.lookup(handle)
    reason = "a primary context is released or reset, not destroyed"
    require(context is not context.device.primary, reason, cu.CUDA_ERROR_INVALID_CONTEXT)
    context.reset()
    context.destroy()
    if caller.contexts[-1:] == [context]:
        caller.contexts.pop()


@entry
def cuCtxAttach(result: Pointer, flags: int) -> None:
    require_flags(flags, 0)
    context = top_context()
    _attachments[context] = _attachments.get(context, 0) + 1
    cuCtxGetCurrent(result)


@entry
def cuCtxDetach(context: Context) -> None:
    require(context is top_context(), "the context is not current", cu.CUDA_ERROR_INVALID_CONTEXT)
    if _attachments.get(context):
        _attachments[context] -= 1
    else:
        cuCtxDestroy_v2(context.handle)


@entry
def cuCtxPushCurrent_v2(handle: int) -> None:
    require(handle, "the context is NULL")
    caller.contexts.append(context_or_green(handle))


@entry
def cuCtxPopCurrent_v2(result: Nullable) -> None:
    require(caller.contexts, "no context is current on this thread", cu.CUDA_ERROR_INVALID_CONTEXT)
    context = caller.contexts.pop()
    result.offer(context.handle)


@entry
def cuCtxSetCurrent(handle: int) -> None:
    if handle:
        make_current(context_or_green(handle))
    else:
        del caller.contexts[-1:]


@entry
def cuCtxGetCurrent(result: Pointer) -> None:
    result.set(caller.contexts[-1].handle if caller.contexts else 0)


@entry
def cuCtxGetDevice(result: Pointer) -> None:
    # A primary context that has been reset still belongs to its device.
    stack = caller.contexts
    result.set((stack[-1] if stack and stack[-1].alive else top_context()).device.ordinal)


@entry
def cuCtxGetDevice_v2(result: Pointer, handle: int) -> None:
    if handle:
        result.set(Context.lookup(handle).device.ordinal)
    else:
        cuCtxGetDevice(result)


@entry
def cuCtxGetFlags(flags: Pointer) -> None:
    flags.set(top_context().flags)


@entry
def cuCtxSetFlags(flags: int) -> None:
    _check_flags(flags)
    current_context().flags = flags


@entry
def cuCtxGetId(handle: int, result: Pointer) -> None:
    result.set((context_or_green(handle) if handle else caller.green_context or top_context()).serial)


@entry
def cuCtxGetApiVersion(handle: int, version: Pointer) -> None:
    context_or_current(handle)
    version.set(3020)


@entry
def cuCtxSynchronize() -> None:
    cuCtxSynchronize_v2(0)


@entry
def cuCtxSynchronize_v2(handle: int) -> None:
    context = context_or_current(handle)
    synchronise(context_or_green(handle) if handle else caller.green_context or context)


def _limits(limit: int) -> dict[int, int]:
    limits = current_context().limits
    if limit not in limits:
        status = cu.CUDA_ERROR_UNSUPPORTED_LIMIT if 0 <= limit < cu.CU_LIMIT_MAX else cu.CUDA_ERROR_INVALID_VALUE
        raise CudaError(f"the simulator has no limit number {limit}", status)
    return limits


@entry
def cuCtxGetLimit(value: Pointer, limit: int) -> None:
    value.set(_limits(limit)[limit])


@entry
def cuCtxSetLimit(limit: int, value: int) -> None:
    limits, context = _limits(limit), current_context()
    if limit == cu.CU_LIMIT_STACK_SIZE:
        require(value <= _MAX_STACK_BYTES, f"a thread's stack holds at most {_MAX_STACK_BYTES} bytes")
        value = round_up(value, 16)
    elif limit == cu.CU_LIMIT_MALLOC_HEAP_SIZE:
        require(value <= context.device.free_memory, "the heap exceeds the free memory", cu.CUDA_ERROR_OUT_OF_MEMORY)
        context.heap.limit = value
    elif limit == cu.CU_LIMIT_DEV_RUNTIME_SYNC_DEPTH:
        reason = "this limit exists only below compute capability 9.0"
        require(machine.settings.capability < 90, reason, cu.CUDA_ERROR_UNSUPPORTED_LIMIT)
    elif limit == cu.CU_LIMIT_MAX_L2_FETCH_GRANULARITY:
        require(value <= 128, "the granularity is at most 128 bytes")
    elif limit == cu.CU_LIMIT_PERSISTING_L2_CACHE_SIZE:
        value = min(value, attributes(context.device)["MAX_PERSISTING_L2_CACHE_SIZE"])
    limits[limit] = value


def check_cache_config(config: int) -> int:
    require(0 <= config <= cu.CU_FUNC_CACHE_PREFER_EQUAL, f"{config} is not a cache configuration")
    return config


def check_bank_config(config: int) -> int:
    require(0 <= config <= cu.CU_SHARED_MEM_CONFIG_EIGHT_BYTE_BANK_SIZE, f"{config} is not a bank size")
    return config


@entry
def cuCtxGetCacheConfig(config: Pointer) -> None:
    config.set(current_context().cache_config)


@entry
def cuCtxSetCacheConfig(config: int) -> None:
    current_context().cache_config = check_cache_config(config)


@entry
def cuCtxGetSharedMemConfig(config: Pointer) -> None:
    config.set(current_context().shared_config or cu.CU_SHARED_MEM_CONFIG_FOUR_BYTE_BANK_SIZE)


@entry
def cuCtxSetSharedMemConfig(config: int) -> None:
    current_context().shared_config = check_bank_config(config)


@entry
def cuCtxGetStreamPriorityRange(least: Nullable, greatest: Nullable) -> None:
    current_context()
    for result, priority in zip((least, greatest), STREAM_PRIORITIES, strict=True):
        result.offer(priority)


@entry_for("cuCtxResetPersistingL2Cache")
def reset_cache() -> None:
    """Caches are not modelled, so none holds anything."""
    current_context()


@entry
def cuCtxEnablePeerAccess(peer: Context, flags: int) -> None:
    require_flags(flags, 0)
    context = current_context()
    require(peer is not context, "the peer is the current context", cu.CUDA_ERROR_INVALID_CONTEXT)
    elsewhere = peer.check().device is not context.device
    require(elsewhere, "the peer is on the same device", cu.CUDA_ERROR_PEER_ACCESS_UNSUPPORTED)
    require(peer not in context.peers, "access is already enabled", cu.CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED)
    context.peers.add(peer)


@entry
def cuCtxDisablePeerAccess(peer: Context) -> None:
    context = current_context()
    require(peer in context.peers, "access is not enabled", cu.CUDA_ERROR_PEER_ACCESS_NOT_ENABLED)
    context.peers.remove(peer)
