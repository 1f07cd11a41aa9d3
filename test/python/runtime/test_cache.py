"""The caches never serve a stale or a torn kernel."""

import multiprocessing
import os
import random
import time

import numpy as np
import pytest

import tegula
import tegula.language as tl
from tegula.cli import main
from tegula.compat.files import get_cache_manager
from tegula.runtime import cache

AMOUNT = tl.constexpr(1)


@pytest.fixture(autouse=True)
def directory(tmp_path, monkeypatch):
    monkeypatch.setenv("TEGULA_CACHE_DIR", str(tmp_path))
    return tmp_path


@tegula.jit
def amount():
    return AMOUNT


@tegula.jit
def seven():
    return 7


@tegula.jit
def write(out, SOURCE: tl.constexpr = None):
    tl.store(out, amount() if SOURCE is None else SOURCE() * 10)


def written(**kwargs):
    out = np.zeros(1, np.int32)
    write[(1,)](out, **kwargs)
    return out[0]


def test_edited_globals_and_callees_take_effect(monkeypatch):
    assert (written(), written(SOURCE=amount)) == (1, 10)
    monkeypatch.setitem(globals(), "AMOUNT", tl.constexpr(2))
    assert (written(), written(SOURCE=amount)) == (2, 20)
    monkeypatch.setitem(globals(), "amount", seven)
    assert written() == 7


def test_edited_closure_takes_effect():
    @tegula.jit
    def kernel(out):
        tl.store(out, value)

    out = np.zeros(1, np.int32)
    for value in map(tl.constexpr, (3, 4)):
        kernel[(1,)](out)
        assert out[0] == value.value


@pytest.mark.parametrize("damage", [lambda data: data[:-1], lambda data: b"", lambda data: data[:-1] + b"?"])
def test_damaged_entry_is_a_miss(damage):
    cache.store(key := cache.compute_key(1), "kernel", "contents")
    assert cache.load(key, "kernel") == ["contents"]
    ((path, _),) = cache.list_entries()
    path.write_bytes(damage(path.read_bytes()))
    assert cache.load(key, "kernel") == []


def test_entry_under_another_name_is_a_miss(directory):
    cache.store(cache.compute_key(1), "kernel", "contents")
    (directory / cache.compute_key(1)).rename(directory / cache.compute_key(2))
    assert cache.load(cache.compute_key(2), "kernel") == []


def test_unusable_directory_is_no_error(directory, monkeypatch):
    (directory / "file").touch()
    monkeypatch.setenv("TEGULA_CACHE_DIR", str(directory / "file" / "cache"))
    cache.store(cache.compute_key(1), "kernel", "contents")
    assert cache.load(cache.compute_key(1), "kernel") == []


def fill_forever(expected):
    while True:
        name = random.randrange(len(expected))
        cache.store(cache.compute_key(name), "kernel", expected[name])
        if cache.load(cache.compute_key(name), "kernel") != [expected[name]]:
            os._exit(1)


@pytest.mark.filterwarnings("ignore:.*multi-threaded")
def test_many_writers_of_which_all_are_killed():
    expected = [bytes([name]) * 200_000 for name in range(4)]
    writers = [
        multiprocessing.get_context("fork").Process(target=fill_forever, args=[expected]) for _ in range(16)
    ]
    for writer in writers:
        writer.start()
    for writer in writers:
        while not all(cache.load(cache.compute_key(name), "kernel") for name in range(4)):
            time.sleep(0.01)
        time.sleep(0.02)
        writer.kill()
        writer.join()
    assert [writer.exitcode for writer in writers] == [-9] * 16
    assert [cache.load(cache.compute_key(name), "kernel") for name in range(4)] == [
        [entry] for entry in expected
    ]


def test_limit_evicts_what_was_used_longest_ago(monkeypatch):
    monkeypatch.setenv("TEGULA_CACHE_LIMIT_MB", "1")
    for name in range(8):
        cache.store(cache.compute_key(name), "kernel", bytes(300_000))
        os.utime(cache.get_cache_directory() / cache.compute_key(name) / "only.kernel", (name, name))
        assert cache.load(cache.compute_key(0), "kernel")
    assert [name for name in range(8) if cache.load(cache.compute_key(name), "kernel")] == [0, 6, 7]


def test_bad_limit_is_named(monkeypatch):
    monkeypatch.setenv("TEGULA_CACHE_LIMIT_MB", "2GB")
    with pytest.raises(tegula.TegulaError, match="TEGULA_CACHE_LIMIT_MB is '2GB'"):
        cache.get_size_limit()


@pytest.mark.parametrize("mode", [0o770, 0o707, 0o1777])
def test_directory_that_others_can_write_is_not_read(directory, mode):
    cache.store(cache.compute_key(1), "kernel", "planted")
    directory.chmod(mode)
    assert cache.load(cache.compute_key(1), "kernel") == []
    cache.store(cache.compute_key(1), "kernel", "own")
    assert (
        cache.load(cache.compute_key(1), "kernel") == ["own"]
        and cache.get_cache_directory().parent == directory
    )


def test_entry_that_others_can_write_is_a_miss():
    cache.store(cache.compute_key(1), "kernel", "contents")
    ((path, _),) = cache.list_entries()
    path.chmod(0o666)
    assert cache.load(cache.compute_key(1), "kernel") == []


def test_entry_of_another_user_is_a_miss(monkeypatch):
    cache.store(cache.compute_key(1), "kernel", "contents")
    ((path, status),) = cache.list_entries()
    monkeypatch.setattr(os, "fstat", lambda _: os.stat_result((*status[:4], os.geteuid() + 1, *status[5:])))
    assert cache.read(path) is None


def test_permissive_umask_leaves_the_cache_usable(directory, monkeypatch):
    monkeypatch.setenv("TEGULA_CACHE_DIR", str(directory / "new" / "cache"))
    previous = os.umask(0)
    try:
        cache.store(cache.compute_key(1), "kernel", "contents")
    finally:
        os.umask(previous)
    assert (
        cache.load(cache.compute_key(1), "kernel") == ["contents"]
        and cache.get_cache_directory() == directory / "new" / "cache"
    )


def test_files_of_libraries_are_limited_and_cleared(directory, monkeypatch):
    monkeypatch.setenv("TEGULA_CACHE_LIMIT_MB", "1")
    (directory / "files" / "notes").mkdir(parents=True)
    (directory / "files" / "notes" / "mine.txt").touch()
    manager = get_cache_manager("../key")
    for index in range(8):
        os.utime(manager.put(bytes(300_000), f"{index}.bin"), (index, index))
    assert [index for index in range(8) if manager.has_file(f"{index}.bin")] == [5, 6, 7]
    assert os.path.getsize(manager.put(bytes(2**21), "large.bin")) == 2**21
    main(["cache", "clear"])
    assert [path.name for path in directory.rglob("*") if path.is_file()] == ["mine.txt"]


def test_clearing_spares_other_files(directory, capsys):
    (directory / "notes").mkdir()
    (directory / "notes" / "mine.kernel").touch()
    cache.store(cache.compute_key(1), "tuning", 3)
    main(["cache"])
    main(["cache", "clear"])
    before, after = capsys.readouterr().out.splitlines()
    assert "1 tuning results" in before and "0 tuning results" in after
    assert [path.name for path in directory.rglob("*")] == ["notes", "mine.kernel"]
