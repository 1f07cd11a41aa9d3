"""Races between blocks, and memory that a kernel reaches through a pointer table."""

import mmap

import numpy as np
import pytest

import tegula
import tegula.language as tl
from tegula.errors import OutOfBounds, RaceError

pytestmark = pytest.mark.backends("sm_80", "sm_90")
BLOCK = tl.constexpr(1024)


@tegula.jit
def write_in_last_program(Values, Target, PRECEDED_BY: tl.constexpr):
    offsets = tl.arange(0, BLOCK)
    if tl.program_id(0) == tl.num_programs(0) - 1:
        tl.store(Values + offsets, -1)
    elif PRECEDED_BY == "reads":
        tl.store(Target + tl.program_id(0), tl.sum(tl.load(Values + offsets)))
    elif tl.program_id(0) == 0:
        tl.store(Values + offsets, 1)


@pytest.mark.parametrize(("preceded_by", "access"), [("reads", "read"), ("one write", "write")])
def test_race_between_distant_blocks(backend, monkeypatch, preceded_by, access):
    def launch():
        # The last of 33 programs has a CTA to itself, for any number of programs per CTA.
        arrays = np.zeros(1024, np.int32), np.zeros(33, np.int32)
        backend.launch(write_in_last_program, (33,), *arrays, preceded_by)
        return arrays[0]

    with pytest.raises(RaceError, match=rf"(?s)after the {access}\n.* of block \(\d+, 0, 0\)\n.* of block"):
        launch()
    monkeypatch.setenv("TEGULA_SIMULATE_RACES", "block")
    assert (launch() == -1).all()


@tegula.jit
def sum_in_last_block(Partials, Counter, Target, SEMANTICS: tl.constexpr):
    tl.store(Partials + tl.program_id(0), tl.program_id(0))
    if tl.atomic_add(Counter, 1, sem=SEMANTICS) == tl.num_programs(0) - 1:
        offsets = tl.arange(0, BLOCK)
        tl.store(Target, tl.sum(tl.load(Partials + offsets, offsets < tl.num_programs(0))))


def test_counter_orders_many_blocks(backend):
    def launch(semantics):
        partials, counter, target = (np.zeros(size, np.int32) for size in (1000, 1, 1))
        backend.launch(sum_in_last_block, (1000,), partials, counter, target, semantics)
        return target[0]

    assert launch("acq_rel") == sum(range(1000))
    for semantics in ("release", "acquire"):
        with pytest.raises(RaceError):
            launch(semantics)


@tegula.jit
def copy_through_table(Table, IS_TYPED: tl.constexpr):
    pointer_type: tl.constexpr = tl.pointer_type(tl.int32)
    if IS_TYPED:
        Table = Table.to(tl.pointer_type(pointer_type))
    source, target = tl.load(Table).to(pointer_type), tl.load(Table + 1).to(pointer_type)
    tl.store(target + tl.arange(0, 64), tl.load(source + tl.arange(0, 64)))


@pytest.mark.backends("executor", "sm_80", "sm_90")
@pytest.mark.parametrize("is_typed", [False, True])
def test_pointer_table(backend, is_typed):
    source, target = np.arange(64, dtype=np.int32), np.zeros(64, np.int32)
    backend.launch(copy_through_table, (1,), np.array([source.ctypes.data, target.ctypes.data]), is_typed)
    assert (target == source).all()

    read_only = np.frombuffer(mmap.mmap(-1, 4096, prot=mmap.PROT_READ), np.int32)
    backend.launch(copy_through_table, (1,), np.array([read_only.ctypes.data, target.ctypes.data]), is_typed)
    assert not target.any()
    for addresses in ([16, target.ctypes.data], [source.ctypes.data, read_only.ctypes.data]):
        with pytest.raises(OutOfBounds):
            backend.launch(copy_through_table, (1,), np.array(addresses), is_typed)
