"""Post-import hooks, which adapt another package only if the program imports it."""

from __future__ import annotations

import importlib.util
import pkgutil
import sys
import warnings
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any


class _PostImportFinder:
    """Delegates to the other finders, and runs a module's callbacks after the module has been executed."""

    def __init__(self) -> None:
        self.callbacks: dict[str, list[Callable[[ModuleType], object]]] = {}

    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        if name not in self.callbacks:
            return None
        callbacks = self.callbacks.pop(name)  # The search below reaches this finder again.
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self.callbacks[name] = callbacks
        if spec and spec.loader:
            loader: Any = spec.loader
            execute = loader.exec_module

            def execute_with_callbacks(module: ModuleType) -> None:
                execute(module)
                for callback in callbacks:
                    callback(module)

            loader.exec_module = execute_with_callbacks
        return spec


_finder = _PostImportFinder()


def after_import(name: str, callback: Callable[[ModuleType], object]) -> None:
    """Calls `callback` on that module once it is loaded, which may be now."""
    if name in sys.modules:
        callback(sys.modules[name])
        return
    _finder.callbacks.setdefault(name, []).append(callback)
    if _finder not in sys.meta_path:
        sys.meta_path.insert(0, _finder)


def _skip_compiler_modules(trace_rules: Any) -> None:
    """`Config` stays traceable, for the functions that prune an autotuner's configurations."""
    modules = pkgutil.iter_modules(sys.modules["tegula.runtime"].__path__, "tegula.runtime.")
    names = [module.name for module in modules if module.name != "tegula.runtime.config"]
    for name in ("tegula.compat", "tegula.frontend", "tegula.language", *names):
        trace_rules.add(name)


def hide_from_dynamo() -> None:
    """Keeps `torch.compile` from tracing the compiler. Without `compat`, a launch is then a graph break."""
    after_import("torch._dynamo.trace_rules", _skip_compiler_modules)
    # The graph break is intended, so PyTorch need not ask for a bug report.
    unknown = r"Dynamo does not know how to trace the builtin `[^`]*\.tuple\.launch\b"
    after_import("torch._dynamo", lambda _: warnings.filterwarnings("ignore", unknown))
