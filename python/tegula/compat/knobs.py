"""Triton's `knobs`: settings that are views of environment variables, and the hooks.

A knob of Triton's own pipeline can be read and set, and has no effect. docs/triton.md lists those that do.
"""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator
from types import SimpleNamespace
from typing import Any

from tegula.runtime import cache as disk_cache
from tegula.runtime import hooks, toolchain
from tegula.runtime.hooks import HookChain

__all__ = [
    *("HookChain", "amd", "autotuning", "base_knobs", "build", "cache", "compilation", "env", "language"),
    *("nvidia", "proton", "refresh_knobs", "runtime"),
]

env = object()
"""Assigning this to a knob restores its default."""


class _Variable:
    """A knob that is stored in an environment variable. It is a flag if `default` is a bool."""

    def __init__(self, name: str, default: bool | str | None = None) -> None:
        self.name, self.default = name, default

    def __get__(self, group: object, owner: type) -> Any:
        text = os.environ.get(self.name)
        if text is None:
            return self.default
        return text.lower() in ("1", "true", "on", "yes", "y") if isinstance(self.default, bool) else text

    def __set__(self, group: object, value: object) -> None:
        if value is None or value is env:
            os.environ.pop(self.name, None)
        else:
            os.environ[self.name] = str(int(value) if isinstance(value, bool) else value)

    def __delete__(self, group: object) -> None:
        self.__set__(group, None)

    def save(self) -> Any:
        return os.environ.get(self.name)


class _CacheDirectory(_Variable):
    def __get__(self, group: object, owner: type) -> str:
        return os.environ.get(self.name) or str(disk_cache.get_cache_directory())


class _Hook:
    """A knob that is stored in `hooks.registry`."""

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def __get__(self, group: object, owner: type) -> Any:
        return self.save()

    def __set__(self, group: object, hook: Any) -> None:
        setattr(hooks.registry, self.name, hook)

    def save(self) -> Any:
        return getattr(hooks.registry, self.name)


class base_knobs:
    @property
    def knobs(self) -> dict[str, Any]:
        members = vars(type(self)).items()
        return {name: getattr(self, name) for name, knob in members if isinstance(knob, _Variable)}

    def reset(self) -> base_knobs:
        for name in self.knobs:
            delattr(self, name)
        return self

    @contextlib.contextmanager
    def scope(self) -> Iterator[None]:
        """Restores this group's knobs on exit."""
        members, attributes = vars(type(self)).values(), dict(vars(self))
        saved = {knob: knob.save() for knob in members if isinstance(knob, _Variable | _Hook)}
        try:
            yield
        finally:
            self.__dict__ = attributes
            for knob, value in saved.items():
                knob.__set__(self, value)


class _AutotuningKnobs(base_knobs):
    cache = _Variable("TRITON_CACHE_AUTOTUNING", False)
    print = _Variable("TRITON_PRINT_AUTOTUNING", False)
    listener = None


class _BuildKnobs(base_knobs):
    cc = _Variable("CC")
    impl = None


class _CacheKnobs(base_knobs):
    dir = _CacheDirectory("TRITON_CACHE_DIR")
    home_dir = _Variable("TRITON_HOME", os.path.expanduser("~/"))
    dump_dir = _Variable("TRITON_DUMP_DIR")
    override_dir = _Variable("TRITON_OVERRIDE_DIR")
    manager_class = remote_manager_class = None


class _CompilationKnobs(base_knobs):
    always_compile = _Variable("TRITON_ALWAYS_COMPILE", False)
    disable_line_info = _Variable("TRITON_DISABLE_LINE_INFO", False)
    dump_ir = _Variable("TRITON_KERNEL_DUMP", False)
    front_end_debugging = _Variable("TRITON_FRONT_END_DEBUGGING", False)
    allow_non_constexpr_globals = _Variable("TRITON_ALLOW_NON_CONSTEXPR_GLOBALS", False)
    override = _Variable("TRITON_KERNEL_OVERRIDE", False)
    store_binary_only = _Variable("TRITON_STORE_BINARY_ONLY", False)
    instrumentation_mode = ""
    fpsan_homomorphic_casts = False
    listener = _Hook()


class _LanguageKnobs(base_knobs):
    fp32_default = _Variable("TRITON_F32_DEFAULT")
    default_fp_fusion = _Variable("TRITON_DEFAULT_FP_FUSION", True)
    force_disable_fp_fusion = _Variable("TRITON_FORCE_DISABLE_FP_FUSION", False)


class _NvidiaKnobs(base_knobs):
    disable_ptxas_opt = _Variable("DISABLE_PTXAS_OPT", False)
    dump_ptxas_log = _Variable("TRITON_DUMP_PTXAS_LOG", False)
    libdevice_path = _Variable("TRITON_LIBDEVICE_PATH")
    ptxas_options = _Variable("PTXAS_OPTIONS")

    @property
    def ptxas(self) -> SimpleNamespace:
        """The assembler's `path`, and its `version` as "major.minor"."""
        path = toolchain.find_ptxas()
        return SimpleNamespace(path=path, version=".".join(map(str, toolchain.get_version(path)[:2])))

    ptxas_blackwell = ptxas


class _RuntimeKnobs(base_knobs):
    debug = _Variable("TRITON_DEBUG", False)
    interpret = _Variable("TRITON_INTERPRET", False)
    override_arch = _Variable("TRITON_OVERRIDE_ARCH")
    add_stages_inspection_hook = None
    jit_cache_hook = _Hook()
    jit_post_compile_hook = _Hook()
    kernel_load_start_hook = _Hook()
    kernel_load_end_hook = _Hook()
    kernel_unload_hook = HookChain()
    launch_enter_hook = _Hook()
    launch_exit_hook = _Hook()


def refresh_knobs() -> None:
    """Has no effect, since every read of a knob consults the environment."""


amd, proton = base_knobs(), base_knobs()
autotuning = _AutotuningKnobs()
build = _BuildKnobs()
cache = _CacheKnobs()
compilation = _CompilationKnobs()
language = _LanguageKnobs()
nvidia = _NvidiaKnobs()
runtime = _RuntimeKnobs()
