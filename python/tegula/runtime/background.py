"""The thread that compiles variants while launches use existing ones. It never calls the CUDA driver.

A job is *urgent* if a launch has asked for its variant. Urgent jobs run in order, and the process finishes
them before it exits, so that the next run finds their results in the disk cache. A *speculative* job runs
only while no other compilation is needed, and is dropped at exit.
"""

from __future__ import annotations

import collections
import contextlib
import logging
import os
import threading
import time
import weakref
from collections.abc import Callable
from typing import Any, NamedTuple

from tegula.runtime import workers

_IDLE_SECONDS = 0.5
"""How long after a foreground compilation a speculative job may start."""

_MAX_URGENT_JOBS_PER_METHOD = 8
_INTERRUPT_INTERVAL_SECONDS = 0.05


class _Job(NamedTuple):
    method: weakref.WeakMethod[Callable[..., object]]
    """Weak, so that a queued job does not keep its kernel alive."""
    arguments: tuple[Any, ...]

    def run(self, log_level: int) -> None:
        try:
            if method := self.method():
                method(*self.arguments)
        except InterruptedError:
            return
        except Exception as error:
            logging.getLogger("tegula").log(log_level, "a background compilation failed: %s", error)


class _Scheduler:
    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._urgent: collections.deque[_Job] = collections.deque()
        """A job stays here until it has finished."""
        self._speculative: collections.deque[_Job] = collections.deque()
        self._thread: threading.Thread | None = None
        self._is_speculating = self._is_exiting = False
        self.idle_time = 0.0
        """When speculative jobs may start, on the monotonic clock."""

    def submit(self, job: _Job, is_urgent: bool) -> bool:
        with self._changed:
            if self._is_exiting:
                return False
            if not self._thread:
                # Not a daemon: finalization would kill it inside the extension module.
                thread = threading.Thread(target=self._run_jobs, name="tegula-compiler", daemon=False)
                try:
                    thread.start()
                except RuntimeError:  # The process has reached its thread limit, or is finalizing.
                    return False
                self._thread = thread
            if not is_urgent:
                self._speculative.append(job)
            elif (
                job not in self._urgent and self._count_urgent_jobs(job.method) < _MAX_URGENT_JOBS_PER_METHOD
            ):
                self._urgent.append(job)
            self._changed.notify_all()
            return True

    def _count_urgent_jobs(self, method: object) -> int:
        return sum(job.method == method for job in self._urgent)

    def _wait_for_job(self) -> _Job | None:
        """None once there are no jobs, and the thread must end."""
        with self._changed:
            while not self._urgent and self._speculative and (delay := self.idle_time - time.monotonic()) > 0:
                self._changed.wait(delay)
            queue = self._urgent or self._speculative
            self._is_speculating = bool(queue) and queue is self._speculative
            if queue:
                return queue.popleft() if self._is_speculating else queue[0]
            self._thread = None
            self._changed.notify_all()
            return None

    def _run_jobs(self) -> None:
        while job := self._wait_for_job():
            job.run(logging.INFO if self._is_speculating else logging.WARNING)
            with self._changed:
                if not self._is_speculating:
                    self._urgent.popleft()
                self._is_speculating = False
                self._changed.notify_all()

    def wait_for_jobs(self, includes_speculative: bool) -> None:
        with self._changed:
            if includes_speculative:
                self.idle_time = 0.0
                self._changed.notify_all()
            self._changed.wait_for(lambda: not (self._thread if includes_speculative else self._urgent))

    def cancel_speculative_jobs(self) -> None:
        with self._changed:
            self._is_exiting = True
            self._speculative.clear()
            self._changed.notify_all()
            while self._is_speculating and self._thread:
                workers.interrupt_threads([self._thread.ident or 0])
                self._changed.wait(_INTERRUPT_INTERVAL_SECONDS)


_scheduler = _Scheduler()
os.register_at_fork(after_in_child=lambda: globals().update(_scheduler=_Scheduler()))
# Unlike `atexit`, this hook runs before threads are joined, and also in a `multiprocessing` child.
with contextlib.suppress(RuntimeError):  # Tegula was imported during shutdown.
    vars(threading)["_register_atexit"](lambda: _scheduler.cancel_speculative_jobs())


def is_enabled() -> bool:
    return os.environ.get("TEGULA_BACKGROUND_COMPILE") != "0"


def submit(method: Callable[..., object], *arguments: Any, is_urgent: bool) -> bool:
    """Queues a call of the bound method `method`. Returns False if no job can run in the background.

    An urgent job is dropped if it is already queued, or if many are for `method`. A later launch submits it
    again.
    """
    return is_enabled() and _scheduler.submit(_Job(weakref.WeakMethod(method), arguments), is_urgent)


def postpone_speculative_jobs() -> None:
    _scheduler.idle_time = time.monotonic() + _IDLE_SECONDS


def wait_for_compilations(includes_fallbacks: bool = True) -> None:
    """Returns once the variants that are queued for background compilation are ready."""
    _scheduler.wait_for_jobs(includes_fallbacks)
