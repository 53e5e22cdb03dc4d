"""The remedies that the compilers' messages leave out."""

from __future__ import annotations

import re

_TRY_NVCC = 'NVRTC compiles device code alone. For a file that also holds host code, pass compiler="nvcc".'
_DEVICE_RUNTIME = (
    "A kernel that launches kernels (dynamic parallelism) needs CUDA's device runtime: pass options='-rdc=true' and "
    "link=[pathlib.Path(cuda.pathfinder.find_static_lib('cudadevrt'))]. The simulator cannot run such a kernel."
)
# The compiler that each is for, if only one; what the log says; and the remedy. The first that fits is given.
_REMEDIES = (
    ("nvrtc", r"considered a host (function|variable)|(marked|annotated) as a __host__ function", _TRY_NVCC),
    (
        "",
        r"'(wgmma|setmaxnreg)\b.*not supported on \.target|requires \.target sm_90a",
        "This needs arch='sm_90a', which runs only on devices of compute capability 9.0.",
    ),
    (
        "",
        r"'\.?tcgen05\b.*not supported on \.target",
        "This needs the device's own target, such as arch='sm_100a', and compute capability 10 or 11.",
    ),
    (
        "",
        r"not supported on \.target|requires \.target",
        "Pass an arch= that has it, and run on such a device. One device's own features need an 'a', as in 'sm_90a'.",
    ),
    (
        "",
        r"device-side kernel launch|kernel launch from __device__|__cudaCDP|cudaLaunchDevice|cudaGetParameterBuffer",
        _DEVICE_RUNTIME,
    ),
    (
        "nvrtc",
        r"(could not|cannot) open source file",
        "Add its folder to include_dirs. CUDA's headers come with nvidia-cuda-runtime and nvidia-cuda-cccl. "
        "More of the standard library is under <cuda/std/...>. "
        f"If it is the host's, as <vector> and <iostream> are: {_TRY_NVCC}",
    ),
    (
        "nvrtc",
        r'identifier "(u?int\w+_t|uint|ushort|INFINITY|NAN|M_[A-Z0-9_]+|(U?INT|FLT|DBL)\w*_(MIN|MAX|EPSILON))" is undef'
        r'|namespace "std" has no member',
        "NVRTC includes no header by itself. Include the one that declares the name, such as <cstdint>, <cmath>, "
        '<cfloat>, <climits> or <algorithm>. Or pass compiler="nvcc", which has all of the host\'s library.',
    ),
    (
        "nvrtc",
        r"libcu\+\+ requires at least C\+\+",
        'The C++ headers come from libcu++. Pass -std=c++17 or later, or compiler="nvcc".',
    ),
    ("nvcc", r"fatal error: .*: No such file", "Add its folder to include_dirs."),
)


def advice_for(log: str, compiler: str) -> str:
    """Return a line to add to the log of a failure, or nothing."""
    fitting = (remedy for which, pattern, remedy in _REMEDIES if which in ("", compiler) and re.search(pattern, log))
    return "\n" + remedy if (remedy := next(fitting, "")) else ""
