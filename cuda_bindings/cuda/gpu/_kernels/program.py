"""Programs: compiled or loaded code, with its kernels and variables."""

from __future__ import annotations

import functools
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np

from .._compiler.image import Image, SymbolIndex
from .._execution import Context, current_context
from .._memory import Array
from .._memory.layout import checked_dtype, resolve_shape
from .._signature import signature as signatures
from .._signature.ctype import BFLOAT16, CType, split_function
from .._signature.parameter import Parameter
from ..errors import ClosedError
from . import stored
from .function import Resolved
from .kernel import Kernel
from .module import Module, Modules

if TYPE_CHECKING:
    from numpy.typing import DTypeLike

    from .._memory.layout import ShapeLike


class KernelLocation(NamedTuple):
    """Where a kernel is, and its parameters if the compiler told them."""

    image: Image
    symbol: str
    parameters: list[Parameter] | None = None
    # Gives the parameter at an index with the fields of its structs, if the compiler can tell them.
    describe: Callable[[int], Parameter | None] | None = None


class Program:
    """Code made by `compile` or `load`. ``program[name]`` gives a kernel.

    It is loaded into each context where it is used, with separate variables in each. It can be pickled.
    """

    def __init__(self, name: str) -> None:
        self.name = name
        self._reset()

    def _reset(self) -> None:
        self._lock = threading.RLock()
        self._modules = Modules()
        self._kernels: dict[tuple[str, str | None], Kernel] = {}
        self._fatbin_kernels: dict[int, SymbolIndex] = {}
        self._closed = False

    def _image(self, context: Context | None) -> Image:
        """Return the code for `context`, or that which was first asked for."""
        raise NotImplementedError

    def _save(self) -> dict[str, Any]:
        """Return the subclass's part of a pickle, in built-in types alone."""
        raise NotImplementedError

    def _restore(self, state: dict[str, Any]) -> None:
        raise NotImplementedError

    def _locate(self, name: str, context: Context | None) -> KernelLocation:
        kernels = self._kernel_index(context)
        matches = kernels.find(name)
        if len(matches) > 1:
            raise KeyError(f"{name!r} is overloaded in {self.name}. Use one of its symbols: {', '.join(matches)}")
        if not matches:
            raise KeyError(f"{self.name} has no kernel {name!r}. It has: {str(kernels) or 'none'}")
        return KernelLocation(self._image(context), matches[0])

    def _variable_type(self, name: str, context: Context) -> CType | None:
        return None

    # This and `resolve` are what a Kernel asks of its program. They are not for users.
    def parameter_names(self, name: str) -> Sequence[str]:
        return ()

    def _kernel_index(self, context: Context | None) -> SymbolIndex:
        image = self._image(context)
        if image.kernels is not None:
            return image.kernels
        # Only the driver can list a fatbin's kernels, and it chooses among the contents by the device.
        context = context or current_context()
        ordinal = context.device.ordinal
        with self._lock:
            if ordinal not in self._fatbin_kernels:
                self._fatbin_kernels[ordinal] = SymbolIndex(self._module(context, image).kernel_symbols())
            return self._fatbin_kernels[ordinal]

    def _require_open(self) -> None:
        if self._closed:
            raise ClosedError(f"the program {self.name} was closed")

    def _module(self, context: Context, image: Image) -> Module:
        with self._lock:
            self._require_open()
            return self._modules.load(context, image)

    def resolve(self, name: str, signature: str | None, context: Context) -> Resolved:
        with self._lock:
            self._require_open()
            image, symbol, parameters, describe = self._locate(name, context)
            module = self._module(context, image)
        handle = module.function(symbol)
        if parameters is None:
            parameters = image.parameters(symbol)
            if parameters is None:
                parameters = signatures.from_sizes(module.parameter_sizes(handle))
            if signature is None and (declarations := split_function(symbol)[1]) is not None:
                parameters = signatures.refined(parameters, declarations)
        if signature is not None:
            try:
                parameters = signatures.refined(parameters, signatures.declarations_in(signature))
            except ValueError as error:
                raise ValueError(f"the signature ({signature}) does not fit {name}: {error}") from None
        if describe is not None:
            for index, parameter in enumerate(parameters):
                parameter.describe = functools.partial(describe, index)
        return Resolved(module, handle, parameters)

    @property
    def kernel_names(self) -> list[str]:
        """The kernels in the code, by their C++ names. Templates appear once they are instantiated."""
        return list(self._kernel_index(None).names)

    @property
    def image(self) -> bytes:
        """The cubin, fatbin or PTX, which `load` accepts."""
        return self._image(None).data

    def kernel(self, name: str, signature: str | None = None) -> Kernel:
        """Return a kernel by its C++ name, such as ``ns::scale<float>``, or by its symbol.

        For code that does not record its types, `signature` supplies them: ``"float, const float*, int"``.
        """
        if not isinstance(name, str):
            raise TypeError(f"a kernel's name is a str, not {name!r}")
        with self._lock:
            self._require_open()
            if (name, signature) not in self._kernels:
                self._locate(name, None)
                if signature is not None:
                    self.resolve(name, signature, current_context())
                self._kernels[name, signature] = Kernel(self, name, signature)
            return self._kernels[name, signature]

    def __getitem__(self, name: str) -> Kernel:
        return self.kernel(name)

    def __iter__(self) -> Iterator[str]:
        return iter(self.kernel_names)

    def __contains__(self, name: str) -> bool:
        try:
            self.kernel(name)
        except KeyError:
            return False
        return True

    def variable(self, name: str, dtype: DTypeLike | None = None, shape: ShapeLike | None = None) -> Array:
        """Return a ``__device__`` or ``__constant__`` variable in the current context, as an array.

        A compiled program knows the dtype and shape of numbers. Anything else is bytes unless they are given.
        """
        context = current_context()
        with self._lock:
            image = self._image(context)
            module = self._module(context, image)
        variables = image.variables
        place = module.variable(next(iter(variables.find(name)), name))
        if place is None:
            raise KeyError(f"{self.name} has no variable {name!r}. It has: {str(variables) or 'none that is known'}")
        address, size = place
        element, natural_shape = _natural_layout(self._variable_type(name, context), dtype, size)
        count, left_over = divmod(size, element.itemsize)
        if left_over:
            raise ValueError(f"{name} has {size} bytes, which is not a whole number of {element}")
        return module.view(address, resolve_shape(natural_shape if shape is None else shape, count), element)

    def close(self) -> None:
        """Unload the code, once no queued launch, graph or variable needs it."""
        with self._lock:
            self._closed = True
            for kernel in self._kernels.values():
                kernel.unload()
            self._kernels = {}
            self._modules.clear()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __getstate__(self) -> dict[str, Any]:
        with self._lock:
            self._require_open()
            attributes = {key: value for key, value in vars(self).items() if not key.startswith("_")}
            return {"format": stored.FORMAT, "attributes": attributes} | self._save()

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = stored.upgraded(state)
        vars(self).update(state["attributes"])
        self._reset()
        self._restore(state)

    def __repr__(self) -> str:
        return f"<{'closed ' if self._closed else ''}Program {self.name}>"


def _natural_layout(ctype: CType | None, dtype: DTypeLike | None, size: int) -> tuple[np.dtype[Any], tuple[int, ...]]:
    number = ctype.number if ctype else None
    if dtype is not None:
        element = checked_dtype(dtype)
        return element, ctype.extents if ctype and ctype.size == element.itemsize else (-1,)
    if ctype is None or number is None or number.dtype == BFLOAT16:
        return np.dtype(np.uint8), (size,)
    return np.dtype(number.dtype), ctype.extents + ((number.lanes,) if number.lanes > 1 else ())


class LoadedProgram(Program):
    """The Program that `load` returns."""

    __module__ = "cuda.gpu.program"  # where pickles look for it

    def __init__(self, image: Image, context: Context) -> None:
        super().__init__(image.name)
        self._loaded = image
        self._module(context, image)

    def _image(self, context: Context | None) -> Image:
        return self._loaded

    def _save(self) -> dict[str, Any]:
        return {"image": self._loaded.data}

    def _restore(self, state: dict[str, Any]) -> None:
        self._loaded = Image(state["image"], self.name)
