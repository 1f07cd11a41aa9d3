"""Runs checks in other processes, so that the fuzzer outlives crashes, hangs and sticky CUDA errors."""

import collections
import contextlib
import multiprocessing
import signal
import sys
import time
from dataclasses import dataclass, field
from unittest import mock

from harness import BACKENDS

from fuzz.coverage import record_transformations
from fuzz.oracles import DISCARDED, PLAN_CHANGES_RESULT, UNSTABLE_BITS, WRONG_VALUES, Failure, check
from tegula.runtime import toolchain

CPU_TIMEOUT_SECONDS = 60
"""On processor time, so that a busy machine causes no timeout. A wait for a GPU spins, so it counts."""
WALL_TIMEOUT_SECONDS = 120
"""For a hang in a process that the worker has started."""
CRASH = "crash or hang"


@dataclass
class Outcome:
    failure: Failure | None
    transformations: collections.Counter = field(default_factory=collections.Counter)
    seconds: float = 0


class TimeLimitError(Exception):
    """The whole run is out of time."""


def skip_assembler():
    """The simulator runs PTX, and `ptxas` would double the time of a check."""
    result = {"cubin": b"", "log": "", "registers": 0, "spilled_bytes": 0}
    return mock.patch.object(toolchain, "assemble", return_value=result)


def run_check(case, backends, records_coverage, assembles):
    start, is_gpu = time.monotonic(), any(BACKENDS[name].is_gpu for name in backends)
    with (
        record_transformations()
        if records_coverage
        else contextlib.nullcontext(collections.Counter()) as counts,
        contextlib.nullcontext() if assembles or is_gpu else skip_assembler(),
    ):
        failure = check(case, backends)
    if (
        is_gpu
        and not failure
        and (torch := sys.modules.get("torch"))
        and torch.cuda.memory_reserved() > 2**30
    ):
        torch.cuda.empty_cache()
    return Outcome(failure, counts, time.monotonic() - start)


def serve_checks(connection):
    with contextlib.suppress(EOFError):
        for request in iter(connection.recv, None):
            signal.setitimer(signal.ITIMER_PROF, CPU_TIMEOUT_SECONDS)
            connection.send(run_check(*request))
            signal.setitimer(signal.ITIMER_PROF, 0)


class Worker:
    """A process that starts on demand. `deadline` is a value of `time.monotonic()`."""

    def __init__(self, deadline=float("inf")):
        self.deadline, self.process, self.connection = deadline, None, None

    def start(self):
        context = multiprocessing.get_context("spawn")
        self.connection, child_connection = context.Pipe()
        self.process = context.Process(target=serve_checks, args=(child_connection,), daemon=True)
        self.process.start()
        child_connection.close()

    def stop(self):
        if self.process:
            self.process.kill()
            self.process.join()
            self.connection.close()
        self.process = None

    def check(self, case, backend, records_coverage=False, assembles=False):
        if time.monotonic() > self.deadline:
            raise TimeLimitError
        if not self.process:
            self.start()
        try:
            self.connection.send((case, [backend], records_coverage, assembles))
            if self.connection.poll(max(min(self.deadline - time.monotonic(), WALL_TIMEOUT_SECONDS), 0)):
                outcome = self.connection.recv()
            elif time.monotonic() >= self.deadline:
                raise TimeLimitError
            else:
                outcome = Outcome(Failure(backend, CRASH, f"no result after {WALL_TIMEOUT_SECONDS} s"))
        except (EOFError, ConnectionError):
            self.process.join()
            outcome = Outcome(
                Failure(backend, CRASH, f"the process ended with exit code {self.process.exitcode}")
            )
        kind = outcome.failure and outcome.failure.kind
        # After a CUDA error, every later call in that process fails too.
        if kind == CRASH or (
            BACKENDS[backend].is_gpu
            and kind not in (None, WRONG_VALUES, UNSTABLE_BITS, PLAN_CHANGES_RESULT, DISCARDED)
        ):
            self.stop()
        return outcome
