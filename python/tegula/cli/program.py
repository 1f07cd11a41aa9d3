"""Runs the user's program for a subcommand, and records the kernels that it launches."""

from __future__ import annotations

import argparse
import os
import pkgutil
import runpy
import sys
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import ModuleType

import tegula
from tegula.runtime import JITFunction
from tegula.runtime.target import TARGET_NAMES
from tegula.tools.recorder import Recorder, Use


def add_arguments(parser: argparse.ArgumentParser, takes_target: bool = False) -> None:
    if takes_target:
        parser.add_argument("--target", choices=TARGET_NAMES, help="default: the GPU's, or sm_90")
    parser.add_argument("-m", dest="is_module", action="store_true", help="the program is a module's name")
    parser.add_argument("program", nargs=argparse.REMAINDER, help="a script, and its arguments")


def check_arguments(options: argparse.Namespace) -> None:
    if options.program[:1] == ["--"]:
        del options.program[0]
    if not options.program:
        options.parser.error("name a script, or a module after -m")
    if not options.is_module and not os.path.exists(options.program[0]):
        options.parser.error(f"there is no file {options.program[0]}")


def _run_in_process(options: argparse.Namespace) -> None:
    """The program stays `__main__` afterwards, for its threads and exit handlers."""
    check_arguments(options)
    tegula.compat.install()
    name, sys.argv = options.program[0], list(options.program)
    main = sys.modules["__main__"] = ModuleType("__main__")
    run_module_as_main = vars(runpy)["_run_module_as_main"]
    # Python has put this command's directory first, unless `-P` told it not to.
    first_entry = slice(0 if getattr(sys.flags, "safe_path", False) else 1)
    if options.is_module:
        sys.path[first_entry] = [os.getcwd()]
        run_module_as_main(name)
    elif pkgutil.get_importer(path := os.path.abspath(name)):  # A directory or a zip file.
        sys.path[first_entry] = [path]
        run_module_as_main("__main__", alter_argv=False)
    else:
        sys.path[first_entry] = [os.path.dirname(os.path.realpath(name))]
        main.__file__, main.__loader__ = path, SourceFileLoader("__main__", path)
        exec(compile(Path(path).read_bytes(), path, "exec", dont_inherit=True), vars(main))


def record_launches(options: argparse.Namespace) -> list[Use]:
    """Runs the program. Exits with a message if it neither launched nor warmed up a kernel."""
    recorder = JITFunction.observer = Recorder(options.target)
    try:
        _run_in_process(options)
    except SystemExit as system_exit:
        if system_exit.code:
            raise
    finally:
        JITFunction.observer = None
    if not recorder.uses:
        sys.exit(f"{options.program[0]} launched no kernel")
    return list(recorder.uses.values())
