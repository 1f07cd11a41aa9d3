"""`atomic_load`, `atomic_store` and `atomic_poll`."""

import numpy as np
import pytest
from harness import assert_equal, bfloat16, float8e4

import tegula
import tegula.language as tl


@tegula.jit
def copy_atomically(X, Y, count, SIZE: tl.constexpr):
    index = tl.arange(0, SIZE)
    tl.atomic_store(Y + index, tl.atomic_load(X + index, index < count - 1), index < count)
    (Y + SIZE).atomic_store(X.atomic_load(sem="relaxed", scope="sys"), sem="relaxed", scope="cta")


@pytest.mark.parametrize("dtype", [np.bool_, np.int8, float8e4, bfloat16, np.float32, np.uint64])
@pytest.mark.parametrize("size", [24, 512])
def test_masked_loads_give_zero_and_masked_stores_write_nothing(backend, rng, dtype, size):
    x, y = rng.integers(1, 8, size).astype(dtype), np.ones(size + 1, dtype)
    backend.launch(copy_atomically, (1,), x, y, size - 3, size)
    assert_equal(y, np.concatenate([x[: size - 4], np.array([0, 1, 1, 1], dtype), x[:1]]))


@pytest.mark.backends("executor", "sm_90")
def test_a_load_does_not_write(backend):
    x, y = np.arange(8, dtype=np.int32), np.zeros(9, np.int32)
    x.flags.writeable = False
    backend.launch(copy_atomically, (1,), x, y, 9, 8)
    assert_equal(y[:8], x)


@tegula.jit
def pass_messages(Flags, X, Y, timeout, SENDERS: tl.constexpr, IS_TILE: tl.constexpr):
    """Program 0 waits for the others, each of which writes a row of X."""
    program, index = tl.program_id(0), tl.arange(0, 256)
    if program > 0:
        tl.store(X + (program - 1) * 256 + index, index * program)
        tl.atomic_store(Flags + program - 1, program)
        return
    senders = tl.arange(0, SENDERS)
    if IS_TILE:
        has_arrived = tl.min(tl.atomic_poll(Flags + senders, senders + 1, timeout_ns=timeout))
    else:
        has_arrived = 1
        for sender in range(SENDERS):
            has_arrived &= tl.atomic_poll(Flags + sender, sender + 1, timeout_ns=timeout)
    tl.store(Y + index, tl.sum(tl.load(X + senders[:, None] * 256 + 255 - index), 0) * has_arrived)


@pytest.mark.parametrize("timeout", [None, 10**10])
@pytest.mark.parametrize("is_tile", [False, True])
def test_a_poll_acquires_what_a_store_released(backend, is_tile, timeout):
    flags, x, y = np.zeros(2, np.int16), np.zeros(512, np.int32), np.zeros(256, np.int32)
    backend.launch(pass_messages, (3,), flags, x, y, timeout, 2, is_tile)
    assert_equal(y, 3 * np.arange(256)[::-1])


@tegula.jit
def poll_until_timeout(Flags, Matched, timeout):
    index = tl.arange(0, 64)
    tl.store(Matched + index, tl.atomic_poll(Flags + index, 1, timeout_ns=timeout))


@pytest.mark.parametrize("timeout", [0, 5000])
def test_elements_that_time_out_are_false(backend, timeout):
    flags, matched = np.arange(64) % 3, np.zeros(64, bool)
    backend.launch(poll_until_timeout, (1,), flags, matched, timeout)
    assert_equal(matched, flags == 1)


@pytest.mark.parametrize(
    ("access", "message"),
    [
        (lambda pointer: tl.atomic_load(pointer, sem="release"), "`sem` must be one of 'acquire', 'relaxed'"),
        (lambda pointer: tl.atomic_store(pointer, 0, sem="acq_rel"), "`sem` must be one of 'release'"),
        (lambda pointer: tl.atomic_poll(pointer, 0, timeout_ns=-1), "non-negative integer scalar, not -1"),
        (lambda pointer: tl.atomic_poll(pointer.to(tl.pointer_type(tl.int8)), 0), "16, 32 or 64 bits"),
    ],
)
def test_invalid_arguments(access, message):
    with pytest.raises((TypeError, ValueError), match=message):
        tegula.evaluate(lambda: access(tl.cast(0, tl.pointer_type(tl.int32))))
