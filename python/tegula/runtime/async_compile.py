"""`AsyncCompileMode`: warmups that compile on the caller's thread pool."""

from __future__ import annotations

import concurrent.futures
import contextvars
from collections.abc import Callable
from typing import Any

from tegula.runtime import hooks

_active_mode: contextvars.ContextVar[AsyncCompileMode | None] = contextvars.ContextVar("mode", default=None)


class FutureKernel:
    """What `warmup` returns in an `AsyncCompileMode`. Reading an attribute waits for the kernel."""

    def __init__(self, future: concurrent.futures.Future[Any]) -> None:
        self.future = future

    def result(self, ignore_errors: bool = False) -> Any:
        return None if ignore_errors and self.future.exception() else self.future.result()

    def __getattr__(self, name: str) -> Any:
        return getattr(self.result(), name)


class AsyncCompileMode:
    """Inside this context, `warmup` compiles on `executor`. Leaving it waits for all those kernels."""

    def __init__(self, executor: concurrent.futures.Executor, *, ignore_errors: bool = False) -> None:
        self.executor, self.ignore_errors = executor, ignore_errors
        self.future_kernels: list[FutureKernel] = []

    def __enter__(self) -> AsyncCompileMode:
        self._token = _active_mode.set(self)
        return self

    def __exit__(self, *exception_info: object) -> None:
        _active_mode.reset(self._token)
        while self.future_kernels:
            self.future_kernels.pop(0).result(self.ignore_errors)


def run_warmup(compile_kernel: Callable[[], Any]) -> Any:
    """Returns the result of `compile_kernel`, or a `FutureKernel` for it in an `AsyncCompileMode`."""
    context = contextvars.copy_context()
    context.run(hooks.is_warmup.set, True)
    if mode := _active_mode.get():
        mode.future_kernels.append(FutureKernel(mode.executor.submit(context.run, compile_kernel)))
        return mode.future_kernels[-1]
    return context.run(compile_kernel)
