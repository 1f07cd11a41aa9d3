"""Forces each of the planner's candidates on each recording, and stores the times beside it."""

import json
import multiprocessing
import signal
import statistics
import time

import torch
from recording import Recording

from tegula.errors import OutOfResources
from tegula.runtime import target as targets

MAX_SLOWDOWN = 4
"""Candidates that are predicted to be this much slower than the best are not timed."""
TIMEOUT_SECONDS = 10
ROUND_COUNT = 5


def get_timings_path(path):
    return path.with_suffix(".timings")


def compile_candidates(path, max_count):
    """The first row is the planner's own choice. No two rows have the same code."""
    recording, target, rows = Recording(path), targets.get_target_by_name("sm_90"), {}
    chosen = recording.compile({}, target)
    limit = MAX_SLOWDOWN * chosen.candidates[0]["microseconds"]
    others = [each["config"] for each in chosen.candidates[1:] if each["microseconds"] < limit]
    # The best half in full, and then an even sample of the rest.
    best, rest = others[: max_count // 2], others[max_count // 2 :]
    for forced in [{}, *best, *rest[:: len(rest) * 2 // max_count + 1]]:
        try:
            kernel = recording.compile(forced, target)
        except OutOfResources:
            continue
        row = {"forced": forced, "config": kernel.candidates[0]["config"]}
        rows.setdefault(kernel.ptx, row | {"registers": kernel.n_regs, "spills": kernel.n_spills})
    return list(rows.values())


def measure_microseconds(launches, flush_buffer):
    """The median of each launch with a cold L2, in interleaved rounds."""
    events = [[] for _ in launches]
    for _ in range(ROUND_COUNT + 1):
        for launch, pairs in zip(launches, events, strict=True):
            start, stop = (torch.cuda.Event(enable_timing=True) for _ in range(2))
            flush_buffer.max()
            start.record()
            launch()
            stop.record()
            pairs.append((start, stop))
    torch.cuda.synchronize()
    return [
        statistics.median(start.elapsed_time(stop) for start, stop in pairs[1:]) * 1e3 for pairs in events
    ]


def serve_timing(jobs):
    flush_buffer = torch.zeros(2**26, dtype=torch.int32, device="cuda")
    for path, rows in iter(jobs.get, None):
        signal.alarm(TIMEOUT_SECONDS)
        recording = Recording(path)
        times = measure_microseconds([recording.bind(row["forced"]) for row in rows], flush_buffer)
        rows = [row | {"microseconds": microseconds} for row, microseconds in zip(rows, times, strict=True)]
        get_timings_path(path).write_text(json.dumps(rows))
        signal.alarm(0)


def time_recordings(paths, max_count, seconds, job_count):
    """Compiles in `job_count` processes, and times in another, which is replaced after a CUDA error."""
    context, deadline = multiprocessing.get_context("fork"), time.monotonic() + seconds
    jobs = context.Queue()
    with context.Pool(job_count) as pool:
        pending = [
            pool.apply_async(
                compile_candidates,
                (path, max_count),
                callback=lambda rows, path=path: jobs.put((path, rows)),
                error_callback=lambda error, path=path: print(f"{path.name}: {error}"),
            )
            for path in paths
            if not get_timings_path(path).exists()
        ]
        worker, is_compiling = None, True
        while time.monotonic() < deadline and (not worker or worker.exitcode != 0):
            if not worker or worker.exitcode:
                worker = context.Process(target=serve_timing, args=(jobs,), daemon=True)
                worker.start()
            if is_compiling and all(result.ready() for result in pending):
                is_compiling = False
                jobs.put(None)
            worker.join(0.2)
    jobs.cancel_join_thread()
