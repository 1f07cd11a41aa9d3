"""Checks generated kernels, shrinks the first few failures of each kind, and reports the coverage."""

import argparse
import collections
import contextlib
import itertools
import os
import sys
import tempfile
import threading
import time
from concurrent import futures
from pathlib import Path

from harness import BACKENDS

from fuzz import coverage
from fuzz.case import Case
from fuzz.generators import SHARES, generate, get_generator_name
from fuzz.oracles import DISCARDED
from fuzz.shrinker import shrink
from fuzz.workers import CRASH, TimeLimitError, Worker

ASSEMBLED_SEED_PERIOD = 16
"""In the simulator, one kernel in so many also goes through `ptxas`."""
MIN_KERNELS_FOR_COVERAGE = 5000
"""In a run of this length, each transformation is expected to fire several times."""


def parse_options(arguments):
    def make_list_parser(choices):
        def parse_list(text):
            if unknown := set(text.split(",")) - set(choices):
                raise argparse.ArgumentTypeError(f"{unknown.pop()!r} is not one of {', '.join(choices)}")
            return text.split(",")

        return parse_list

    parser = argparse.ArgumentParser("python -m fuzz", description=__doc__)
    add = parser.add_argument
    add("files", nargs="*", type=Path, help="saved cases to check, on every back end, instead of new ones")
    add("--seed", type=int, default=0, help="the first seed")
    add("--count", type=int, default=1000, help="the number of kernels, without discarded mutants")
    add(
        "--time-limit",
        type=float,
        default=float("inf"),
        help="stop and print the summary after so many seconds",
    )
    add("--jobs", type=int, default=len(os.sched_getaffinity(0)), help="the number of worker processes")
    add(
        "--backends",
        type=make_list_parser(BACKENDS),
        default="sm_90,sm_90,sm_80",
        help="each kernel runs on one",
    )
    add("--generators", type=make_list_parser(SHARES), default=list(SHARES), help=", ".join(SHARES))
    add("--shrink", type=int, default=2, help="the number of failures of each kind to shrink")
    add("--output", type=Path, default=Path("build/fuzz"), help="the directory for failing cases")
    add("--no-coverage", dest="coverage", action="store_false", help="do not count transformations")
    return parser.parse_args(arguments)


class Run:
    def __init__(self, options):
        self.options, self.start_time, self.lock = options, time.monotonic(), threading.Lock()
        self.seeds = (
            seed for seed in itertools.count(options.seed) if get_generator_name(seed) in options.generators
        )
        self.saved_cases = itertools.product(options.files, dict.fromkeys(options.backends))
        self.claimed_count = self.discarded_count = 0
        self.fired_by_seed = {}
        self.kernel_counts, self.seconds = collections.Counter(), collections.Counter()
        self.failure_counts, self.transformations = collections.Counter(), collections.Counter()

    def claim_case(self):
        """Returns the next seed or file with its back end, or None."""
        with self.lock:
            if self.options.files:
                return next(self.saved_cases, None)
            if self.claimed_count - self.discarded_count >= self.options.count:
                return None
            self.claimed_count += 1
            seed = next(self.seeds)
        return seed, self.options.backends[seed // 3 % len(self.options.backends)]

    def save_failure(self, worker, seed, case, failure, shrinks):
        """Saves each smaller case as it is found, so that the time limit loses nothing."""

        def fails(candidate):
            found = worker.check(
                candidate, failure.backend, assembles=failure.kind == "AssemblerError"
            ).failure
            if is_same := found and (found.backend, found.kind) == (failure.backend, failure.kind):
                save(candidate, found)
            return is_same

        def save(candidate, found):
            comment = "\n".join(
                f"# {line}" for line in f"{found.backend}: {found.kind}: {found.details}".splitlines()
            )
            (self.options.output / f"{seed}.py").write_text(f"{candidate}{comment}\n")

        self.options.output.mkdir(parents=True, exist_ok=True)
        save(case, failure)
        if shrinks:
            shrink(case, fails)

    def check_case(self, worker, name, backend):
        is_saved = isinstance(name, Path)
        case, source = (
            (Case.load(name.read_text()), "files") if is_saved else (generate(name), get_generator_name(name))
        )
        outcome = worker.check(
            case, backend, self.options.coverage, is_saved or name % ASSEMBLED_SEED_PERIOD == 0
        )
        failure = outcome.failure
        with self.lock:
            self.seconds[source] += outcome.seconds
            if failure and failure.kind == DISCARDED:
                self.discarded_count += 1
                return
            self.kernel_counts[source] += 1
            self.transformations.update(outcome.transformations)
            if not failure:
                self.fired_by_seed |= (
                    {name: coverage.select_fired(outcome.transformations)} if backend == "sm_90" else {}
                )
                return
            self.failure_counts[failure.kind] += 1
            shrinks = failure.kind != CRASH and self.failure_counts[failure.kind] <= self.options.shrink
            print(f"{name} ({source}) on {failure.backend}: {failure.kind}: {failure.details}", flush=True)
        if not is_saved:
            self.save_failure(worker, name, case, failure, shrinks)

    def run_worker(self):
        worker = Worker(self.start_time + self.options.time_limit)
        try:
            with contextlib.suppress(TimeLimitError):
                while claimed := self.claim_case():
                    self.check_case(worker, *claimed)
        finally:
            worker.stop()

    def print_summary(self):
        """Returns whether the run passed."""
        total, options = self.kernel_counts.total(), self.options
        if self.transformations and not options.files:
            print("\nCompilations in which each transformation fired:")
            print(coverage.format_report(self.transformations))
            if self.fired_by_seed:
                print("Covering seeds for sm_90:", coverage.choose_covering_seeds(self.fired_by_seed))
        print("\nKernels, and a worker's seconds for each:")
        for source, count in self.kernel_counts.most_common():
            print(f"{count:7}  {self.seconds[source] / count:5.2f}  {source}")
        print(
            f"\n{total} kernels in {time.monotonic() - self.start_time:.0f} s "
            f"({self.seconds.total() / max(total, 1):.2f} s each in a worker), "
            f"{self.failure_counts.total()} failed, {self.discarded_count} mutants discarded"
        )
        for kind, count in self.failure_counts.most_common():
            print(f"{count:7}  {kind}")
        # The grids suit the simulated GPU, and only sm_90 has every transformation.
        is_complete = total >= MIN_KERNELS_FOR_COVERAGE and "sm_90" in options.backends
        missed = (
            coverage.list_missed(self.transformations)
            if is_complete and {*options.generators} == {*SHARES}
            else []
        )
        for name in missed:
            print(f"never fired: {name}")
        return not self.failure_counts and not missed


def main(arguments=None):
    run = Run(parse_options(arguments))
    with (
        tempfile.TemporaryDirectory() as cache_directory,
        futures.ThreadPoolExecutor(run.options.jobs) as threads,
    ):
        os.environ.update(TEGULA_CACHE_DIR=cache_directory, OPENBLAS_NUM_THREADS="1")
        os.environ.update(TEGULA_VERIFY="1", TEGULA_CHECK_ANALYSES="1", TEGULA_BACKGROUND_COMPILE="0")
        for job in [threads.submit(run.run_worker) for _ in range(run.options.jobs)]:
            job.result()
    return 0 if run.print_summary() else 1


if __name__ == "__main__":
    sys.exit(main())
