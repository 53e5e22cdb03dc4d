"""Unmodified clients. `make test-clients` installs them, and runs this under ``python -m cuda.sim``."""

import os
import tempfile

# Their own caches would hide a fault in compiling.
_caches = tempfile.TemporaryDirectory(prefix="tenon-clients-")
os.environ.update(TRITON_CACHE_DIR=f"{_caches.name}/triton", TORCHINDUCTOR_CACHE_DIR=f"{_caches.name}/inductor")
os.environ.update(PYTORCH_KERNEL_CACHE_PATH=_caches.name)
