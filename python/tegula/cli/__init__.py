"""The `tegula` command. Each subcommand is a module with `add_arguments` and `main`."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Sequence

import tegula
from tegula.cli import cache, doctor, explain, export, run

_COMMANDS = (run, explain, export, cache, doctor)


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="tegula", description=tegula.__doc__)
    parser.add_argument("--version", action="version", version=f"tegula {tegula.__version__}")
    commands = parser.add_subparsers(required=True, metavar="command")
    for module in _COMMANDS:
        name, summary = module.__name__.rpartition(".")[2], (module.__doc__ or "").partition("\n")[0]
        command = commands.add_parser(name, help=summary, description=module.__doc__)
        command.set_defaults(main=module.main, parser=command)
        module.add_arguments(command)
    options = parser.parse_args(sys.argv[1:] if argv is None else argv)
    return int(options.main(options))
