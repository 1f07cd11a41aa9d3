"""A kernel's source and IR as lines, each of which knows the source lines that it came from."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

from tegula.runtime import CompiledKernel

Place = tuple[str, int]
"""A file and a line."""


class Line(NamedTuple):
    text: str
    locations: list[Place]
    """The innermost first, then its callers."""


def _mlir_lines(text: str) -> Iterator[Line]:
    aliases = dict(re.findall(r"^(#loc\d*) = (.*)$", text, re.MULTILINE))

    def locations(location: str) -> list[Place]:
        direct = [(file, int(line)) for file, line in re.findall(r'"([^"]*)":(\d+):\d', location)]
        return direct + [
            p for alias in re.findall(r"#loc\d*", location) for p in locations(aliases.get(alias, ""))
        ]

    for line in text.splitlines():
        if line and not line.startswith("#loc"):
            yield Line(re.sub(r' loc\((#loc\d*|unknown|"[^"]*":[\d:]*)\)', "", line), locations(line))


def _llvm_lines(text: str) -> Iterator[Line]:
    nodes = dict(re.findall(r"^(!\d+) = (?:distinct )?!DI(.*)$", text, re.MULTILINE))

    def field(node: str, name: str) -> str:
        found = re.search(rf'\b{name}: ("[^"]*"|[!\d]+)', nodes.get(node, ""))
        return found[1].strip('"') if found else ""

    for line in text.splitlines():
        code, _, reference = re.sub(r",? (?=!dbg )", "", line).partition("!dbg ")
        reference = reference.partition(",")[0]
        if not line.startswith("!"):
            file = field(field(field(reference, "scope"), "file"), "filename")
            yield Line(code + " {" * reference.endswith("{"), [(file, int(field(reference, "line") or 0))])


def _ptx_lines(text: str) -> Iterator[Line]:
    files, locations = dict(re.findall(r'\.file\s+(\d+)\s+"([^"]*)"', text)), []
    for line in text.splitlines():
        if location := re.match(r"\s*\.loc\s+(\d+)\s+(\d+)", line):
            locations = [(files.get(location[1], ""), int(location[2]))]
        else:
            yield Line(line, locations)


def stage_lines(kernel: CompiledKernel, stage: str) -> list[Line]:
    """Without their written locations."""
    return list({"llir": _llvm_lines, "ptx": _ptx_lines}.get(stage, _mlir_lines)(kernel.asm[stage]))


def list_source_locations(kernel: CompiledKernel) -> list[Place]:
    """All of the kernel's own lines, then the lines of other functions that have remarks."""
    source = kernel.specialization.fn.source
    first, last = source.tree.lineno, source.tree.end_lineno or source.tree.lineno
    own = [(source.file, source.line_offset + line) for line in range(first, last + 1)]
    return own + sorted(location for location in kernel.remarks() if location[1] and location not in own)
