"""Runs a Python program with Tegula in place of Triton."""

from __future__ import annotations

import argparse
import os
import subprocess
import sys
from pathlib import Path
from typing import NoReturn

import tegula
from tegula.cli import program

_FLAGS_THAT_SKIP_STARTUP = ("-E", "-I", "-S")
"""With these, Python would not import the `sitecustomize` that installs Tegula."""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    program.add_arguments(parser)


def main(options: argparse.Namespace) -> NoReturn:
    """Replaces this process with Python, so that nothing of the command is visible to the program."""
    program.check_arguments(options)
    # `python -m tegula` also finds the package in the working directory, where a script would not.
    if (root := Path(tegula.__file__).parents[1]) == Path.cwd():
        os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [os.environ.get("PYTHONPATH"), str(root)]))
    tegula.compat.export_to_children()
    flags = vars(subprocess)["_args_from_interpreter_flags"]()
    flags = [flag for flag in flags if flag not in _FLAGS_THAT_SKIP_STARTUP]
    flags += ["-u"] * getattr(sys.stdout, "write_through", False) + ["-m"] * options.is_module
    os.execv(sys.executable, [sys.executable, *flags, *options.program])
