"""Misuse of arrays, textures and surfaces."""

import numpy as np

from probe import Question, statuses
from probe.objects import INVALID, after, array, device
from support.device import cu, download, kernel, launch, struct, upload

INTEGERS = {"format": cu.CU_AD_FORMAT_SIGNED_INT32, "numChannels": 1}


def resource(kind, **fields):
    kinds = {"array": "ARRAY", "linear": "LINEAR", "pitch2D": "PITCH2D"}
    nested = {f"res__{kind}__{name}": value for name, value in fields.items()}
    return struct(cu.CUDA_RESOURCE_DESC, resType=getattr(cu, f"CU_RESOURCE_TYPE_{kinds[kind]}"), **nested)


def linear(offset=0, size=64):
    return resource("linear", devPtr=device() + offset, sizeInBytes=size, **INTEGERS)


def pitched(pitch=64, height=2):
    return resource("pitch2D", devPtr=device(), width=16, height=height, pitchInBytes=pitch, **INTEGERS)


def texture(described, **sampling):
    sampling = struct(cu.CUDA_TEXTURE_DESC, flags=cu.CU_TRSF_READ_AS_INTEGER, **sampling)
    return cu.cuTexObjectCreate(described, sampling, None)


def level(number):
    shape = struct(cu.CUDA_ARRAY3D_DESCRIPTOR, Width=8, Format=cu.CU_AD_FORMAT_FLOAT, NumChannels=1)
    return cu.cuMipmappedArrayGetLevel(cu.cuMipmappedArrayCreate(shape, 2), number)


SAMPLERS = """extern "C" {
__global__ void plain(cudaTextureObject_t t, float *x) { x[threadIdx.x] = tex1D<float>(t, 0.5f); }
__global__ void level(cudaTextureObject_t t, float *x) { x[threadIdx.x] = tex1DLod<float>(t, 0.5f, x[threadIdx.x]); }
__global__ void gradient(cudaTextureObject_t t, float *x) {
    x[threadIdx.x] = tex1DGrad<float>(t, 0.5f, exp2f(x[threadIdx.x]) / 8, 0);
} }"""
EXACT = cu.CU_TRSF_NORMALIZED_COORDINATES | cu.CU_TRSF_DISABLE_TRILINEAR_OPTIMIZATION


def levels_chosen(sampler, flags=EXACT, **sampling):
    """Each level of the texture holds its own number."""
    mipmap = cu.cuMipmappedArrayCreate(
        struct(cu.CUDA_ARRAY3D_DESCRIPTOR, Width=8, Format=cu.CU_AD_FORMAT_FLOAT, NumChannels=1), 4
    )
    for number in range(4):
        cu.cuMemcpyHtoA(cu.cuMipmappedArrayGetLevel(mipmap, number), 0, np.full(8, number, "f4"), 32 >> number)
    kind = cu.CU_RESOURCE_TYPE_MIPMAPPED_ARRAY
    described = struct(cu.CUDA_RESOURCE_DESC, resType=kind, res__mipmap__hMipmappedArray=mipmap)
    sampling = struct(cu.CUDA_TEXTURE_DESC, **{"flags": flags, "maxMipmapLevelClamp": 3} | sampling)
    values = upload([-1, 0, 0.25, 0.5, 0.75, 1.5, 2.1, 9], "f4")
    launch(kernel(sampler, SAMPLERS), cu.cuTexObjectCreate(described, sampling, None), values, block=8)
    return download(values, 8, "f4")


BLENDED = {"mipmapFilterMode": cu.CU_TR_FILTER_MODE_LINEAR}
QUESTIONS = [
    Question("the nearest level", lambda: levels_chosen("level")),
    Question("blended levels", lambda: levels_chosen("level", **BLENDED)),
    Question("a bias on an explicit level", lambda: levels_chosen("level", mipmapLevelBias=1)),
    Question("a bias with no level", lambda: levels_chosen("plain", mipmapLevelBias=1)),
    Question("a least level with no level", lambda: levels_chosen("plain", minMipmapLevelClamp=2)),
    Question("levels from gradients", lambda: levels_chosen("gradient", **BLENDED)),
    Question("levels without normalised coordinates", lambda: levels_chosen("level", flags=0)),
]
QUESTIONS += statuses({
    "an array of no width": lambda: array(Width=0),
    "an array with depth and no height": lambda: array(Depth=2),
    "an array that is too wide": lambda: array(Width=1 << 30),
    "three channels": lambda: array(NumChannels=3),
    "an unknown format": lambda: array(Format=INVALID),
    "no layers": lambda: array(Flags=cu.CUDA_ARRAY3D_LAYERED),
    "a cubemap of five faces": lambda: array(Height=16, Depth=5, Flags=cu.CUDA_ARRAY3D_CUBEMAP),
    "a cubemap of oblongs": lambda: array(Height=8, Depth=6, Flags=cu.CUDA_ARRAY3D_CUBEMAP),
    "a flat description of a volume": lambda: cu.cuArrayGetDescriptor(array(Height=2, Depth=2)),
    "a level past the last": lambda: level(2),
    "destroying a level": lambda: cu.cuArrayDestroy(level(0)),
    "an unknown kind of resource": lambda: texture(struct(cu.CUDA_RESOURCE_DESC, resType=INVALID)),
    "a misaligned texture": lambda: texture(linear(offset=4)),
    "an empty texture": lambda: texture(linear(size=0)),
    "a texture of no height": lambda: texture(pitched(height=0)),
    "a short pitch": lambda: texture(pitched(32)),
    "a misaligned pitch": lambda: texture(pitched(68)),
    "an unknown address mode": lambda: texture(pitched(), addressMode=[INVALID] * 3),
    "an unknown filter": lambda: texture(pitched(), filterMode=INVALID),
    "filtering integers": lambda: texture(pitched(), filterMode=cu.CU_TR_FILTER_MODE_LINEAR),
    "the view of a texture that has none": lambda: cu.cuTexObjectGetResourceViewDesc(texture(linear())),
    "a destroyed texture": lambda: cu.cuTexObjectGetTextureDesc(after(cu.cuTexObjectDestroy, texture(linear()))),
    "a surface over linear memory": lambda: cu.cuSurfObjectCreate(linear()),
    "a surface over a plain array": lambda: cu.cuSurfObjectCreate(resource("array", hArray=array())),
})  # fmt: skip
