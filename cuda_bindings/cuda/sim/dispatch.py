"""Connect the C entry points of an API to the Python functions that implement them.

An implementation has the name of its symbol. The annotation of each parameter says what it wants to be given:

``int``                 the value, or the address
``Pointer``             a typed pointer that is not NULL; ``Nullable`` may be
``Struct``              a record, passed by value or by pointer; ``Struct | None`` if the pointer may be NULL
``str``                 the text of a C string
a class with `lookup`   the object that the handle stands for

It fails by raising `CudaError`. One whose parameters do not fit the header's is not used.
"""

from __future__ import annotations

import contextlib
import functools
import traceback
import typing
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any, NoReturn, TypeVar

from . import failures, threads
from .cdata import NULL_PAGE, Pointer, Struct, is_record, read_text
from .errors import CudaError, report
from .settings import SettingError
from .threads import exclusively, this_thread

Implementation = TypeVar("Implementation", bound=Callable[..., Any])
Converter = Callable[[int], Any]
Nullable = Annotated[Pointer, "may be NULL"]

_NOT_READY, _NOT_SUPPORTED, _UNKNOWN = 600, 801, 999  # in both APIs


@dataclass(frozen=True)
class Binding:
    """An implementation, and how to make its arguments from those of the C call."""

    function: Callable[..., int | None]
    converters: tuple[Converter | None, ...]
    needs_init: bool

    def __call__(self, arguments: tuple[int, ...]) -> int | None:
        pairs = zip(self.converters, arguments, strict=True)
        return self.function(*[convert(value) if convert else value for convert, value in pairs])


@dataclass(frozen=True)
class EntryPoint:
    name: str  # as programs write it
    per_thread_stream: bool
    releases: bool  # whether it only gives a resource back
    binding: Binding | None


class Api:
    """The entry points of one library. Subclasses say what happens around every call."""

    def __init__(self, entry_points: dict[str, tuple[str, str, tuple[str, ...]]], releasing: set[str]) -> None:
        self._releasing = releasing
        self._entry_points = entry_points
        self._symbols = list(entry_points)
        self._implementations: dict[str, list[tuple[Callable[..., Any], bool]]] = {}
        self._prepared: dict[int, EntryPoint] = {}

    def entry(self, function: Implementation) -> Implementation:
        """Mark a function as the implementation of the symbol that it is named after."""
        return self.entry_for(function.__name__)(function)

    def entry_for(self, *symbols: str, needs_init: bool = True) -> Callable[[Implementation], Implementation]:
        """Mark a function as the implementation of `symbols`."""

        def register(function: Implementation) -> Implementation:
            for symbol in symbols:
                self._implementations.setdefault(symbol, []).append((function, needs_init))
            return function

        return register

    @property
    def implemented(self) -> set[str]:
        """The symbols that have an implementation, whether or not these headers declare them."""
        return set(self._implementations)

    def bind(self, symbol: str) -> Binding | None:
        """Return the implementation of `symbol` that fits the header, if there is one."""
        _, result, codes = self._entry_points[symbol]
        if is_record(result):
            codes = (result, *codes)
        for function, needs_init in self._implementations.get(symbol, ()):
            hints = typing.get_type_hints(function, include_extras=True)
            hints.pop("return", None)
            try:
                converters = tuple(_converter(hint, code) for hint, code in zip(hints.values(), codes, strict=True))
            except ValueError:
                continue
            return Binding(function, converters, needs_init)
        return None

    def call(self, index: int, arguments: tuple[int, ...]) -> int:
        """Run entry point number `index`."""
        return exclusively(self._dispatch, index, arguments, this_thread.in_call)

    def run(self, binding: Binding, arguments: tuple[int, ...]) -> int | None:
        """Run an implementation, with whatever the API does around every call."""
        raise NotImplementedError

    def failed(self, name: str, error: CudaError) -> int:
        """Record a failure, and return the status for the caller."""
        raise NotImplementedError

    def unimplemented(self) -> NoReturn:
        raise CudaError("the simulator does not implement this call", _NOT_SUPPORTED, loud=True)

    def postpone(self, action: Callable[[], None]) -> None:
        """Run `action` when the call that this thread is in the middle of has ended."""
        threads.postpone(action)

    def _dispatch(self, index: int, arguments: tuple[int, ...], nested: bool) -> int:
        entry = self._prepared.get(index) or self._prepare(index)
        if failures.planned and (status := failures.planned_status(entry.name)):
            return self.failed(entry.name, CudaError("this failure was asked for", status))
        if nested and entry.releases and entry.binding:
            self.postpone(functools.partial(self._run_postponed, entry, arguments))
            return 0
        return self._attempt(entry, arguments)

    def _run_postponed(self, entry: EntryPoint, arguments: tuple[int, ...]) -> None:
        self._attempt(entry, arguments, loud=True)  # nobody will see its status

    def _attempt(self, entry: EntryPoint, arguments: tuple[int, ...], *, loud: bool = False) -> int:
        outer, this_thread.per_thread_stream = this_thread.per_thread_stream, entry.per_thread_stream
        try:
            if not entry.binding:
                self.unimplemented()
            return self.run(entry.binding, arguments) or 0
        except CudaError as error:
            error.loud |= loud
            return _NOT_READY if error.status == _NOT_READY else self.failed(entry.name, error)
        except Exception:
            report(f"internal error in {entry.name}; please report it:\n{traceback.format_exc()}")
            return self.failed(entry.name, CudaError("internal error", _UNKNOWN))
        finally:
            this_thread.per_thread_stream = outer

    def _prepare(self, index: int) -> EntryPoint:
        with contextlib.suppress(SettingError):  # which cuInit reports
            failures.plan_from_environment()
        symbol = self._symbols[index]
        legacy_symbol = self._entry_points[symbol][0]
        name, binding = failures.public_name(symbol), self.bind(legacy_symbol)
        self._prepared[index] = EntryPoint(name, symbol != legacy_symbol, symbol in self._releasing, binding)
        return self._prepared[index]


def _converter(hint: Any, code: str) -> Converter | None:
    target = code.removeprefix("*")
    if hint is (float if code in "fd" else int) and not is_record(code):
        return None
    if hint is Struct and is_record(target):
        return lambda address: Struct(target, _not_null(address))
    if hint == Struct | None and is_record(target):
        return lambda address: Struct(target, address) if address else None
    if hint is Pointer and target != code:
        return lambda address: Pointer(target, _not_null(address))
    if hint == Nullable and target != code:
        return functools.partial(Pointer, target)
    if hint is str and code in ("*b", "*B"):
        return lambda address: read_text(_not_null(address))
    if hasattr(hint, "lookup") and code in ("i", "Q"):
        return typing.cast(Converter, hint.lookup)
    raise ValueError(f"{hint} does not fit the C type {code}")


def _not_null(address: int) -> int:
    if address < NULL_PAGE:
        raise CudaError(f"a pointer argument is {address or 'NULL'}")
    return address
