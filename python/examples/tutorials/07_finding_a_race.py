"""Tutorial 7: finding a race.

Within a program, everything happens in order. Between programs nothing does, unless atomics say so. A
race may give the right answer a million times on a GPU. The simulator finds it in one run: it executes
the real PTX on the CPU, and looks for accesses that nothing orders.
"""

import os

import numpy as np

import tegula
import tegula.language as tl

# Usually this goes on the command line. With it, launches on host arrays are simulated.
os.environ["TEGULA_SIMULATE"] = "sm_90"


@tegula.jit
def add_row(X, Sums):
    columns = tl.arange(0, 128)
    tl.store(Sums + columns, tl.load(Sums + columns) + tl.load(X + tl.program_id(0) * 128 + columns))


@tegula.jit
def add_row_under_lock(X, Sums, Lock, TAKE: tl.constexpr, GIVE: tl.constexpr):
    while tl.atomic_cas(Lock, 0, 1, sem=TAKE) == 1:
        pass
    add_row(X, Sums)
    tl.atomic_xchg(Lock, 0, sem=GIVE)


def is_sound(title: str, kernel: tegula.JITFunction, *extras: object) -> bool:
    x, sums = np.ones((4, 128), np.float32), np.zeros(128, np.float32)
    try:
        kernel[(len(x),)](x, sums, *extras)
    except tegula.errors.RaceError as error:
        print(f"{title}: {error}\n")
        return False
    print(f"{title}: no race")
    return bool((sums == len(x)).all())


# Every program reads and writes the same sums. The report names both accesses and their source lines.
assert not is_sound("No lock", add_row)

# With a lock, one program is inside at a time. But relaxed atomics order only the lock itself, so the
# next program may still see old sums.
assert not is_sound("A relaxed lock", add_row_under_lock, np.zeros(1, np.int32), "relaxed", "relaxed")

# Release and acquire cover all that the program did, whichever threads did it. No barrier is needed.
assert is_sound("A proper lock", add_row_under_lock, np.zeros(1, np.int32), "acquire", "release")
