"""Runs a program, and reports how each kernel was compiled and why."""

from __future__ import annotations

import argparse
from pathlib import Path

from tegula.cli import program
from tegula.tools import report


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--html", type=Path, help="write one page, with diagrams and the IR of every stage")
    program.add_arguments(parser, takes_target=True)


def main(options: argparse.Namespace) -> int:
    if options.html and (options.html.is_dir() or not options.html.parent.is_dir()):
        options.parser.error(f"--html must name a file in an existing directory, not {options.html}")
    page = options.html and options.html.absolute()  # The program may change the working directory.
    uses = program.record_launches(options)
    if page:
        page.write_text(report.page(uses), encoding="utf-8")
        print(f"wrote {options.html}")
    else:
        print(*map(report.text, uses), sep="\n\n")
    return 0
