"""`@jit`: a kernel function that can be launched. The launch itself is in C++ (python/src/Launch)."""

from __future__ import annotations

import contextvars
import functools
import itertools
from collections.abc import Callable, Iterable, Mapping, Sequence
from inspect import Parameter
from typing import Any, ClassVar, Generic, NamedTuple, TypeVar, overload

from tegula import _C
from tegula.frontend import KernelFunction
from tegula.frontend.constant_keys import compute_constant_key, has_fixed_key
from tegula.runtime import hooks
from tegula.runtime import target as targets
from tegula.runtime.arrays import (
    HOST,
    Argument,
    MockTensor,
    TensorWrapper,
    get_element,
    reinterpret,
    replace_dtypes,
)
from tegula.runtime.async_compile import run_warmup
from tegula.runtime.compiled import CompiledKernel, Sample
from tegula.runtime.signature import may_fold
from tegula.runtime.specialization import OPTIONS, Specialization, is_trial
from tegula.runtime.variants import VariantSet

__all__ = ["JITFunction", "KernelInterface", "MockTensor", "TensorWrapper", "jit", "reinterpret"]

T = TypeVar("T")

PREPARE = "prepare"
"""As `warmup=`, makes `run` return a `PreparedLaunch`, through whatever wraps the kernel."""

_warmup_target: contextvars.ContextVar[object] = contextvars.ContextVar("warmup_target", default=None)


class KernelInterface(_C.Launchable, Generic[T]):
    """`kernel[grid](...)` means `kernel.run(..., grid=grid, warmup=False)`."""

    run: Callable[..., Any]

    def __setattr__(self, name: str, value: object) -> None:
        if name in ("run", "fn"):
            self._direct = False
        super().__setattr__(name, value)

    def _has_own_run(self) -> bool:
        """Whether a subclass or a patch has replaced `run`, so that the launcher cannot bypass it."""
        return getattr(self.run, "__globals__", {}).get("__package__") != __package__

    def warmup(self, *args: Any, grid: Any = (1,), **kwargs: Any) -> Any:
        """Compiles without launching. Dtypes may replace arrays, and `target=` a GPU."""
        return self.run(*args, grid=grid, warmup=True, **kwargs)


class PreparedLaunch(NamedTuple):
    specialization: Specialization
    arguments: list[Argument]
    grid: list[int]
    device: int
    stream: int

    @property
    def sample(self) -> Sample:
        return self.arguments, [max(size, 1) for size in self.grid]

    def get_variant_set(self, target: object = None) -> VariantSet:
        resolved_target = (
            targets.get_target_by_name(target)
            if target or self.device == HOST
            else targets.get_device_target(self.device, self.stream)
        )
        return self.specialization.get_variant_set(resolved_target)

    def compile(self, target: object = None) -> CompiledKernel:
        return self.get_variant_set(target).get_variant(self.sample)

    def warm_up(self, target: object = None) -> CompiledKernel:
        """Compiles, and for arrays on a GPU also requests the fallback, as a launch would."""
        kernel = self.compile(target)
        if self.device != HOST and not target:
            kernel.variant_set.request_fallback(self.sample)
        return kernel


class JITFunction(KernelFunction, KernelInterface[Any]):
    observer: ClassVar[Callable[[PreparedLaunch, Callable[[], Any] | None], Any] | None] = None
    """Set by a tool before the kernels are defined. Sees each warmup, and carries out each launch."""

    def __init__(
        self,
        fn: Callable[..., Any],
        *,
        do_not_specialize: Iterable[int | str] | None = None,
        do_not_specialize_on_alignment: Iterable[int | str] | None = None,
        debug: bool | None = None,
        noinline: bool | None = None,
        repr: Callable[[Any], str] | None = None,
        launch_metadata: Callable[..., dict[str, Any]] | None = None,
        version: object = None,
    ) -> None:
        super().__init__(fn, do_not_specialize, do_not_specialize_on_alignment, noinline, repr)
        self.debug, self.launch_metadata = bool(debug), launch_metadata
        kinds = [parameter.kind for parameter in self.signature.parameters.values()]
        self._variadic_index = (
            kinds.index(Parameter.VAR_POSITIONAL) if Parameter.VAR_POSITIONAL in kinds else None
        )
        self.pre_run_hooks: list[Callable[..., None]] = []
        self._constants: dict[object, object] = {}
        declared = []
        for p in self.params:
            element = get_element(p.annotation_type)
            default = (p.default,) if p.has_default else ()
            declared.append((p.is_constexpr, may_fold(p), element.name if element else "", default))
        self._declared = declared  # The launcher borrows the defaults.
        _C.attach_kernel(self, self.__name__, list(self.arg_names), OPTIONS, declared)
        self._direct = not self._has_own_run() and not JITFunction.observer and self._variadic_index is None

    def __reduce__(self) -> str:
        return self.fn.__qualname__

    def add_pre_run_hook(self, hook: Callable[..., None]) -> None:
        """Has `hook` called with the arguments of every launch."""
        self.pre_run_hooks.append(hook)
        self._direct = False

    def is_compile_time(self, name: str) -> bool:
        """True for constexpr parameters and for launch options."""
        return name not in self.arg_names or self.params[self.arg_names.index(name)].is_constexpr

    def run(self, *args: Any, grid: Any, warmup: bool | str = False, **kwargs: Any) -> Any:
        if (index := self._variadic_index) is not None and len(args) >= index:
            args = (*args[:index], args[index:])
        try:
            return self._run(args, grid, warmup, kwargs)
        except hooks.CompilationSkipped:
            return None

    def _run(self, args: tuple[Any, ...], grid: Any, warmup: bool | str, kwargs: dict[str, Any]) -> Any:
        if warmup:
            target = None if "target" in self.arg_names else kwargs.pop("target", None)
            prepared = self.prepare(grid, args, kwargs, target)
            if warmup is PREPARE:
                return prepared
            if JITFunction.observer:
                JITFunction.observer(prepared, None)
            return run_warmup(functools.partial(prepared.warm_up, target))
        for hook in self.pre_run_hooks:
            hook(*args, **kwargs)
        launcher = hooks.launch_with_hooks if hooks.registry.has_launch_hooks() else _C.launch
        launch = functools.partial(launcher, self, grid, args, kwargs)
        if JITFunction.observer and not is_trial.get():
            prepared = self.prepare(grid, args, kwargs)
            if prepared.device != HOST and all(prepared.grid):
                prepared.compile()  # The observer must see the variant that is launched.
            _C.load(self, grid, args, kwargs)
            return JITFunction.observer(prepared, launch)
        return launch()

    def prepare(
        self, grid: Any, args: Sequence[Any], kwargs: Mapping[str, Any], target: object = None
    ) -> PreparedLaunch:
        """Does all of a launch that comes before the back end."""
        addresses = itertools.count(1)

        def real(name: str, value: Any) -> Any:
            return value if self.is_compile_time(name) else replace_dtypes(value, addresses)

        args = (*map(real, self.arg_names, args), *args[len(self.arg_names) :])
        kwargs = {name: real(name, value) for name, value in kwargs.items()}
        token = _warmup_target.set(target)
        try:
            return PreparedLaunch(*_C.prepare(self, (1,) if grid is None else grid, args, kwargs))
        finally:
            _warmup_target.reset(token)

    def _specialize(
        self, values: dict[str, Any], leaf_types: list[str], fold_ones: bool, device: int
    ) -> Specialization:
        """The launcher calls this for a key that it has not seen, or one of whose watches has failed."""
        self.invalidate()
        return Specialization(self, values, leaf_types, fold_ones, lambda: self._get_capability(device))

    def _get_capability(self, device: int) -> int:
        """The capability that `target_info` reports for a launch or a warmup on `device`."""
        if target := _warmup_target.get():
            return targets.get_target_by_name(target).capability
        if device == HOST:
            return (targets.get_simulated_target() or targets.get_target_by_name()).capability
        return targets.get_device_capability(device)

    def _intern_constant(self, value: object) -> object:
        """One object for all constants that compile as `value` does. The launcher keys on its address and
        does not ask about that object again, so a mutable value is represented by its key."""
        key = compute_constant_key(value)
        return self._constants.setdefault(key, value if has_fixed_key(value) else (key,))


@overload
def jit(fn: Callable[..., Any], **options: Any) -> JITFunction: ...
@overload
def jit(fn: None = None, **options: Any) -> Callable[[Callable[..., Any]], JITFunction]: ...
def jit(fn: Callable[..., Any] | None = None, **options: Any) -> Any:
    """Makes a Python function a kernel, which compiles when it is first launched."""
    return functools.partial(JITFunction, **options) if fn is None else JITFunction(fn, **options)
