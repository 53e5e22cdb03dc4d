"""Draw the Mandelbrot set as a PNG: python mandelbrot.py [FILE]."""

import sys
from pathlib import Path

import numpy as np
from pictures import save_png

from cuda import gpu

SOURCE = """
extern "C" __global__ void mandelbrot(uchar3* picture, int2 size, double2 centre, double pixel, int limit) {
    int column = blockIdx.x * blockDim.x + threadIdx.x, row = blockIdx.y * blockDim.y + threadIdx.y;
    if (column >= size.x || row >= size.y) return;

    double cx = centre.x + (column - size.x / 2) * pixel, cy = centre.y - (row - size.y / 2) * pixel, x = 0, y = 0;
    int steps = 0;
    for (; steps < limit && x * x + y * y < 256; ++steps) {
        double next_x = x * x - y * y + cx;
        y = 2 * x * y + cy;
        x = next_x;
    }
    float t = steps == limit ? 0 : sqrtf(fmaxf(steps + 1 - log2f(logf(x * x + y * y)), 0) / limit), u = 1 - t;
    picture[row * size.x + column] = make_uchar3(2295 * u * t * t * t, 3825 * u * u * t * t, 2167 * u * u * u * t);
}
"""
WIDTH, HEIGHT, TILE = 960, 720, 16

mandelbrot = gpu.compile(SOURCE)["mandelbrot"]
picture = gpu.alloc((HEIGHT, WIDTH, 3), np.uint8)
# A tuple becomes an int2, and a complex number a double2.
mandelbrot[(WIDTH // TILE, HEIGHT // TILE), (TILE, TILE)](picture, (WIDTH, HEIGHT), -0.7 + 0j, 3.2 / WIDTH, 200)

save_png(Path(sys.argv[1] if len(sys.argv) > 1 else "mandelbrot.png"), gpu.from_device(picture))
