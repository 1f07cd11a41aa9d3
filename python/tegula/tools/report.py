"""A kernel's source beside the compiler's decisions, as text or as one self-contained page."""

from __future__ import annotations

import linecache
import statistics
from collections.abc import Iterator, Sequence
from importlib import resources

from tegula.tools import diagrams
from tegula.tools.listing import Line, list_source_locations, stage_lines
from tegula.tools.markup import Markup, element
from tegula.tools.recorder import Use
from tegula.tools.roofline import work_of

_STAGES = {"tile": "Tile IR", "gpu": "GPU IR", "llir": "LLVM IR", "ptx": "PTX"}


def _measurements(use: Use) -> tuple[list[str], dict[str, float]]:
    """Sentences about the first launch, and the share of each of the GPU's limits that it reaches."""
    if not use.launches:
        return [], {}
    work, shares = work_of(use.first), {}
    sentences = [f"the first one's work is {work}" if work else "its work depends on what it reads"]
    if use.milliseconds:
        time = statistics.median(use.milliseconds)
        shares = (
            {limit: floor / time for limit, floor in work.floors(use.first.device).items()} if work else {}
        )
        sentences.append(f"it takes {time * 1e3:.1f} us with a cold L2 cache")
    if shares:
        limit = max(shares, key=shares.__getitem__)
        sentences[-1] += f": {shares[limit]:.0%} of the roofline, which is set by {limit}"
    return sentences, shares


def _heading(use: Use, measured: list[str]) -> Iterator[str]:
    kernel = use.kernel
    yield kernel.summary()
    yield f"{use.launches} launch{'es' * (use.launches != 1)} with {kernel.specialization.settings()}"
    yield from measured + kernel.warnings()
    yield from (text for (_, line), texts in kernel.remarks().items() if not line for text in texts)


def text(use: Use) -> str:
    lines, remarks = [*_heading(use, _measurements(use)[0]), ""], use.kernel.remarks()
    for location in list_source_locations(use.kernel):
        code = linecache.getline(*location).rstrip()
        indent = " " * (len(code) - len(code.lstrip()))
        lines += [
            f"{location[1]:5} | {code}",
            *(f"      | {indent}^ {remark}" for remark in remarks.get(location, ())),
        ]
    return "\n".join(lines)


def _section(use: Use) -> Markup:
    kernel, remarks = use.kernel, use.kernel.remarks()
    numbers = {location: str(number) for number, location in enumerate(list_source_locations(kernel))}

    def link(*lines: Line) -> str:
        return " ".join(dict.fromkeys(numbers[p] for line in lines for p in line.locations if p in numbers))

    source = []
    for location, number in numbers.items():
        code = linecache.getline(*location).rstrip()
        source.append(element("div", element("i", location[1]), code, data_lines=number, tabindex=0))
        source += (element("p", remark) for remark in remarks.get(location, ()))
    listings = {stage: stage_lines(kernel, stage) for stage in _STAGES}
    tabs = element("nav", *(element("button", title, data_stage=stage) for stage, title in _STAGES.items()))
    stages = (
        element(
            "div",
            *(element("div", line.text, data_lines=link(line)) for line in lines),
            class_="code",
            data_stage=stage,
        )
        for stage, lines in listings.items()
    )
    measured, shares = _measurements(use)
    parts = [element("h2", kernel.name), *(element("p", note) for note in _heading(use, measured))]
    parts += (
        element("label", element("meter", value=share), f"{share:.0%} of {limit}")
        for limit, share in shares.items()
    )
    parts.append(
        element(
            "div",
            element("div", *source, class_="code source"),
            element("div", tabs, *stages),
            class_="panes",
        )
    )
    for title, draw in (("Schedule", diagrams.draw_schedule), ("Layouts", diagrams.draw_layouts)):
        if figures := list(draw(listings["gpu"], link)):
            parts += element("h3", title), element("div", *figures, class_=title.lower())
    return element("section", *parts)


def page(uses: Sequence[Use]) -> str:
    frame = resources.files("tegula.tools").joinpath("report.html").read_text()
    return frame.replace("<!-- kernels -->", "\n".join(map(_section, uses)))
