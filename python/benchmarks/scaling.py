#!/usr/bin/env python3
"""Measure how compile time and memory grow when one dimension of a kernel grows ten times.

scaling.py [--only REGEX] [--target sm_90] [--timeout SECONDS] [--memory GIB]

Each kernel compiles in a child process, under a cap on CPU time and address space. Times are CPU
seconds, and memory is the growth of the peak resident set. The last rows exceed the documented
limits and must give a CompilationError. The exit status is 1 if any row fails. Needs no GPU.
"""

import argparse
import json
import os
import re
import resource
import subprocess
import sys
import tempfile
import textwrap
import time
from pathlib import Path

MAX_GROWTH = 15
"""Of the compiler's time and memory. The assembler's time is reported, but is not Tegula's."""
MIN_MEGABYTES = 4
"""Smaller growth of the resident set is within the noise of the allocator."""


def make_kernel(body):
    return "@tegula.jit\ndef kernel(X, Y, arrays, n):\n    index = tl.arange(0, 128)\n" + textwrap.indent(
        textwrap.dedent(body), "    "
    )


def make_unrolled_loads(count):
    return make_kernel(f"""
        total = tl.zeros((128,), tl.float16)
        for step in tl.static_range({count}):
            total += tl.load(X + step * n + index, index + step < n)
        tl.store(Y + index, total)""")


def make_unrolled_updates(count):
    return make_kernel(f"""
        pointers = X + index
        for step in tl.static_range({count}):
            row = tl.load(pointers)
            tl.store(pointers, row - tl.max(row))
            pointers += n""")


def make_unrolled_branches(count):
    return make_kernel(f"""
        total = tl.zeros((128,), tl.float16)
        for step in tl.static_range({count}):
            if step < n:
                total += tl.load(X + step * 128 + index)
        tl.store(Y + index, total)""")


def make_unrolled_loops(count):
    return make_kernel(f"""
        total = tl.zeros((128,), tl.float16)
        for step in tl.static_range({count}):
            for row in range(n):
                total += tl.load(X + (step * n + row) * 128 + index)
        tl.store(Y + index, total)""")


def make_unrolled_dots(count):
    return make_kernel(f"""
        inner, total = tl.arange(0, 64), tl.zeros((128, 128), tl.float32)
        for step in tl.static_range({count}):
            left = tl.load(X + index[:, None] * n + step * 64 + inner[None, :])
            total += tl.dot(left, tl.load(X + (step * 64 + inner[:, None]) * 128 + index[None, :]))
        tl.store(Y + index[:, None] * 128 + index[None, :], total)""")


def make_many_arguments(count):
    return make_kernel("""
        for array in arrays:
            tl.store(array + index, tl.load(array + index, index < n) * 2, index < n)""")


def make_nested_loops(depth):
    loops = "".join(
        f"{'    ' * level}for i{level} in range(n):\n"
        f"{'    ' * level}    pointers += i{level}\n"
        f"{'    ' * level}    total += tl.load(pointers)\n"
        for level in range(depth)
    )
    return make_kernel(
        f"pointers, total = X + index, tl.zeros((128,), tl.float16)\n{loops}"
        f"{'    ' * depth}tl.store(Y + index, total)\n"
    )


def make_widening_loops(depth):
    """Each sum starts as an integer and becomes a tile, so each loop's body is built more than once."""
    body = "inner = tl.load(X + index).to(tl.float32)"
    for level in range(depth):
        loop_body = textwrap.indent(f"{body}\nsum{level} += inner", "    ")
        body = f"sum{level} = 0\nfor _ in range(n):\n{loop_body}\ninner = sum{level}"
    return make_kernel(f"{body}\ntl.store(Y + index, inner)\n")


def make_branching_variables(count):
    statements = ("v{0} = n + {0}\n", "if n > {0}:\n    v{0} *= 3\n", "n ^= v{0}\n")
    body = "".join(statement.format(i) for statement in statements for i in range(count))
    return make_kernel(f"{body}tl.store(Y, n)\n")


def make_narrowed_masks(depth):
    return make_kernel(f"""
        active, total = index < n, tl.zeros((128,), tl.float16)
        for step in tl.static_range({depth}):
            valid = active & (index + step < n)
            values = tl.load(X + index + step, valid, 0.0)
            total += values
            active &= valid & (values > 0)
        tl.store(Y + index, total)""")


def make_recursion(depth):
    helper = """
        @tegula.jit
        def add_recursively(value, DEPTH: tl.constexpr):
            return add_recursively(value, DEPTH - 1) + 1 if DEPTH else value
    """
    return textwrap.dedent(helper) + make_kernel(f"tl.store(Y, add_recursively(n, {depth}))")


def make_large_tile(size):
    return make_kernel(f"tl.store(Y + tl.arange(0, {size}), 0)")


GROWTH_CASES = {
    "unroll/loads": (make_unrolled_loads, 32),
    "unroll/updates": (make_unrolled_updates, 32),
    "unroll/branches": (make_unrolled_branches, 32),
    "unroll/loops": (make_unrolled_loops, 8),
    "unroll/dots": (make_unrolled_dots, 8),
    "arguments": (make_many_arguments, 16),
    "loop depth": (make_nested_loops, 2),
    "widening loops": (make_widening_loops, 2),
    "variables": (make_branching_variables, 100),
    "mask depth": (make_narrowed_masks, 8),
}
LIMIT_CASES = {
    "limit/unroll": (make_unrolled_loads, 10**9),
    "limit/call depth": (make_recursion, 480),
    "limit/tile size": (make_large_tile, 2**24),
}


def get_cpu_seconds(who):
    usage = resource.getrusage(who)
    return usage.ru_utime + usage.ru_stime


def compile_kernel(source, array_count, target):
    import tegula
    import tegula.language as tl

    namespace = {"tegula": tegula, "tl": tl}
    exec(source, namespace)
    namespace["kernel"].warmup(tl.float16, tl.float16, (tl.float16,) * array_count, 1024, target=target)


def measure_in_this_process(name, size, target):
    from tegula import _C
    from tegula.errors import CompilationError

    _C.compile = _C.compile_in_process  # A worker process would hide its time and memory.
    make_source, _ = (GROWTH_CASES | LIMIT_CASES)[name]
    compile_kernel(make_unrolled_loads(1), 0, target)  # Pays for all initialization.
    start, assembler_start = time.process_time(), get_cpu_seconds(resource.RUSAGE_CHILDREN)
    start_kilobytes, error = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, None
    try:
        compile_kernel(make_source(size), size if make_source is make_many_arguments else 0, target)
    except CompilationError as raised:
        error = str(raised).splitlines()[0]
    return {
        "compiler": time.process_time() - start,
        "assembler": get_cpu_seconds(resource.RUSAGE_CHILDREN) - assembler_start,
        "megabytes": (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - start_kilobytes) / 1024,
        "error": error,
    }


def measure_in_child(name, size, options):
    """The child's figures, or only an "error" if it did not exit normally."""

    def set_limits():
        resource.setrlimit(resource.RLIMIT_CPU, (options.timeout,) * 2)
        resource.setrlimit(resource.RLIMIT_AS, (options.memory << 30,) * 2)

    command = [sys.executable, Path(__file__), "--target", options.target, "--child", name, str(size)]
    with tempfile.TemporaryDirectory() as cache_directory:
        environment = os.environ | {"TEGULA_CACHE_DIR": cache_directory}
        child = subprocess.run(
            command, capture_output=True, text=True, env=environment, preexec_fn=set_limits
        )
    if child.returncode:
        return {"error": f"exit status {child.returncode} {child.stderr.strip()[-200:]}"}
    return json.loads(child.stdout)


def report_growth(name, size, options):
    """Prints one row, and returns whether the growth is within MAX_GROWTH."""
    small, large = (measure_in_child(name, size * factor, options) for factor in (1, 10))
    label = f"{name:<17}{size:>3} to {10 * size:<4}"
    if error := small["error"] or large["error"]:
        print(f"{label} FAILED: {error}")
        return False
    time_growth = large["compiler"] / small["compiler"]
    small_total, large_total = (figures["compiler"] + figures["assembler"] for figures in (small, large))
    memory_growth = max(large["megabytes"], MIN_MEGABYTES) / max(small["megabytes"], MIN_MEGABYTES)
    print(
        f"{label} compiler {large['compiler']:6.2f} s {time_growth:5.1f}x   "
        f"with ptxas {large_total:6.2f} s {large_total / small_total:5.1f}x   "
        f"memory {large['megabytes']:5.0f} MB {memory_growth:5.1f}x"
    )
    return max(time_growth, memory_growth) <= MAX_GROWTH


def report_limit(name, size, options):
    """Prints one row, and returns whether the kernel was rejected with a CompilationError."""
    figures = measure_in_child(name, size, options)
    is_rejected = "compiler" in figures and bool(figures["error"])
    outcome = f"rejected in {figures['compiler']:.2f} s" if is_rejected else "FAILED"
    print(f"{name:<17}{size:<11} {outcome}: {figures['error']}")
    return is_rejected


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--only", default="", help="a regular expression that selects rows")
    parser.add_argument("--target", default="sm_90")
    parser.add_argument("--timeout", type=int, default=60, help="CPU seconds for each process")
    parser.add_argument("--memory", type=int, default=4, help="GiB of address space for each process")
    parser.add_argument("--child", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.child:
        print(json.dumps(measure_in_this_process(options.child[0], int(options.child[1]), options.target)))
        return 0
    results = [
        report(name, size, options)
        for cases, report in ((GROWTH_CASES, report_growth), (LIMIT_CASES, report_limit))
        for name, (_, size) in cases.items()
        if re.search(options.only, name)
    ]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
