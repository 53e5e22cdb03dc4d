"""Sampling textures that have several levels."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from support.device import cu, download, kernel, launch, struct, upload

pytestmark = pytest.mark.usefixtures("context")

SOURCE = """
#define EACH(name, value) extern "C" __global__ void name(cudaTextureObject_t t, const float4 *at, float *out) \\
    { float4 p = at[threadIdx.x]; out[threadIdx.x] = value; }
EACH(plain, tex2D<float>(t, p.x, p.y))
EACH(plane, tex2DLod<float>(t, p.x, p.y, p.w))
EACH(volume, tex3DLod<float>(t, p.x, p.y, p.z, p.w))
EACH(layers, tex2DLayeredLod<float>(t, p.x, p.y, p.z, p.w))
EACH(cube, texCubemapLod<float>(t, p.x, p.y, p.z, p.w))
EACH(gradients, tex2DGrad<float>(t, 0.5f, 0.5f, make_float2(p.x, p.y), make_float2(p.z, p.w)))
EACH(cube_gradients, texCubemapGrad<float>(t, 0, 0, p.z, make_float4(p.x, 0, 0, 0), make_float4(0, p.y, 0, 0)))
"""
BLENDED = {"mipmapFilterMode": cu.CU_TR_FILTER_MODE_LINEAR}


def texture_of(levels, flags=0, view=None, **sampling):
    """Each level has the shape (depth, height, width), or the last two."""
    *depth, height, width = levels[0].shape
    shape = {"Width": width, "Height": height, "Depth": sum(depth), "Flags": flags}
    described = struct(cu.CUDA_ARRAY3D_DESCRIPTOR, Format=cu.CU_AD_FORMAT_FLOAT, NumChannels=1, **shape)
    mipmap = cu.cuMipmappedArrayCreate(described, len(levels))
    for number, level in enumerate(levels):
        data = np.array(level, "f4", ndmin=3)
        ends = {"srcMemoryType": cu.CU_MEMORYTYPE_HOST, "srcHost": data.ctypes.data, "srcPitch": data[0, 0].nbytes}
        ends |= {"dstMemoryType": cu.CU_MEMORYTYPE_ARRAY, "dstArray": cu.cuMipmappedArrayGetLevel(mipmap, number)}
        extent = {"WidthInBytes": data[0, 0].nbytes, "Height": data.shape[1], "Depth": len(data)}
        cu.cuMemcpy3D(struct(cu.CUDA_MEMCPY3D, srcHeight=data.shape[1], **ends, **extent))
    kind = cu.CU_RESOURCE_TYPE_MIPMAPPED_ARRAY
    usual = {
        "flags": cu.CU_TRSF_NORMALIZED_COORDINATES | cu.CU_TRSF_DISABLE_TRILINEAR_OPTIMIZATION,
        "maxMipmapLevelClamp": 99,
    }
    resource = struct(cu.CUDA_RESOURCE_DESC, resType=kind, res__mipmap__hMipmappedArray=mipmap)
    return cu.cuTexObjectCreate(resource, struct(cu.CUDA_TEXTURE_DESC, **usual | sampling), view)


def sample(name, texture, points):
    results = upload([-1] * len(points), "f4")
    launch(kernel(name, SOURCE), texture, upload(points, "f4"), results, block=len(points))
    return download(results, len(points), "f4")


def numbered(*depth):
    """Levels that each hold their own number."""
    return [np.full((*depth, 8 >> number, 8 >> number), number) for number in range(4)]


def at_levels(*levels):
    return [(0.5, 0.5, 0, level) for level in levels]


@pytest.mark.parametrize(
    ("name", "flags", "shapes"),
    [
        ("plane", 0, [(3, 10), (1, 5), (1, 2), (1, 1)]),
        ("volume", 0, [(4, 2, 6), (2, 1, 3), (1, 1, 1)]),
        ("layers", cu.CUDA_ARRAY3D_LAYERED, [(3, 4, 4), (3, 2, 2), (3, 1, 1)]),
    ],
)
def test_every_texel_of_every_level(name, flags, shapes):
    levels = [np.random.default_rng(0).random(shape, "f4") + number for number, shape in enumerate(shapes)]
    points = []
    for number, level in enumerate(levels):
        depth, height, width = shape = (1, *level.shape)[-3:]
        for z, y, x in np.ndindex(shape):
            points.append(((x + 0.5) / width, (y + 0.5) / height, z if flags else (z + 0.5) / depth, number))
    assert sample(name, texture_of(levels, flags), points) == np.concatenate(levels, axis=None).tolist()


@pytest.mark.parametrize(
    ("sampling", "expected"),
    [
        ({}, [0, 0, 1, 2, 3]),
        (BLENDED, [0, 0.25, 0.75, 2, 3]),
        ({"minMipmapLevelClamp": 1, "maxMipmapLevelClamp": 2}, [1, 1, 1, 2, 2]),
        ({"maxMipmapLevelClamp": 0}, [0, 0, 0, 0, 0]),
        ({"mipmapLevelBias": 1}, [0, 1, 2, 3, 3]),
    ],
)
def test_how_a_level_is_chosen(sampling, expected):
    assert sample("plane", texture_of(numbered(), **sampling), at_levels(-1, 0.25, 0.75, 2, 50)) == expected


def test_filtering_within_and_between_levels():
    levels = [np.array([[0, 2, 4, 6]] * 2), np.array([[10, 30]])]
    texture = texture_of(levels, filterMode=cu.CU_TR_FILTER_MODE_LINEAR, **BLENDED)
    assert sample("plane", texture, at_levels(0, 0.5, 1)) == [3, 11.5, 20]
    assert sample("plain", texture, at_levels(1)) == [3]


def test_gradients_choose_the_level_where_a_step_is_one_texel():
    steps = np.array([(1, 0, 0, 1), (4, 0, 0, 1), (0, 1, 2, 0), (2, 2, 0, 0), (0, 0, 0, 0)]) / 8
    assert_allclose(sample("gradients", texture_of(numbered(), **BLENDED), steps), [0, 2, 1, 1.5, 0], atol=0.1)


def test_a_cubemap():
    levels = [level + 10 * np.arange(6)[:, None, None] for level in numbered(6)]
    texture = texture_of(levels, cu.CUDA_ARRAY3D_CUBEMAP)
    assert sample("cube", texture, [(1, 0, 0, 1), (0, -1, 0, 3), (0, 0, 1, 2)]) == [1, 33, 42]
    # At a distance of 1 a face is 2 across, so a texel of the largest level is a quarter.
    assert sample("cube_gradients", texture, [(0.25, 0.25, 1, 0), (1, 1, 1, 0), (1, 1, 2, 0)]) == [40, 42, 41]


def test_a_view_of_some_levels():
    form = {"format": cu.CU_RES_VIEW_FORMAT_FLOAT_1X32, "width": 8, "height": 8}
    view = struct(cu.CUDA_RESOURCE_VIEW_DESC, firstMipmapLevel=1, lastMipmapLevel=2, **form)
    assert sample("plane", texture_of(numbered(), view=view), at_levels(0, 1, 2)) == [1, 2, 2]
