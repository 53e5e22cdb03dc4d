"""Sphinx settings. The reference pages come from the build, so install the package first (`make docs` does)."""

import csv
import shutil
from pathlib import Path

from matplotlib.figure import Figure

from cuda.bindings import __version__, driver

project = "Tenon"
release = __version__
extensions = ["sphinx.ext.autodoc"]
html_theme = "furo"
html_title = "Tenon"
html_show_copyright = False
add_module_names = False
toc_object_entries = False  # the reference has thousands

_docs = Path(__file__).parent
shutil.rmtree(_docs / "reference", ignore_errors=True)
shutil.copytree(_docs.parent / f"build/cuda-{driver.CUDA_VERSION}/generated/docs/reference", _docs / "reference")


def _draw_call_chart() -> None:
    """Draw the table of call times, so that the figures stand in one place."""
    with open(_docs / "calls.csv", newline="") as file:
        rows = list(csv.reader(file))[:0:-1]
    figure = Figure(figsize=(7, 4.5), layout="constrained")
    axes = figure.subplots()
    for column, shift, label, colour in ((2, -0.2, "NVIDIA's", "#999999"), (1, 0.2, "Tenon", "#2962ff")):
        axes.barh(
            [i + shift for i in range(len(rows))], [int(row[column]) for row in rows], 0.4, label=label, color=colour
        )
    axes.set_yticks(range(len(rows)), [row[0] for row in rows])
    axes.set_xlabel("nanoseconds per statement (lower is better)")
    axes.legend(reverse=True)
    figure.savefig(_docs / "reference/calls.svg")


_draw_call_chart()
