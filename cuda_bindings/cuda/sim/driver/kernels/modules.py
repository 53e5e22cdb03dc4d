"""Modules and libraries, and their variables."""

from __future__ import annotations

import ctypes

from ... import ptx
from ..._generated import driver as cu
from ...cdata import Pointer
from ...dispatch import Nullable
from ...errors import CudaError, require
from ...threads import this_thread
from ..api import entry, entry_for
from ..model.allocations import Allocation, Kind
from ..model.handles import Resource
from ..model.machine import Context, current_context, translated_errors
from ..model.scheduler import scheduler
from . import images
from .functions import Function, Kernel
from .images import JitOptions


class Module(Resource):
    noun = "module"

    def __init__(self, context: Context, program: ptx.Program, library: Library | None = None) -> None:
        self.context = context
        self.library = library
        self._variables: list[Allocation] = []
        shared = library.managed if library else {}
        # Making an instance initialises its variables, which must not undo what other contexts have stored.
        saved = [(each.address, ctypes.string_at(each.address, each.size)) for each in shared.values()]
        try:
            with translated_errors():
                self.instance = program.instantiate(self._allocate)
        except CudaError:
            self.free_variables()
            raise
        for address, contents in saved:
            ctypes.memmove(address, contents, len(contents))
        super().__init__(context)
        self.functions = {name: Function(self, code) for name, code in program.kernels.items()}

    def _allocate(self, variable: ptx.Variable) -> int:
        shared = self.library.managed if self.library and variable.managed else None
        if shared and variable.name in shared:
            return shared[variable.name].address
        label = f"variable {variable.name}"
        allocation = Allocation.create(
            Kind.VARIABLE, variable.size or 1, self.context, managed=variable.managed, label=label
        )
        del self.context.resources[allocation]  # it goes with its module or library
        if shared is None:
            self._variables.append(allocation)
        else:
            shared[variable.name] = allocation
        return allocation.address

    def variable(self, name: str, address: Pointer, size: Pointer) -> None:
        variables = self.instance.program.variables
        require(address or size, "both results are NULL")
        require(name in variables, f"the module has no variable {name!r}", cu.CUDA_ERROR_NOT_FOUND)
        address.offer(self.instance.addresses[name])
        size.offer(variables[name].size)

    def unload(self) -> None:
        self._forget()
        scheduler.submit(self.context, self.context.unfinished, self.free_variables)

    def destroy(self) -> None:
        self._forget()
        self.free_variables()

    def free_variables(self) -> None:
        while self._variables:
            self._variables.pop().destroy()

    def _forget(self) -> None:
        super().destroy()
        for function in self.functions.values():
            function.destroy()
        if self.library:
            del self.library.modules[self.context]


class Library(Resource):
    """Given an image, it looks inside only when something is first asked of it."""

    noun = "library"

    def __init__(self, code: ptx.Program | bytes) -> None:
        super().__init__()
        self._code = code
        self._kernels: dict[str, Kernel] = {}
        self.modules: dict[Context, Module] = {}
        self.managed: dict[str, Allocation] = {}

    @staticmethod
    def of(image: bytes) -> Library:
        """Mistakes in PTX text are reported at once, while the caller's buffer for the log is there to take them."""
        return Library(image if ptx.is_binary(image) else images.load(image))

    @property
    def program(self) -> ptx.Program:
        if isinstance(self._code, bytes):
            self._code = images.load(self._code)
        return self._code

    @property
    def kernels(self) -> dict[str, Kernel]:
        if not self._kernels:
            self._kernels = {name: Kernel(self, code) for name, code in self.program.kernels.items()}
        return self._kernels

    def module_in(self, context: Context) -> Module:
        if context not in self.modules:
            _wait_to_load(context)
        if context not in self.modules:  # another thread may have loaded it during the wait
            require(self.alive, "the library has been unloaded", cu.CUDA_ERROR_INVALID_HANDLE)
            self.modules[context] = Module(context, self.program, self)
        return self.modules[context]

    def destroy(self) -> None:
        super().destroy()
        outstanding = [task for context in self.modules for task in context.unfinished]
        for module in list(self.modules.values()):
            module.unload()
        for kernel in self._kernels.values():
            kernel.destroy()
        for variable in self.managed.values():
            scheduler.submit(None, outstanding, variable.destroy)


def _wait_to_load(context: Context) -> None:
    """A GPU loads code only when the context is idle, which deadlocks if its work is waiting for the host."""
    if scheduler.strict and not this_thread.is_worker:
        context.wait(context.unfinished)


def _load(context: Context, image: bytes) -> Module:
    program = images.load(image)
    _wait_to_load(context)
    return Module(context, program)


def _no_kernel(name: str, known: list[str]) -> CudaError:
    listed = ", ".join(known[:10]) or "none"
    return CudaError(
        f"there is no kernel {name!r} (C++ names are mangled); there are: {listed}", cu.CUDA_ERROR_NOT_FOUND
    )


@entry
def cuModuleLoad(result: Pointer, path: str) -> None:
    result.set(_load(current_context(), images.read_file(path)).handle)


@entry_for("cuModuleLoadData", "cuModuleLoadFatBinary")
def load_module(result: Pointer, image: int) -> None:
    result.set(_load(current_context(), images.read_image(image)).handle)


@entry
def cuModuleLoadDataEx(result: Pointer, image: int, count: int, options: Nullable, values: Nullable) -> None:
    with JitOptions(count, options, values).logging():
        load_module(result, image)


@entry
def cuModuleUnload(module: Module) -> None:
    require(not module.library, "the module goes with its library", cu.CUDA_ERROR_NOT_PERMITTED)
    module.unload()


@entry
def cuModuleGetLoadingMode(mode: Pointer) -> None:
    mode.set(cu.CU_MODULE_LAZY_LOADING)


@entry
def cuModuleGetFunction(result: Pointer, module: Module, name: str) -> None:
    if name not in module.functions:
        raise _no_kernel(name, list(module.functions))
    result.set(module.functions[name].handle)


@entry
def cuModuleGetFunctionCount(count: Pointer, module: Module) -> None:
    count.set(len(module.functions))


@entry
def cuModuleEnumerateFunctions(results: Nullable, count: int, module: Module) -> None:
    results.write([function.handle for function in module.functions.values()][:count])


@entry
def cuModuleGetGlobal_v2(address: Nullable, size: Nullable, module: Module, name: str) -> None:
    module.variable(name, address, size)


@entry
def cuLibraryLoadData(
    result: Pointer, image: int, options: Nullable, values: Nullable, count: int, hints: int, hint_values: int, _: int
) -> None:
    with JitOptions(count, options, values).logging():
        result.set(Library.of(images.read_image(image)).handle)


@entry
def cuLibraryLoadFromFile(
    result: Pointer, path: str, options: Nullable, values: Nullable, count: int, hints: int, hint_values: int, _: int
) -> None:
    with JitOptions(count, options, values).logging():
        result.set(Library.of(images.read_file(path)).handle)


@entry
def cuLibraryUnload(library: Library) -> None:
    library.destroy()


@entry
def cuLibraryGetKernel(result: Pointer, library: Library, name: str) -> None:
    try:
        kernels = library.kernels
    except CudaError as error:
        raise CudaError(f"kernel {name} cannot be loaded: {error}", error.status, loud=True) from None
    if name not in kernels:
        raise _no_kernel(name, list(kernels))
    result.set(kernels[name].handle)


@entry
def cuLibraryGetKernelCount(count: Pointer, library: Library) -> None:
    count.set(len(library.kernels))


@entry
def cuLibraryEnumerateKernels(results: Nullable, count: int, library: Library) -> None:
    results.write([kernel.handle for kernel in library.kernels.values()][:count])


@entry
def cuLibraryGetModule(result: Pointer, library: Library) -> None:
    result.set(library.module_in(current_context()).handle)


@entry
def cuLibraryGetGlobal(address: Nullable, size: Nullable, library: Library, name: str) -> None:
    library.module_in(current_context()).variable(name, address, size)


@entry
def cuLibraryGetManaged(address: Nullable, size: Nullable, library: Library, name: str) -> None:
    variable = library.program.variables.get(name)
    require(variable and variable.managed, f"the library has no managed variable {name!r}", cu.CUDA_ERROR_NOT_FOUND)
    cuLibraryGetGlobal(address, size, library, name)
