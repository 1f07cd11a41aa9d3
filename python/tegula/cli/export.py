"""Writes a program's kernels as C, which needs only the CUDA driver.

The program runs, on host arrays if there is no GPU. Each kernel that it launches or warms up becomes
a header and a source file, with every variant that the program needed, and one for all other launches.
"""

from __future__ import annotations

import argparse
from pathlib import Path

from tegula.cli import program
from tegula.runtime import CompiledKernel
from tegula.tools.c_names import RESERVED_NAMES, make_unique_identifier
from tegula.tools.c_source import CSource


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-o", "--output", type=Path, default=Path(), help="the output directory")
    program.add_arguments(parser, takes_target=True)


def main(options: argparse.Namespace) -> int:
    output_directory = options.output.absolute()  # The program may change the working directory.
    groups: dict[object, list[CompiledKernel]] = {}
    for use in program.record_launches(options):
        groups.setdefault((use.kernel.specialization, use.kernel.target), []).append(use.kernel)
    output_directory.mkdir(parents=True, exist_ok=True)
    names = list(RESERVED_NAMES)
    for variants in groups.values():
        name = make_unique_identifier(variants[0].name, names)
        first = variants[0]
        if all(variant.record["plan"]["guards"] for variant in variants):
            variants.append(
                first.specialization.make_general().get_variant(first.target, first.record["sample"])
            )
        source = CSource(name, variants)
        (output_directory / f"{name}.h").write_text(source.header())
        (output_directory / f"{name}.c").write_text(source.body())
        print(f"{options.output / name}.c: {len(variants)} variants of {source.description()}")
    return 0
