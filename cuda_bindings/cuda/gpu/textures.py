"""The classes of what `texture`, `surface` and `tensor_map` return, which ``cuda.gpu`` loads on their first use."""

from ._textures.sampled import Surface, Texture
from ._textures.tiled import TensorMap

__all__ = ["Surface", "TensorMap", "Texture"]
