"""Elements: what counts as one value, its bytes, and DLPack's names for their types."""

from __future__ import annotations

import importlib
import numbers
from datetime import date, timedelta
from typing import Any

import numpy as np

_DLPACK_KINDS = {"i": 0, "u": 1, "f": 2, "c": 5, "b": 6}
# The types that ml_dtypes adds to NumPy, with their DLPack code and bits.
_DLPACK_EXTRAS = {
    "bfloat16": (4, 16),
    "float8_e3m4": (7, 8),
    "float8_e4m3": (8, 8),
    "float8_e4m3b11fnuz": (9, 8),
    "float8_e4m3fn": (10, 8),
    "float8_e4m3fnuz": (11, 8),
    "float8_e5m2": (12, 8),
    "float8_e5m2fnuz": (13, 8),
    "float8_e8m0fnu": (14, 8),
}


def is_comparable(value: object) -> bool:
    """Return whether NumPy would compare an array's values with this."""
    if isinstance(value, numbers.Number | np.generic | np.ndarray | list | tuple | range | date | timedelta):
        return True
    try:
        memoryview(value).release()  # type: ignore[arg-type]  # ctypes' numbers, and other buffers
    except (TypeError, ValueError):
        return False
    return not isinstance(value, bytes)


def is_one_value(value: Any, dtype: np.dtype[Any]) -> bool:
    if isinstance(value, tuple):
        return dtype.names is not None
    return (
        value.ndim == 0 if isinstance(value, np.ndarray) else np.isscalar(value) or isinstance(value, date | timedelta)
    )


def to_bytes(value: Any, dtype: np.dtype[Any]) -> bytes:
    """Return one element, refusing a value that the type would change by more than rounding."""
    if not is_one_value(value, dtype):
        raise TypeError(f"an array is filled with one value on the host, not with {value!r}. Use copy_from().")
    plain = value.item() if isinstance(value, np.number | np.bool_ | np.ndarray) and dtype.kind not in "mMV" else value
    element = np.zeros((), dtype)
    try:
        with np.errstate(over="raise"):
            element[()] = plain
    except (FloatingPointError, OverflowError):
        raise OverflowError(f"{value!r} is out of range for {dtype}") from None
    if (dtype.kind in "iub" or isinstance(plain, str | bytes)) and dtype.kind not in "mMV" and element.item() != plain:
        raise ValueError(f"{dtype} cannot hold {value!r}")
    return element.tobytes()


def to_dlpack(dtype: np.dtype[Any]) -> tuple[int, int]:
    """Return DLPack's type code and bits."""
    if dtype.isbuiltin != 2 and dtype.kind in _DLPACK_KINDS and dtype.char not in "gG":
        return _DLPACK_KINDS[dtype.kind], 8 * dtype.itemsize
    if dtype.name not in _DLPACK_EXTRAS:
        raise BufferError(f"DLPack cannot describe elements of type {dtype}")
    return _DLPACK_EXTRAS[dtype.name]


def from_dlpack(code: int, bits: int, lanes: int) -> np.dtype[Any]:
    kind = next((kind for kind, known in _DLPACK_KINDS.items() if known == code), None)
    name = next((name for name, known in _DLPACK_EXTRAS.items() if known == (code, bits)), None)
    try:
        if lanes == 1 and bits % 8 == 0 and kind is not None:
            return np.dtype(f"{kind}{bits // 8}")
        if lanes == 1 and name is not None:
            return np.dtype(getattr(importlib.import_module("ml_dtypes"), name))  # type: ignore[no-any-return]
    except (ImportError, AttributeError):
        raise BufferError(f"NumPy has no {name} of its own: `pip install --upgrade ml_dtypes`") from None
    except TypeError:
        pass
    raise BufferError(f"no dtype matches DLPack type code {code} with {bits} bits and {lanes} lanes")
