"""Runs the back end in worker processes, which `worker_main.py` implements.

A crash there cannot corrupt this process, and an exception such as `KeyboardInterrupt` ends the
compilation at once. A worker serves one compilation at a time, and is reused until one fails.
"""

from __future__ import annotations

import atexit
import contextlib
import marshal
import os
import signal
import socket
import subprocess
import sys
import threading
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from tegula import _C
from tegula.errors import CompilerFault
from tegula.runtime import cache

spawn_lock = threading.Lock()
"""Held while a process starts. A fork on another thread would inherit its pipes, and keep them open."""
os.register_at_fork(
    before=spawn_lock.acquire, after_in_parent=spawn_lock.release, after_in_child=spawn_lock.release
)


def _find_interpreter() -> str:
    """In a server that embeds Python, `sys.executable` is empty or names the server."""
    if os.path.basename(sys.executable or "").startswith("python"):
        return sys.executable
    return os.path.join(sys.base_exec_prefix, "bin", "python{}.{}".format(*sys.version_info))


class _Worker:
    def __init__(self) -> None:
        script = Path(__file__).with_name("worker_main.py")
        command = [_find_interpreter(), "-S", str(script), os.path.dirname(_C.__file__)]
        self.is_interrupted = False
        with spawn_lock:
            self.connection, remote = socket.socketpair()
            self.connection.settimeout(None)
            try:
                # In a session of its own, it does not receive the terminal's SIGINT.
                self.process = subprocess.Popen(command, stdin=remote.fileno(), start_new_session=True)
            except OSError as error:
                self.connection.close()
                raise CompilerFault(f"cannot start the compiler's process, {command[0]!r}: {error}") from None
            finally:
                remote.close()

    def exchange(self, request: Any) -> dict[str, Any] | None:
        """Returns the response, or None if the process has died."""
        try:
            self.connection.sendall(marshal.dumps(marshal.dumps(request)), socket.MSG_NOSIGNAL)
            with open(self.connection.fileno(), "rb", closefd=False) as stream:
                response: dict[str, Any] = marshal.loads(marshal.load(stream))
        except (EOFError, ConnectionError):
            return None
        return response

    def stop(self) -> int:
        """Returns the exit status."""
        self.process.kill()
        self.connection.close()
        return self.process.wait()


_idle: list[_Worker] = []
_busy: dict[int, _Worker] = {}
"""By the identifier of the thread that waits for it."""


def _acquire_worker() -> _Worker:
    with contextlib.suppress(IndexError):
        while (worker := _idle.pop()).process.poll() is not None:
            worker.stop()
        return worker
    return _Worker()


def compile_in_worker(text: str, options: Any, *launch: Any) -> dict[str, Any]:
    """`_C.compile` calls this. Returns what `_C.compile_in_process` returns in the worker."""
    fields = {name: getattr(options, name) for name in dir(options) if not name.startswith("_")}
    worker = _busy[threading.get_ident()] = _acquire_worker()
    response = None
    try:
        response = worker.exchange((text, fields, launch))
    finally:
        del _busy[threading.get_ident()]
        if response and response["is_intact"] and not worker.is_interrupted:
            _idle.append(worker)
        else:
            status = worker.stop()
    if worker.is_interrupted:
        raise InterruptedError("the compilation was cancelled")
    if response is None:
        cause = signal.strsignal(-status) if status < 0 else f"exit status {status}"
        raise CompilerFault(f"the compiler's process ended ({cause}){cache.save_reproducer(text, '.mlir')}")
    del response["is_intact"]
    return response


def interrupt_threads(identifiers: Iterable[int]) -> None:
    """Makes the compilations that these threads are waiting for raise `InterruptedError` at once."""
    for worker in filter(None, map(_busy.get, identifiers)):
        worker.is_interrupted = True
        worker.process.kill()


@atexit.register
def stop_idle_workers(keep: int = 0) -> None:
    with contextlib.suppress(IndexError):
        while len(_idle) > keep:
            _idle.pop(0).stop()


def _drop_inherited_workers() -> None:
    """A forked child must neither share its parent's workers nor keep their connections open."""
    for worker in (*_idle, *_busy.values()):
        worker.connection.close()
        worker.process.returncode = 0
    _idle.clear()
    _busy.clear()


os.register_at_fork(after_in_child=_drop_inherited_workers)
