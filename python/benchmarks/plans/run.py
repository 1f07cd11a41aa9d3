#!/usr/bin/env python3
"""Measures the planner and calibrates the cost model.

run.py record DIRECTORY SCRIPT [ARGUMENT...]   stores each distinct launch of a Triton program (GPU)
run.py time DIRECTORY                          times the planner's candidates for each launch (GPU)
run.py report DIRECTORY                        compares predicted with measured times
run.py fit DIRECTORY                           prints rates for include/tegula/CostModel/Rates.h

A third of the kernels is held out: `fit` never sees them.
"""

import argparse
import math
import os
import runpy
import sys
from pathlib import Path

from calibration import RATE_NAMES, Sample, fit_rates, print_report
from recording import record_launch
from timing import get_timings_path, time_recordings

import tegula.compat
from tegula import _C
from tegula.runtime.jit import JITFunction


def record_program(directory, command):
    def observe_launch(prepared, launch):
        if launch:
            record_launch(prepared, directory, script=Path(command[0]).stem)
            return launch()

    directory.mkdir(parents=True, exist_ok=True)
    JITFunction.observer, sys.argv = observe_launch, command
    sys.path.insert(0, str(Path(command[0]).parent))
    tegula.compat.install()
    runpy.run_path(command[0], run_name="__main__")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--candidates", type=int, default=12, help="the most to time for one launch")
    parser.add_argument("--seconds", type=float, default=math.inf, help="when to stop timing")
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    parser.add_argument("action", choices=["record", "time", "report", "fit"])
    parser.add_argument("directory", type=Path)
    parser.add_argument("command", nargs=argparse.REMAINDER)
    args = parser.parse_args()
    if args.action == "record":
        if not args.command:
            parser.error("record needs a script")
        return record_program(args.directory, args.command)
    # The names end in a hash, so a run that stops early has timed a random sample.
    paths = sorted(args.directory.glob("*.json"), key=lambda path: path.stem[-8:])
    if args.action == "time":
        return time_recordings(paths, args.candidates, args.seconds, args.jobs)
    samples = [Sample(path) for path in paths if get_timings_path(path).exists()]
    if len({sample.is_held_out for sample in samples}) < 2:
        parser.error(f"{args.directory} has {len(samples)} timed launches, too few to hold some out")
    rates = _C.Rates()
    if args.action == "fit":
        rates = fit_rates([sample for sample in samples if not sample.is_held_out])
        for name in RATE_NAMES:
            print(f"RATE({name}, {getattr(rates, name):.3g})")
    print_report(samples, rates)


if __name__ == "__main__":
    main()
