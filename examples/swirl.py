"""Swirl a picture through a texture into a surface, and save it as a PNG: python swirl.py [FILE]."""

import sys
from pathlib import Path

import numpy as np
from pictures import save_png

from cuda import gpu

SOURCE = """
extern "C" __global__ void swirl(cudaTextureObject_t image, cudaSurfaceObject_t out, int2 size, float angle) {
    int column = blockIdx.x * blockDim.x + threadIdx.x, row = blockIdx.y * blockDim.y + threadIdx.y;
    if (column >= size.x || row >= size.y) return;

    // A pixel's centre is at a half.
    float x = column + 0.5f - size.x / 2, y = row + 0.5f - size.y / 2, sine, cosine;
    sincosf(angle * expf(-12 * (x * x + y * y) / (size.y * size.y)), &sine, &cosine);
    // The texture blends the four nearest pixels, keeps within the edges, and gives bytes as fractions.
    float4 colour = tex2D<float4>(image, size.x / 2 + x * cosine - y * sine, size.y / 2 + x * sine + y * cosine);

    uchar4 pixel = make_uchar4(rintf(255 * colour.x), rintf(255 * colour.y), rintf(255 * colour.z), 255);
    surf2Dwrite(pixel, out, column * sizeof(pixel), row);
}
"""
WIDTH, HEIGHT, SQUARE, ANGLE = 640, 480, 40, 3.0

rows, columns = np.indices((HEIGHT, WIDTH))
is_light = (rows // SQUARE + columns // SQUARE) % 2
colours = [columns * 255 // WIDTH, rows * 255 // HEIGHT, 255 * is_light, np.full_like(rows, 255)]
picture = np.stack(colours, axis=-1).astype(np.uint8)

image = gpu.texture(picture, channels=4, filter="linear", address="clamp")
out = gpu.surface(gpu.alloc(like=picture), channels=4)
gpu.compile(SOURCE)["swirl"].forall((WIDTH, HEIGHT))(image, out, (WIDTH, HEIGHT), ANGLE)

save_png(Path(sys.argv[1] if len(sys.argv) > 1 else "swirl.png"), gpu.from_device(out)[..., :3])
