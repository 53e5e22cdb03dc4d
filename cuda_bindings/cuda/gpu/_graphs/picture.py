"""A graph's steps as a phrase, as DOT, and as a picture that needs no Graphviz."""

from __future__ import annotations

import collections
import html
from collections.abc import Iterator
from typing import NamedTuple

from .nodes import Step

_PLURALS = {"copy": "copies", "branch": "branches"}
_COLOURS = {"kernel": "#d7ecc1", "copy": "#cfe3f7", "fill": "#cfe3f7", "loop": "#fff6dd", "branch": "#fff6dd"}
_PLAIN_COLOUR = "#f2f2f2"
MOST_STEPS_DRAWN = 1000
# In pixels.
_LETTER, _LINE, _PADDING, _GAP = 7.3, 16, 10, 26


def _all(steps: list[Step]) -> Iterator[Step]:
    for step in steps:
        yield step
        yield from _all(step.body or [])


def summary(steps: list[Step]) -> str:
    counts = collections.Counter(step.kind for step in _all(steps))
    parts = [f"{n} {kind if n == 1 else _PLURALS.get(kind, kind + 's')}" for kind, n in counts.items()]
    return ", ".join(parts) or "no work"


def _lines(step: Step) -> list[str]:
    return [step.title, step.detail] if step.detail else [step.title]


def to_dot(steps: list[Step]) -> str:
    return "\n".join(
        ["digraph {", "  compound=true", "  node [shape=box, style=filled]", *_dot(steps, "n", "  "), "}\n"]
    )


def _dot(steps: list[Step], prefix: str, indent: str) -> Iterator[str]:
    """A step with a body is a cluster, within which the step's own node leads to the body's first steps."""
    for position, step in enumerate(steps):
        name = f"{prefix}{position}"
        label = "\\n".join(line.replace("\\", "\\\\").replace('"', '\\"') for line in _lines(step))
        node = f'{name} [label="{label}", fillcolor="{_COLOURS.get(step.kind, _PLAIN_COLOUR)}"]'
        if step.body is None:
            yield indent + node
        else:
            yield f"{indent}subgraph cluster_{name} {{"
            yield f"{indent}  {node}"
            yield from _dot(step.body, f"{name}_", indent + "  ")
            for first in (number for number, inner in enumerate(step.body) if not inner.after):
                yield f"{indent}  {name} -> {name}_{first} [style=dashed]"
            yield f"{indent}}}"
        for parent in step.after:
            source = f"{prefix}{parent}"
            if steps[parent].body is None:
                yield f"{indent}{source} -> {name}"
            else:
                yield f"{indent}{_last_node(steps[parent], source)} -> {name} [ltail=cluster_{source}]"


def _last_node(step: Step, name: str) -> str:
    return _last_node(step.body[-1], f"{name}_{len(step.body) - 1}") if step.body else name


class _Drawing(NamedTuple):
    width: float
    height: float
    elements: str

    def at(self, x: float, y: float) -> str:
        return f'<g transform="translate({x:.1f} {y:.1f})">{self.elements}</g>'


def to_svg(steps: list[Step]) -> str | None:
    """Return None for a graph that is empty, or too large to take in."""
    if not 0 < sum(1 for _ in _all(steps)) <= MOST_STEPS_DRAWN:
        return None
    drawing = _draw_graph(steps)
    width, height = round(drawing.width) + 2 * _GAP, round(drawing.height) + 2 * _PADDING
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" viewBox="0 0 {width} {height}" '
        f'font-family="monospace" font-size="12" text-anchor="middle">{drawing.at(_GAP, _PADDING)}</svg>'
    )


def _draw_step(step: Step) -> _Drawing:
    lines = _lines(step)
    body = _draw_graph(step.body or [])
    width = max(body.width, _LETTER * max(map(len, lines))) + 2 * _PADDING
    top = _LINE * len(lines) + _PADDING
    height = top + (body.height + _PADDING if step.body else 0)
    colour = _COLOURS.get(step.kind, _PLAIN_COLOUR)
    box = f'<rect width="{width:.1f}" height="{height:.1f}" rx="5" fill="{colour}" stroke="#666"/>'
    texts = [
        f'<text x="{width / 2:.1f}" y="{_LINE * number + 1}" fill="#000">{html.escape(line)}</text>'
        for number, line in enumerate(lines, 1)
    ]
    return _Drawing(width, height, "".join([box, *texts, body.at((width - body.width) / 2, top) if step.body else ""]))


def _draw_graph(steps: list[Step]) -> _Drawing:
    """Put each step in the row below the lowest of those that it follows."""
    boxes = [_draw_step(step) for step in steps]
    depths: list[int] = []
    rows: dict[int, list[int]] = collections.defaultdict(list)
    for position, step in enumerate(steps):
        depths.append(max((depths[parent] + 1 for parent in step.after), default=0))
        rows[depths[-1]].append(position)
    row_widths = {depth: sum(boxes[each].width + _GAP for each in row) - _GAP for depth, row in rows.items()}
    width = max(row_widths.values(), default=0)

    corners: dict[int, tuple[float, float]] = {}
    y = 0.0
    for depth, row in sorted(rows.items()):
        x = (width - row_widths[depth]) / 2
        for position in row:
            corners[position] = x, y
            x += boxes[position].width + _GAP
        y += max(boxes[position].height for position in row) + _GAP

    arrows = []
    for position, step in enumerate(steps):
        end = corners[position][0] + boxes[position].width / 2, corners[position][1]
        for parent in step.after:
            start = corners[parent][0] + boxes[parent].width / 2, corners[parent][1] + boxes[parent].height
            arrows.append(_arrow(start, end))
    placed = [box.at(*corners[position]) for position, box in enumerate(boxes)]
    return _Drawing(width, max(y - _GAP, 0), "".join(placed + arrows))


def _arrow(start: tuple[float, float], end: tuple[float, float]) -> str:
    (x0, y0), (x1, y1) = start, end
    curve = f"M{x0:.1f} {y0:.1f} C{x0:.1f} {y1 - 12:.1f} {x1:.1f} {y1 - 22:.1f} {x1:.1f} {y1 - 6:.1f}"
    return f'<path d="{curve}" fill="none" stroke="#888"/><path d="M{x1:.1f} {y1:.1f} l-4 -7 h8 z" fill="#888"/>'
