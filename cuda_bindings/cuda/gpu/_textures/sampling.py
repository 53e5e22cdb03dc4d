"""How a texture is read. The driver ignores a setting that does not apply, so each is checked here."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from cuda.bindings import driver

from .._memory.elements import to_bytes
from .texels import Texels

FilterMode: TypeAlias = Literal["point", "nearest", "linear"]
AddressMode: TypeAlias = Literal["clamp", "border", "wrap", "mirror"]

_FILTERS = {"point": "POINT", "nearest": "POINT", "linear": "LINEAR"}
_ADDRESSES = ("clamp", "border", "wrap", "mirror")


class Sampling(NamedTuple):
    filter: FilterMode
    address: tuple[AddressMode, ...]  # one for all axes, or one for each
    normalized: bool
    border: float | Sequence[float] | None
    as_float: bool | None

    @staticmethod
    def checked(
        filter: FilterMode,
        address: AddressMode | Sequence[AddressMode],
        normalized: bool,
        border: float | Sequence[float] | None,
        as_float: bool | None,
    ) -> Sampling:
        modes = tuple(address) if isinstance(address, tuple | list) else (address,)
        if filter not in tuple(_FILTERS):
            raise ValueError(f'filter must be "point" or "linear", not {filter!r}')
        if not all(mode in _ADDRESSES for mode in modes):
            raise ValueError(f'address must be "clamp", "border", "wrap" or "mirror", not {address!r}')
        if not normalized and {"wrap", "mirror"} & set(modes):
            raise ValueError("CUDA wraps and mirrors only coordinates that run from 0 to 1. Pass normalized=True.")
        if border is not None and "border" not in modes:
            raise ValueError('a border value needs address="border"')
        return Sampling(filter, modes, bool(normalized), border, as_float)

    def describe(self, texels: Texels, *, in_place: bool) -> tuple[driver.CUDA_TEXTURE_DESC, bytes]:
        """Return the driver's description and the bytes of the border, or say why this cannot apply to `texels`."""
        rank, as_integer = len(texels.extent), self._reads_integers(texels)
        if len(self.address) not in (1, rank):
            raise ValueError(f"address has {len(self.address)} modes for a texture of {rank} dimensions")
        if in_place and rank == 1 and (self.filter == "linear" or self.normalized or self.address != ("clamp",)):
            raise ValueError(
                "in place, a 1-D texture is read by tex1Dfetch, which has no filter, address mode or normalized "
                "coordinates. Leave out copy=False, and use tex1D."
            )
        settings = driver.CUDA_TEXTURE_DESC()
        settings.filterMode = driver.CUfilter_mode.__members__[f"CU_TR_FILTER_MODE_{_FILTERS[self.filter]}"]
        modes = (*reversed(self.address), self.address[0], self.address[0])[:3]
        settings.addressMode = [driver.CUaddress_mode.__members__[f"CU_TR_ADDRESS_MODE_{m.upper()}"] for m in modes]
        settings.flags = (
            driver.CU_TRSF_READ_AS_INTEGER * as_integer | driver.CU_TRSF_NORMALIZED_COORDINATES * self.normalized
        )
        return settings, self._border_bytes(texels, as_integer)

    def _reads_integers(self, texels: Texels) -> bool:
        if texels.lane.kind == "f":
            return False
        as_float = self.filter == "linear" if self.as_float is None else self.as_float
        if as_float and texels.lane.itemsize == 4:
            raise TypeError(f"{texels.lane} cannot be filtered or read as fractions. Convert it to float32.")
        if self.filter == "linear" and not as_float:
            raise ValueError("linear filtering gives floats. Leave out as_float=False.")
        return not as_float

    def _border_bytes(self, texels: Texels, as_integer: bool) -> bytes:
        if self.border is None:
            return b""
        values = np.ravel(self.border).tolist()
        if len(values) not in (1, texels.channels):
            raise ValueError(f"border has {len(values)} values for {texels.channels} channels")
        values *= texels.channels // len(values)
        if as_integer or texels.lane.kind == "f":
            held = np.frombuffer(b"".join(to_bytes(value, texels.lane) for value in values), texels.lane)
            return held.astype(f"{texels.lane.kind}4").tobytes()
        least = -1 if texels.lane.kind == "i" else 0
        if not all(least <= value <= 1 for value in values):
            raise ValueError(f"{texels.lane} is read as fractions, so the border is from {least} to 1, not {values}")
        return np.array(values, "f4").tobytes()
