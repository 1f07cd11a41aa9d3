"""Diagrams of a kernel's layouts and of its loops' schedules, read from its GPU IR."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Iterator, Sequence

import tegula
from tegula.tools.listing import Line
from tegula.tools.markup import Markup, element

Linker = Callable[..., str]
"""Names the source lines of some `Line`s, in the format of the attribute `data-lines`."""

_LANE_BITS = 5
_MAX_CELLS = 16, 32
_PIPELINE_OP, _LOOP_OP, _COMPUTE_OP = "tgpu.channel", "scf.for", "tile.reduce"
_PIPELINE_USERS = ("tgpu.async_copy", "tgpu.producer_store", "tgpu.consumer_wait")
_USES = {
    "tgpu.load": "loaded",
    "tgpu.store": "stored",
    "tgpu.atomic": "updated",
    "tgpu.local_load": "read from a buffer",
    "tgpu.mma": "of a dot",
    "tgpu.convert_layout": "converted",
}
_STEPS = {
    "tgpu.async_copy": ("move", "fill {pipeline}"),
    "tgpu.producer_store": ("move", "fill {pipeline}"),
    "tgpu.load": ("move", "load"),
    "tgpu.store": ("move", "store"),
    "tgpu.atomic": ("move", "atomic"),
    "tgpu.local_alloc": ("shared", "write a buffer"),
    "tgpu.local_load": ("shared", "read a buffer"),
    "tgpu.convert_layout": ("shared", "change layout"),
    "tgpu.mma": ("dot", "dot"),
    "tgpu.consumer_wait": ("wait", "wait for {pipeline}"),
    "tgpu.consumer_release": ("wait", "release {pipeline}"),
    "tgpu.mma_wait": ("wait", "wait for dots except {pending}"),
    "tgpu.async_wait": ("wait", "wait for copies except {pending}"),
    "tile.barrier": ("wait", "barrier"),
    _COMPUTE_OP: ("compute", "compute"),
}

OP_NAMES = frozenset({_PIPELINE_OP, _LOOP_OP, *_PIPELINE_USERS, *_USES, *_STEPS})
"""The ops that are matched in printed IR. A test checks that each still exists."""


def _parse_op(line: Line) -> tuple[str, str, str]:
    """The result, the op's name and the rest."""
    found = re.match(r' *(?:(%\S+) = )?"?(\w+\.\w+)(.*)', line.text)
    return (found[1] or "", found[2], found[3]) if found else ("", "", "")


def _draw_grid(title: str, bases: Sequence[int], height: int, width: int) -> Markup:
    """The owner of each element, if bit i of an owner's index adds `bases[i]` to the row-major offset.

    A cell is the largest block that has one owner. The diagram ends where it starts to repeat.
    """
    along = [basis // width for basis in bases], [basis % width for basis in bases]
    cell = [min(filter(None, steps), default=0) for steps in along]
    full = [2 * max(steps) // size if size else 1 for steps, size in zip(along, cell, strict=True)]
    rows, columns = map(min, full, _MAX_CELLS)

    def draw_cell(row: int, column: int) -> Markup:
        offset = row * cell[0] * width + column * cell[1]
        number = sum(1 << bit for bit, basis in enumerate(bases) if offset & basis)
        return element("td", number, style=f"--hue: {360 * number >> len(bases)}")

    table = (element("tr", *(draw_cell(row, column) for column in range(columns))) for row in range(rows))
    sizes = "x".join(str(size or whole) for size, whole in zip(cell, (height, width), strict=True))
    copies = f"; {2 ** bases.count(0)} {title} hold each" * (0 in bases)
    caption = f"{title}, in cells of {sizes}{copies}" + "; truncated" * (full != [rows, columns])
    return element("table", element("caption", caption), *table)


def draw_layouts(lines: Sequence[Line], link: Linker) -> Iterator[Markup]:
    """One figure for each shape and layout that is moved, multiplied or converted."""
    named = dict(re.findall(r"(#layout\d*) = #tgpu.layout<(.*)>", "\n".join(line.text for line in lines)))
    users: dict[tuple[str, str], list[tuple[str, Line]]] = {}
    for line in lines:
        _, name, rest = _parse_op(line)
        types = re.findall(r"tensor<((?:\d+x)+)\w+, (#layout\d*)>", rest)
        if types and (use := _USES.get(name)):
            users.setdefault(types[0 if use == "stored" else -1], []).append((use, line))
    for (sizes, name), uses in users.items():
        bases = [int(basis) for basis in re.findall(r"\d+", named[name])]
        *outer, width = (tegula.next_power_of_2(int(size)) for size in sizes.split("x")[:-1])
        caption = f"{sizes[:-1]}, {name}: {', '.join(dict.fromkeys(use for use, _ in uses))}"
        owners = {"warps": bases[_LANE_BITS:], "lanes": bases[:_LANE_BITS]}
        grids = (_draw_grid(title, bits, math.prod(outer), width) for title, bits in owners.items() if bits)
        yield element(
            "figure", element("figcaption", caption), *grids, data_lines=link(*(line for _, line in uses))
        )


def _find_inner_loops(lines: Sequence[Line]) -> Iterator[tuple[str, Sequence[Line]]]:
    """The warp partition that runs each innermost loop, and its body."""
    partition, start, closing = "all warps", 0, None
    for number, (text, _) in enumerate(lines):
        if found := re.search(r"(producer|consumer) \{$", text):
            partition = found[1]
        elif _parse_op(lines[number])[1] == _LOOP_OP:
            start, closing = number + 1, text[: -len(text.lstrip())] + "}"
        elif closing and text.startswith(closing):
            if "tgpu.tile_loop" not in text:
                yield partition, lines[start:number]
            closing = None


def _draw_iteration(body: Sequence[Line], pipelines: dict[str, str], link: Linker) -> Iterator[Markup]:
    """The steps of one iteration. Adjacent equal steps are merged, unless they are dots."""
    steps: list[tuple[str, str, list[Line]]] = []
    for line in body:
        _, name, rest = _parse_op(line)
        is_arithmetic = re.match(r"math\.|arith\.\w+f$", name) and "tensor<" in rest
        if step := _STEPS.get(_COMPUTE_OP if is_arithmetic else name):
            pipeline = next(
                (pipelines[value] for value in re.findall(r"%\w+", rest) if value in pipelines), ""
            )
            label = step[1].format(pipeline=pipeline, pending=rest.strip()[:1])
            if not steps or steps[-1][1] != label or label == "dot":
                steps.append((step[0], label, []))
            steps[-1][2].append(line)
    return (element("li", label, class_=kind, data_lines=link(*ops)) for kind, label, ops in steps)


def draw_schedule(lines: Sequence[Line], link: Linker) -> Iterator[Markup]:
    """Each pipeline with its stages, and then one iteration of each innermost loop that uses one."""
    pipelines: dict[str, str] = {}

    def draw_row(title: str, items: Iterator[Markup], **attributes: str) -> Markup:
        return element("div", element("b", title), element("ol", *items), class_="row", **attributes)

    for line in lines:
        result, name, rest = _parse_op(line)
        if name == _PIPELINE_OP and (found := re.match(r" (\w+) (\d+).*?tensor<(\w+)>", rest)):
            pipelines[result] = f"pipeline {len(pipelines) + 1}"
            buffers = (element("li", found[3], class_="shared") for _ in range(int(found[2])))
            yield draw_row(f"{pipelines[result]} ({found[1]})", buffers, data_lines=link(line))
    for partition, body in _find_inner_loops(lines):
        if any(_parse_op(line)[1] in _PIPELINE_USERS for line in body):
            yield draw_row(f"an iteration of {partition}", _draw_iteration(body, pipelines, link))
