"""The back end's worker processes: crashes and interrupts."""

import os
import signal
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest

import tegula
import tegula.language as tl
from tegula.errors import CompilerFault
from tegula.runtime import toolchain, workers


@pytest.fixture
def sine(tmp_path, monkeypatch):
    monkeypatch.setenv("TEGULA_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))

    @tegula.jit
    def sine(X, BLOCK: tl.constexpr = 1):
        pointers = X + tl.arange(0, BLOCK)
        tl.store(pointers, tl.sin(tl.load(pointers)))

    return sine


def open_once_read(fifo):
    """Returns the write end of `fifo` when the back end has opened it as libdevice, and is blocked."""
    return os.open(fifo, os.O_WRONLY)


@pytest.fixture
def block_back_end(tmp_path, monkeypatch):
    """Makes compilations block, and calls an action on another thread once the first one has."""
    descriptors, threads = [], []

    def start(action):
        os.mkfifo(fifo := tmp_path / "libdevice.bc")
        monkeypatch.setattr(toolchain, "find_libdevice", lambda: str(fifo))

        def run_action():
            descriptors.append(open_once_read(fifo))
            action(list(workers._busy.values()))

        threads.append(threading.Thread(target=run_action, daemon=True))
        threads[-1].start()

    yield start
    for thread in threads:
        thread.join(10)
    for descriptor in descriptors:
        os.close(descriptor)


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGSEGV])
def test_crash_is_a_fault_and_the_next_kernel_compiles(sine, block_back_end, tmp_path, monkeypatch, number):
    libdevice, crashed = toolchain.find_libdevice(), []

    def crash(busy):
        crashed.extend(busy)
        busy[0].process.send_signal(number)

    block_back_end(crash)
    with pytest.raises(CompilerFault, match=r"The input is saved in .*\.mlir"):
        sine.warmup(tl.float32)
    (saved,) = tmp_path.glob("*.mlir")
    assert "func.func @sine" in saved.read_text() and crashed[0].process.poll() is not None
    monkeypatch.setattr(toolchain, "find_libdevice", lambda: libdevice)
    assert sine.warmup(tl.float32).cubin


@pytest.fixture
def default_interrupt_handler():
    """A shell starts background jobs with SIGINT ignored."""
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, previous)


@pytest.mark.usefixtures("default_interrupt_handler")
@pytest.mark.parametrize("is_tuned", [False, True])
def test_keyboard_interrupt_ends_a_compilation(sine, block_back_end, monkeypatch, tmp_path, is_tuned):
    interrupted = []

    def interrupt(busy):
        interrupted.extend(busy)
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    monkeypatch.setenv("TEGULA_SIMULATE", "sm_90")
    if is_tuned:
        sine = tegula.autotune([tegula.Config({"BLOCK": 2**power}) for power in range(5)], [])(sine)
    block_back_end(interrupt)
    with pytest.raises(KeyboardInterrupt):
        sine[(1,)](np.zeros(16, np.float32))
    assert {worker.process.poll() for worker in interrupted} == {-signal.SIGKILL}
    assert not workers._busy and not list(tmp_path.glob("*.mlir"))


def test_worker_is_reused_and_replaced_if_it_dies_while_idle(sine):
    workers.stop_idle_workers()
    sine.warmup(tl.float32, 1)
    (worker,) = workers._idle
    sine.warmup(tl.float32, 2)
    assert workers._idle == [worker]
    worker.process.kill()
    worker.process.wait()
    assert sine.warmup(tl.float32, 4).cubin and workers._idle != [worker]


def test_worker_starts_from_an_embedded_interpreter(sine, monkeypatch):
    workers.stop_idle_workers()
    monkeypatch.setattr(sys, "executable", "")
    assert sine.warmup(tl.float32).cubin


def test_busy_worker_ends_with_its_client(tmp_path):
    os.mkfifo(fifo := tmp_path / "libdevice.bc")
    (tmp_path / "client.py").write_text(f"""
import tegula, tegula.language as tl
tegula.runtime.toolchain.find_libdevice = lambda: {str(fifo)!r}
@tegula.jit
def sine(X):
    tl.store(X, tl.sin(tl.load(X)))
sine.warmup(tl.float32)
""")
    environment = os.environ | {"PYTHONPATH": str(Path(tegula.__file__).parents[1])}
    with (
        subprocess.Popen(
            [sys.executable, tmp_path / "client.py"], env=environment, stdout=subprocess.PIPE
        ) as client,
        open(open_once_read(fifo), "wb"),
    ):
        client.kill()
        # The worker has inherited the pipe, so this returns only when it has ended too.
        assert client.stdout.read() == b""
