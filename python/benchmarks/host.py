"""What Tegula costs on the host, where the yardstick does not look. Needs a GPU, PyTorch and Triton.

launch   a launch beside a bare cuLaunchKernel timed from C
chain    the GPU's time for each of a chain of short kernels, with and without dependent launch
compile  each yardstick kernel's time in the front end, the back end and the assembler, beside Triton's
cache    the first launch in a new process, with a warm disk cache
tune     tuning a 16-configuration product from cold, beside Triton
"""

import argparse
import collections
import contextlib
import ctypes
import itertools
import multiprocessing
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from unittest import mock

import torch

from tegula import _C
from tegula.runtime import specialization, toolchain

SUITE = Path(__file__).parent / "yardstick"
sys.path.insert(0, str(SUITE))
import run as yardstick  # noqa: E402

EMPTY_KERNEL = b""".version 8.0
.target sm_80
.address_size 64
.visible .entry empty(.param .u64 a, .param .u64 b, .param .u64 c, .param .u32 n) { ret; }"""


def seconds(call):
    torch.cuda.synchronize()
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def bare_launcher():
    """A function that makes 200 launches."""
    driver, library = ctypes.CDLL("libcuda.so.1", ctypes.RTLD_GLOBAL), Path(tempfile.mkdtemp(), "bare.so")
    source, headers = (
        Path(__file__).with_name("bare_launch.c"),
        Path(toolchain.find_ptxas()).parents[1] / "include",
    )
    subprocess.run(["cc", "-O2", "-shared", "-fPIC", f"-I{headers}", source, "-o", library], check=True)
    module, function, launch = ctypes.c_void_p(), ctypes.c_void_p(), ctypes.CDLL(library).launch
    assert driver.cuModuleLoadData(ctypes.byref(module), EMPTY_KERNEL) == 0
    assert driver.cuModuleGetFunction(ctypes.byref(function), module, b"empty") == 0
    assert launch(function, None, 1) == 0
    return lambda: launch(function, None, 200)


def measure_launch():
    x, z = torch.ones(256, device="cuda"), torch.ones(256, device="cuda")

    def burst(add):
        for _ in range(200):
            add[(1,)](x, x, z, 256, BLOCK=256)

    adds = {name: yardstick.load_kernels(name, SUITE).rows.add for name in ("tegula", "triton")}
    bursts = {"bare": bare_launcher()} | {name: lambda add=add: burst(add) for name, add in adds.items()}
    rounds = [[seconds(call) for call in bursts.values()] for _ in range(101)]
    for name, times in zip(bursts, zip(*rounds, strict=True), strict=True):
        print(f"{name:8}{statistics.median(times) / 200 * 1e6:6.2f} us a launch")


def measure_chain(length=500, n=2**16):
    x, y = torch.zeros(n, device="cuda"), torch.ones(n, device="cuda")
    add = yardstick.load_kernels("tegula", SUITE).rows.add[(n // 1024,)]

    def microseconds(is_dependent):
        start, stop = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        torch.cuda._sleep(20_000_000)  # The whole chain is queued before it starts.
        start.record()
        for _ in range(length):
            add(x, y, x, n, BLOCK=1024, launch_pdl=is_dependent)
        stop.record()
        stop.synchronize()
        return start.elapsed_time(stop) * 1e3 / length

    rounds = [(microseconds(False), microseconds(True)) for _ in range(21)]
    assert x.unique().tolist() == [2 * length * len(rounds)]
    plain, dependent = map(statistics.median, zip(*rounds, strict=True))
    print(f"a kernel in a chain takes {plain:.2f} us, and {dependent:.2f} us with dependent launch")


@contextlib.contextmanager
def charging(spent, stage, owner, name):
    """Adds the time in `owner.name` to `spent[stage]`."""
    original = getattr(owner, name)

    def timed(*args, **kwargs):
        start = time.perf_counter()
        try:
            return original(*args, **kwargs)
        finally:
            spent[stage] += (time.perf_counter() - start) * 1e3

    with mock.patch.object(owner, name, timed):
        yield


def first_launches(compiler, spent):
    """Launches each case once, and yields its name and the milliseconds that took."""
    kernels = yardstick.load_kernels(compiler, SUITE)
    for name in yardstick.cases(SUITE):
        work = yardstick.build(SUITE, name)
        spent.clear()
        yield name, seconds(lambda work=work: work.launch(kernels, **work.configs[0])) * 1e3


def measure_compile():
    from triton.runtime import JITFunction

    spent = collections.Counter()
    with charging(spent, "triton", JITFunction, "_do_compile"):
        triton = {name: spent["triton"] for name, _ in first_launches("triton", spent)}
    rows = {}
    with (
        charging(spent, "front end", specialization, "build_tile_ir"),
        charging(spent, "back end", _C, "compile"),
        charging(spent, "assembler", toolchain, "assemble"),
    ):
        for name, total in first_launches("tegula", spent):
            stages = [spent[stage] for stage in ("front end", "back end", "assembler")]
            rows[name] = [*stages, total - sum(stages), triton[name]]
    rows["total"] = list(map(sum, zip(*rows.values(), strict=True)))
    print(
        f"{'ms':28}", *(f"{title:>10}" for title in ("front end", "back end", "assembler", "rest", "Triton"))
    )
    for name, row in rows.items():
        print(f"{name:28}", *(f"{cell:10.1f}" for cell in row))


def first_launch_times():
    return [milliseconds for _, milliseconds in first_launches("tegula", {})]


def measure_cache():
    first_launch_times()
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        times = pool.apply(first_launch_times)
    print(
        f"warm cache, ms: first {times[0]:.1f}, median {statistics.median(times):.1f}, worst {max(times):.1f}"
    )


def measure_tune(size=4096):
    a, b, c = torch.randn(3, size, size, device="cuda", dtype=torch.bfloat16).unbind()
    arguments, tiles = (
        (a, b, c.clone(), *[size] * 3, size, 1, size, 1),
        ((128, 256), (256, 128), (128, 128), (64, 128)),
    )

    def grid(meta):
        return (size // meta["BM"] * (size // meta["BN"]),)

    for compiler in ("tegula", "triton"):
        kernels = yardstick.load_kernels(compiler, SUITE)
        configs = [
            kernels.dsl.Config(
                {"BM": m, "BN": n, "BK": k}, num_warps=8 if m * n > 8192 else 4, num_stages=stages
            )
            for (m, n), k, stages in itertools.product(tiles, (32, 64), (3, 4))
        ]
        tuned = kernels.dsl.autotune(configs, ["M", "N", "K"])(kernels.gemm.matmul)
        spent = seconds(lambda tuned=tuned: tuned[grid](*arguments))
        launch = tuned.fn[grid]
        calls = {config: lambda c=config, f=launch: f(*arguments, **c.all_kwargs()) for config in configs}
        times = yardstick.median_us(calls, 50)
        excess = times[tuned.best_config] / min(times.values()) - 1
        print(f"{compiler:8}tuned in {spent:.2f} s; the winner is {excess:.1%} slower than the best")


if __name__ == "__main__":
    modes = {
        "launch": measure_launch,
        "chain": measure_chain,
        "compile": measure_compile,
        "cache": measure_cache,
        "tune": measure_tune,
    }
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("mode", choices=modes)
    mode = parser.parse_args().mode
    with tempfile.TemporaryDirectory() as ours, tempfile.TemporaryDirectory() as theirs:
        os.environ.update(TEGULA_CACHE_DIR=ours, TRITON_CACHE_DIR=theirs, CUDA_CACHE_DISABLE="1")
        modes[mode]()
