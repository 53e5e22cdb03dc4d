"""Programs: compiled or loaded code, with its kernels and variables."""

from __future__ import annotations

import os
import re
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, Self, TypeAlias

import numpy as np

from .._compiler.image import Binary, is_ptx
from .._compiler.source import encode
from .._execution.context import Context, current_context
from .._memory.allocation import Memory
from .._memory.array import Array
from .._memory.layout import ShapeLike, checked_dtype, packed, resolve_shape
from .._memory.transfer import Region
from .._signature import signature as signatures
from .._signature.ctype import BFLOAT16, CType, split_function
from .._signature.parameter import Parameter
from ..errors import ClosedError
from .kernel import Kernel, Resolved
from .module import Module

if TYPE_CHECKING:
    from numpy.typing import DTypeLike

    from .compiled_program import CompiledProgram

Code: TypeAlias = "str | bytes | os.PathLike[str]"


class Located(NamedTuple):
    """Where a kernel is, and its parameters if the compiler told them."""

    binary: Binary
    symbol: str
    parameters: list[Parameter] | None = None


class Program:
    """Code made by `compile` or `load`. ``program[name]`` gives a kernel.

    It is loaded into each context where it is used, with separate variables in each. It can be pickled.
    """

    def __init__(self, name: str) -> None:
        self.name = name
        self._reset()

    def _reset(self) -> None:
        self._lock = threading.RLock()
        self._modules: dict[tuple[Context, Binary], Module] = {}
        self._kernels: dict[tuple[str, str | None], Kernel] = {}
        self._closed = False

    def _binary(self, context: Context | None) -> Binary:
        """Return the code for `context`, or that which was first asked for."""
        raise NotImplementedError

    def _locate(self, name: str, context: Context | None) -> Located:
        binary = self._binary(context)
        symbols = self._kernel_symbols(context)
        matches = [name] if name in symbols else _called(name, symbols)
        if len(matches) > 1:
            raise KeyError(f"{name!r} is overloaded in {self.name}. Use one of its symbols: {', '.join(matches)}")
        if not matches:
            raise KeyError(f"{self.name} has no kernel {name!r}. It has: {', '.join(self.kernel_names) or 'none'}")
        return Located(binary, matches[0])

    def _variable_type(self, name: str, context: Context) -> CType | None:
        return None

    def _parameter_names(self, name: str) -> Sequence[str]:
        return ()

    def _kernel_symbols(self, context: Context | None) -> list[str]:
        binary = self._binary(context)
        if binary.kernels is not None:
            return list(binary.kernels)
        return self._module(context or current_context(), binary).kernel_symbols()

    def _require_open(self) -> None:
        if self._closed:
            raise ClosedError(f"the program {self.name} was closed")

    def _module(self, context: Context, binary: Binary) -> Module:
        with self._lock:
            self._require_open()
            if (context, binary) not in self._modules:
                self._modules = {key: module for key, module in self._modules.items() if not key[0]._closed}
                self._modules[context, binary] = Module(context, binary)
            return self._modules[context, binary]

    def _resolve(self, name: str, signature: str | None, context: Context) -> Resolved:
        with self._lock:
            self._require_open()
            binary, symbol, parameters = self._locate(name, context)
            module = self._module(context, binary)
        handle = module.function(symbol)
        if parameters is None:
            parameters = (binary.kernels or {}).get(symbol)
            if parameters is None:
                parameters = signatures.from_sizes(module.parameter_sizes(handle))
            if signature is None and (declarations := split_function(symbol)[1]) is not None:
                parameters = signatures.refined(parameters, declarations)
        if signature is not None:
            try:
                parameters = signatures.refined(parameters, signatures.declarations_in(signature))
            except ValueError as error:
                raise ValueError(f"the signature ({signature}) does not fit {name}: {error}") from None
        return Resolved(module, handle, parameters)

    @property
    def kernel_names(self) -> list[str]:
        """The kernels in the code, by their C++ names. Templates appear once they are instantiated."""
        return sorted({split_function(symbol)[0] for symbol in self._kernel_symbols(None)})

    @property
    def image(self) -> bytes:
        """The cubin, fatbin or PTX, which `load` accepts."""
        return self._binary(None).image

    def kernel(self, name: str, signature: str | None = None) -> Kernel:
        """Return a kernel by its C++ name, such as ``ns::scale<float>``, or by its symbol.

        For a binary that does not record its types, `signature` supplies them: ``"float, const float*, int"``.
        """
        if not isinstance(name, str):
            raise TypeError(f"a kernel's name is a str, not {name!r}")
        with self._lock:
            self._require_open()
            if (name, signature) not in self._kernels:
                self._locate(name, None)
                if signature is not None:
                    self._resolve(name, signature, current_context())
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
            module = self._module(context, self._binary(context))
        symbol = next(iter(_called(name, module.binary.variables)), name)
        place = module.variable(symbol)
        if place is None:
            known = (
                ", ".join(sorted(split_function(each)[0] for each in module.binary.variables)) or "none that is known"
            )
            raise KeyError(f"{self.name} has no variable {name!r}. It has: {known}")
        address, size = place
        element, natural_shape = _natural_layout(self._variable_type(name, context), dtype, size)
        count, left_over = divmod(size, element.itemsize)
        if left_over:
            raise ValueError(f"{name} has {size} bytes, which is not a whole number of {element}")
        layout = packed(resolve_shape(natural_shape if shape is None else shape, count), element, "C", address)
        return Array._of(Region(Memory(context, "device", address, [module].clear), layout))

    def close(self) -> None:
        """Unload the code, once no queued launch, graph or variable needs it."""
        with self._lock:
            self._closed = True
            for kernel in self._kernels.values():
                kernel._unload()
            self._kernels, self._modules = {}, {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __getstate__(self) -> dict[str, Any]:
        self._require_open()
        return {key: value for key, value in vars(self).items() if key not in ("_lock", "_modules", "_kernels")}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._reset()

    def __repr__(self) -> str:
        return f"<{'closed ' if self._closed else ''}Program {self.name}>"


def _called(name: str, symbols: Iterable[str]) -> list[str]:
    """Return the symbols whose C++ name is `name`."""

    def normal(text: str) -> str:
        return re.sub(r"\(anonymous namespace\)::|_INTERNAL_\w+::|\s", "", text)

    return [symbol for symbol in symbols if normal(split_function(symbol)[0]) == normal(name)]


def _natural_layout(ctype: CType | None, dtype: DTypeLike | None, size: int) -> tuple[np.dtype[Any], tuple[int, ...]]:
    number = ctype.number if ctype else None
    if dtype is not None:
        element = checked_dtype(dtype)
        return element, ctype.extents if ctype and ctype.size == element.itemsize else (-1,)
    if ctype is None or number is None or number.dtype == BFLOAT16:
        return np.dtype(np.uint8), (size,)
    return np.dtype(number.dtype), ctype.extents + ((number.lanes,) if number.lanes > 1 else ())


class _LoadedProgram(Program):
    def __init__(self, binary: Binary) -> None:
        super().__init__(binary.name)
        self._loaded = binary

    def _binary(self, context: Context | None) -> Binary:
        return self._loaded


def load(code: Code) -> Program:
    """Load PTX, a cubin or a fatbin into the current context, from a path or from its contents."""
    if isinstance(code, str) and is_ptx(code):
        binary = Binary(encode(code), "the PTX")
    elif isinstance(code, str) and ("\n" in code or "__global__" in code):
        raise ValueError("the text is neither a path nor PTX, which starts with .version. For C++, use gpu.compile().")
    elif isinstance(code, str | os.PathLike):
        with open(code, "rb") as file:
            binary = Binary(file.read(), os.fspath(code))
    else:
        binary = Binary(bytes(memoryview(code)), "the image")
    program = _LoadedProgram(binary)
    program._module(current_context(), binary)
    return program


def compile(
    source: Code,
    options: str | Iterable[str] = (),
    *,
    name: str | None = None,
    defines: Mapping[str, object] | None = None,
    include_dirs: str | os.PathLike[str] | Iterable[str | os.PathLike[str]] = (),
    headers: Mapping[str, str | bytes] | None = None,
    instantiate: str | Iterable[str] = (),
    link: Code | Iterable[Code] = (),
    link_options: str | Iterable[str] = (),
    lto: bool = False,
    arch: str | None = None,
    cache: bool = True,
) -> CompiledProgram:
    """Compile CUDA C++, given as text or as a ``pathlib.Path``, with NVRTC. The result is cached on disk.

    :param options: NVRTC options.
    :param name: the file name in messages.
    :param defines: macros; the value None means 1, as in ``-DNAME``.
    :param include_dirs: folders to search before the toolkit's.
    :param headers: the text of headers, by the name under which they are included.
    :param instantiate: template kernels to build now. Otherwise each is built when it is looked up.
    :param link: more sources, PTX, cubins, fatbins, objects, libraries or LTO-IR, as contents or paths.
    :param link_options: nvJitLink options.
    :param lto: optimise across everything that is linked.
    :param arch: a fixed target such as ``"sm_90a"``, which needs no device. By default each device gets its own.
    """
    # Imported late, since NVRTC's module and the cache are the larger part of this package's import time.
    from .._compiler.options import make_recipe, several
    from .compiled_program import CompiledProgram

    recipe = make_recipe(
        source,
        name=name,
        options=options,
        defines=defines or {},
        include_dirs=include_dirs,
        headers=headers or {},
        link=link,
        link_options=link_options,
        lto=lto,
        cache=cache,
    )
    return CompiledProgram(recipe, several(instantiate), arch)
