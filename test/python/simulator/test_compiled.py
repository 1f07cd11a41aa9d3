"""The checkers and the counters on what the compiler emits."""

import re
from unittest import mock

import numpy as np
import pytest
from harness import BACKENDS, bfloat16, make_random_integers
from kernels.test_yardstick import attention, gemm, rows
from simulator.snippets import aligned

import tegula
import tegula.language as tl
from tegula import _C
from tegula.errors import DeadlockError, RaceError


def arrays(count, *shape, dtype=bfloat16):
    rng = np.random.default_rng(0)
    return [aligned(make_random_integers(rng, shape, dtype)) for _ in range(count)]


def matmul(backend):
    (a, b), (c,) = arrays(2, 256, 1024), arrays(1, 256, 256)
    return backend.launch(gemm.matmul, (4,), a, b, c, 256, 256, 1024, 1024, 1, 1, 1024, 128, 128, 64)


def causal_attention(backend):
    tensors = *arrays(4, 640, 128), *arrays(1, 640, dtype=np.float32)
    return backend.launch(attention.forward, (5, 1), *tensors, 640, 0.1, 128, True, 128, 64, num_warps=8)


def linear_attention(backend):
    return backend.launch(attention.linear_chunked, (1, 1), *arrays(4, 512, 64), 512, 64, 64)


def softmax(backend):
    return backend.launch(rows.softmax, (2,), *arrays(2, 2, 4096), 4096, 4096, num_warps=8)


@tegula.jit
def add_under_lock(Lock, Sums, X):
    at = tl.arange(0, 1024)
    while tl.atomic_cas(Lock, 0, 1) == 1:
        pass
    tl.store(Sums + at, tl.load(Sums + at) + tl.load(X + tl.program_id(0) * 1024 + at))
    tl.atomic_xchg(Lock, 0)


def lock(backend):
    return backend.launch(add_under_lock, (6,), np.zeros(1, np.int32), *arrays(2, 6, 1024))


def add(backend):
    return backend.launch(rows.add, (4,), *arrays(3, 4096), 4096, 1024)


def transpose(backend):
    return backend.launch(rows.transpose, (2, 2), *arrays(2, 256, 256), 256, 256, 128, num_warps=8)


def cut(pattern):
    return pattern + r"[^;]*;", ";"


def loosen(wait):
    """Lets one more group stay in flight."""
    return rf"({wait}\S*) (\d+);", lambda match: f"{match[1]} {int(match[2]) + 1};"


MUTATIONS = {
    "no barrier": cut(r"bar\.sync"),
    "no copy wait": cut(r"cp\.async\.wait_group"),
    "late copy wait": loosen(r"cp\.async\.wait_group"),
    "no mbarrier wait": (r"mbarrier\.try_wait\S* (\w+),[^;]*;", r"mov.pred \1, 1;"),
    "no release": cut(r"mbarrier\.arrive\.shared"),
    "no product wait": cut(r"wgmma\.wait_group"),
    "late product wait": loosen(r"wgmma\.wait_group"),
    "no fence": cut(r"fence\.acq_rel"),
    "no proxy fence": cut(r"fence\.proxy\.async"),
}
PIPELINES = {
    "sm_80": ["no barrier", "no copy wait", "late copy wait"],
    "sm_90": ["no barrier", "no mbarrier wait", "no release", "no product wait", "late product wait"],
}


@pytest.mark.parametrize(
    ("launch", "target", "mutation"),
    [
        *(
            (launch, target, mutation)
            for launch in (matmul, causal_attention)
            for target, mutations in PIPELINES.items()
            for mutation in mutations
        ),
        (linear_attention, "sm_90", "no proxy fence"),
        (lock, "sm_80", "no barrier"),
        (lock, "sm_90", "no fence"),
        (softmax, "sm_80", "no barrier"),
        (transpose, "sm_90", "no barrier"),
    ],
)
def test_mutation_is_reported(launch, target, mutation):
    compiled = launch(BACKENDS[target])
    pattern, replacement = MUTATIONS[mutation]
    mutant, count = re.subn(r"(?:@\S+ )?" + pattern, replacement, compiled.ptx)
    assert count > 0
    with (
        mock.patch.object(compiled, "_simulator", _C.Simulator(mutant)),
        pytest.raises((RaceError, DeadlockError), match=r"\.py:\d+"),
    ):
        launch(BACKENDS[target])


@pytest.mark.backends("sm_80", "sm_90")
@pytest.mark.parametrize("launch", [add, softmax, transpose, matmul, causal_attention])
def test_coalesced_and_free_of_conflicts(launch, backend):
    counters = launch(backend).counters
    assert counters["global_requests"] + counters["shared_requests"] > 0
    assert counters["global_bytes"] == 32 * counters["global_sectors"]
    assert counters["bank_conflicts"] == 0
