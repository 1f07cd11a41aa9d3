"""Names for the files and symbols of exported C."""

from __future__ import annotations

import itertools
import re

_HEADERS = """
    aio aliases alloca ar argp argz assert builtin_types byteswap channel_descriptor complex
    cooperative_groups cpio cpuid crypt ctype cuComplex cuda cuda_bf16 cuda_fp16 cuda_fp8 cuda_runtime
    cuda_runtime_api device_functions device_types dirent dlfcn driver_functions driver_types elf endian
    envz err errno error execinfo fcntl features fenv float fmtmsg fnmatch fstab fts ftw gconv getopt glob
    grp gshadow iconv ifaddrs immintrin inttypes iso646 langinfo lastlog libgen libintl library_types limits
    link locale malloc math math_constants math_functions mcheck memory mma mntent monetary mqueue netdb
    nl_types nss obstack omp paths poll printf proc_service pthread pty pwd re_comp regex regexp resolv
    sched search semaphore setjmp sgtty shadow signal spawn stab stdalign stdarg stdatomic stdbit stdbool
    stdckdint stdcountof stddef stdint stdio stdio_ext stdlib stdnoreturn string strings surface_types
    syscall sysexits syslog tar termio termios texture_types tgmath thread_db threads time ttyent uchar
    ucontext ulimit unistd unwind utime utmp utmpx values vector_functions vector_types wait wchar wctype
    wordexp
"""
"""The headers of C, POSIX, glibc and CUDA that `<name>.h` on the include path would shadow."""

RESERVED_NAMES = (*_HEADERS.split(), "atomic", "__atomic")
"""For the last two, `<name>_load` is a macro of <stdatomic.h> and a built-in function."""


def make_unique_identifier(text: str, taken: list[str]) -> str:
    """Returns a C identifier that differs from all in `taken` by more than case, and appends it there."""
    stem = re.sub(r"\W|^(?=\d)", "_", text, flags=re.ASCII)
    lowercase = {name.lower() for name in taken}
    names = itertools.chain([stem], (f"{stem}_{number}" for number in itertools.count(2)))
    taken.append(next(name for name in names if name.lower() not in lowercase))
    return taken[-1]
