import re
import textwrap
import zlib
from pathlib import Path

import numpy as np
import pytest

from support.gpu import run_python

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("saxpy.py", "is right"),
        ("reduction.py", "1000000 longs is"),
        ("overlap.py", "8 chunks on 2 streams"),
        ("graph.py", "from 1000 to 56.35"),
        ("conjugate_gradient.py", "steps, and agrees with NumPy"),
        ("two_processes.py", "squared 1000 values"),
        ("extension/run.py", "scaled 1000 values"),
    ],
)
def test_example_verifies_its_result(name, expected, tmp_path):
    if name.startswith("extension"):
        pytest.importorskip("Cython")
    assert expected in run_python(ROOT / "examples" / name, cwd=tmp_path, CUDA_SIM_STRICT="1").stdout


def read_png(path, height, width):
    rows = np.frombuffer(zlib.decompressobj().decompress(path.read_bytes().partition(b"IDAT")[2]), np.uint8)
    return rows.reshape(height, -1)[:, 1:].reshape(height, width, 3)


def test_swirl_matches_numpys(tmp_path):
    run_python(ROOT / "examples/swirl.py", cwd=tmp_path, CUDA_SIM_STRICT="1")
    rows, columns = np.indices((480, 640))
    picture = np.stack([columns * 255 // 640, rows * 255 // 480, 255 * ((rows // 40 + columns // 40) % 2)], -1)
    offset = columns - 319.5 + 1j * (rows - 239.5)
    turned = offset * np.exp(3j * np.exp(-12 * abs(offset) ** 2 / 480**2))
    (top, down), (left, across) = np.divmod(turned.imag + 239.5, 1), np.divmod(turned.real + 319.5, 1)
    expected = sum(
        picture[(top + i).clip(0, 479).astype(int), (left + j).clip(0, 639).astype(int)]
        * (abs(1 - i - down) * abs(1 - j - across))[..., None]
        for i in (0, 1)
        for j in (0, 1)
    )
    np.testing.assert_allclose(read_png(tmp_path / "swirl.png", 480, 640), expected, atol=3)


def test_mandelbrot(tmp_path):
    run_python(ROOT / "examples/mandelbrot.py", cwd=tmp_path)
    inside = ~read_png(tmp_path / "mandelbrot.png", 720, 960).any(axis=2)
    # The set's area is about 1.507, and 200 steps overestimate it a little.
    assert 1.507 < inside.sum() * (3.2 / 960) ** 2 < 1.56


def test_demo_falls_back_to_the_simulator_and_says_so():
    output = run_python(ROOT / "examples/demo.py", CUDA_SIM=None, CUDA_VISIBLE_DEVICES="").stdout
    for expected in ("generated from CUDA", "There is no GPU", "on the simulator", "expected const float*"):
        assert expected in output


def test_dask_spreads_a_program_over_devices(tmp_path):
    pytest.importorskip("distributed")
    output = run_python(ROOT / "examples/dask_workers.py", cwd=tmp_path, CUDA_SIM="1", CUDA_SIM_DEVICES="2").stdout
    assert "pi is 3.1415926536, from 16 tasks on devices [0, 1]" in output


def test_tutorial(tmp_path):
    text = (ROOT / "docs/tutorial.rst").read_text()

    def blocks(language):
        bodies = re.findall(rf"(?m)^\.\. code-block:: {language}\n((?:\n|   .*\n)+)", text)
        return "".join(textwrap.dedent(body).strip("\n") + "\n" for body in bodies)

    (tmp_path / "tutorial.py").write_text(blocks("python"))
    printed = run_python(tmp_path / "tutorial.py", cwd=tmp_path, CUDA_SIM_STRICT="1").stdout
    assert printed.split() == blocks("text").split() != []
