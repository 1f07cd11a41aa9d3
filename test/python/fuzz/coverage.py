"""Counts the compilations in which each transformation fired.

Nothing here lists the transformations. The compiler reports every pass of its pipeline and whether that
changed the kernel, every field of the kernel's configuration, and its remarks. A pass that never changes a
kernel is missed, and so is a field that never exceeds its minimum. Remarks are only reported.
"""

import collections
import contextlib
import re
from unittest import mock

from fuzz.plans import FIELD_VALUES
from tegula import _C

FIELD_PREFIX, REMARK_PREFIX = "config: ", "remark: "


def count_transformations(compiled, counts):
    counts.update({name: int(has_changed) for name, has_changed in compiled["pass_changes"].items()})
    for name, value in compiled["candidates"][0]["config"].items():
        minimum = min(FIELD_VALUES.get(name, [0]))
        counts[f"{FIELD_PREFIX}{name} > {minimum}"] += value > minimum
    counts.update({REMARK_PREFIX + re.sub(r"\d+", "N", text) for *_, text in compiled["remarks"]})


@contextlib.contextmanager
def record_transformations():
    """Yields a counter, with a key for every transformation once anything has compiled."""
    counts, compile_kernel = collections.Counter(), _C.compile

    def compile_and_count(text, options, *launch):
        options.record_passes = True
        compiled = compile_kernel(text, options, *launch)
        count_transformations(compiled, counts)
        return compiled

    with mock.patch.object(_C, "compile", compile_and_count):
        yield counts


def list_missed(counts):
    return sorted(name for name, count in counts.items() if not count)


def select_fired(counts):
    """The transformations that fired, among those that `list_missed` could name."""
    return {name for name in +counts if not name.startswith(REMARK_PREFIX)}


def choose_covering_seeds(fired_by_seed):
    """A few of the seeds that together reach all that any of them reached (greedy set cover)."""
    seeds, remaining = [], set().union(*fired_by_seed.values())
    while remaining:
        seeds.append(max(sorted(fired_by_seed), key=lambda seed: len(fired_by_seed[seed] & remaining)))
        remaining -= fired_by_seed[seeds[-1]]
    return tuple(sorted(seeds))


def format_report(counts):
    return "\n".join(
        f"{count:7}  {name}" for name, count in sorted(counts.items(), key=lambda item: item[::-1])
    )
