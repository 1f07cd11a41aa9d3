"""A kernel for one set of types, constexprs and options: its Tile IR and its variants."""

from __future__ import annotations

import contextvars
import copy
import functools
import os
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from tegula import _C
from tegula.errors import CompilationError, LaunchError
from tegula.frontend import Dependencies, build_tile_ir
from tegula.language.constants import unwrap
from tegula.runtime import cache, hooks, toolchain
from tegula.runtime import target as targets
from tegula.runtime.arrays import Argument
from tegula.runtime.checked_executor import CheckedExecutor
from tegula.runtime.compiled import CompiledKernel, Sample
from tegula.runtime.signature import Signature
from tegula.runtime.variants import VariantSet

if TYPE_CHECKING:
    from tegula.runtime.jit import JITFunction

_COMPILER_OPTIONS = {
    "num_warps": "num_warps",
    "num_stages": "num_stages",
    "maxnreg": "max_registers",
    "enable_fp_fusion": "fuse_multiply_add",
    "fixed_order": "fixed_order",
    "launch_cooperative_grid": "cooperative",
    "launch_pdl": "dependent_launch",
    "general": "general",
}
_OPTIONS_WITHOUT_EFFECT = (
    "num_ctas",
    "arch",
    "clc",
    "sanitize_overflow",
    "enable_reflect_ftz",
    "extern_libs",
    "ptx_options",
    "instrumentation_mode",
    "fpsan_homomorphic_casts",
)
OPTIONS = [*_COMPILER_OPTIONS, *_OPTIONS_WITHOUT_EFFECT, "debug", "kernel_config"]
"""The keywords that a launch takes in addition to the kernel's parameters."""

_MIN_REGISTER_LIMIT = 32
"""An SM has this many for each of its threads, and `ptxas` rejects an MMA under some lower limits."""

is_trial = contextvars.ContextVar("is_trial", default=False)
"""Whether a launch is the autotuner's own."""

_SETTINGS = (
    "TEGULA_TARGET",
    "TRITON_F32_DEFAULT",
    "TRITON_DEFAULT_FP_FUSION",
    "TRITON_FORCE_DISABLE_FP_FUSION",
    "TRITON_DEBUG",
    "TEGULA_CHECK_UNIFORMITY",
)


def _get_setting_watches() -> tuple[tuple[Any, Any, Any], ...]:
    """The launcher looks into the dictionary behind `os.environ`, which is faster than `getenv`."""
    settings = vars(os.environ)["_data"]
    return tuple((settings, name, settings.get(name, ...)) for name in map(os.fsencode, _SETTINGS))


def _get_compiler_options(fn: JITFunction, values: Mapping[str, Any]) -> dict[str, Any]:
    options: dict[str, Any] = (
        {"fuse_multiply_add": 0} if os.environ.get("TRITON_DEFAULT_FP_FUSION") == "0" else {}
    )
    if os.environ.get("TEGULA_CHECK_UNIFORMITY") == "1":
        options["check_uniformity"] = 1
    for name, field in _COMPILER_OPTIONS.items():
        value = unwrap(values.get(name))
        if value is None or not fn.is_compile_time(name):
            continue
        if not hasattr(value, "__index__") or not 0 <= value < 2**31:
            raise LaunchError(
                f"the launch option {name} is {value!r}, but must be a small non-negative integer"
            )
        options[field] = int(value)
    if options.get("max_registers"):
        options["max_registers"] = max(options["max_registers"], _MIN_REGISTER_LIMIT)
    if os.environ.get("TRITON_FORCE_DISABLE_FP_FUSION") == "1":
        options["fuse_multiply_add"] = 0
    if fn.is_compile_time("kernel_config") and (config := unwrap(values.get("kernel_config"))):
        if not isinstance(config, Mapping) or not all(
            isinstance(name, str) and isinstance(value, int) and 0 <= value < 2**31
            for name, value in config.items()
        ):
            raise LaunchError(f"kernel_config is {config!r}, but must map field names to small integers")
        options["kernel_config"] = {name: int(value) for name, value in sorted(config.items())}
    return options


class Specialization:
    """A launch returns this where it compiled nothing: on the CPU executor, and for an empty grid."""

    def __init__(
        self,
        fn: JITFunction,
        values: Mapping[str, Any],
        leaf_types: Sequence[str],
        fold_ones: bool,
        get_capability: Callable[[], int],
    ) -> None:
        signature = Signature(fn, values, leaf_types, fold_ones)
        self.fn, self.name, self.leaf_parameters = fn, fn.__name__, signature.leaf_parameters
        self.leaf_types, self.argument_types, self.arg_names = leaf_types, signature.arguments, fn.arg_names
        self.key_masks = signature.key_masks
        self.has_unspecialized_values = any(parameter.do_not_specialize for parameter in fn.params)
        self.options = _get_compiler_options(fn, values)
        self.constants = {name: value for name, value in values.items() if fn.is_compile_time(name)}
        self.variants: dict[targets.Target, VariantSet] = {}
        self.capability: int | None = None
        """The target's capability if the kernel asked for it, so that its Tile IR is for that target only."""
        self.text = ""
        self.written: list[bool] = []
        self.needs_folding = False
        """Set where the kernel may compile only with its arguments that equal 1 as constexprs."""
        debug = "debug" not in fn.arg_names and values.get("debug")
        debug = bool(debug or fn.debug or os.environ.get("TRITON_DEBUG") == "1")
        self._front_end = functools.partial(
            build_tile_ir, fn, signature.arguments, debug, self.options.get("num_warps") or 4
        )
        setting_watches, dependencies = _get_setting_watches(), Dependencies()
        self._settings = [value for _, _, value in setting_watches]
        try:
            self._run_front_end(get_capability, dependencies)
        except CompilationError:
            if fold_ones or Signature(fn, values, leaf_types, True).leaf_parameters == self.leaf_parameters:
                raise
            self.needs_folding = True
        self.watches = setting_watches + dependencies.collect_watches()
        """The launcher runs the front end again if one of these fails."""

    def _run_front_end(self, get_capability: Callable[[], int], dependencies: Dependencies) -> None:
        def read_capability() -> int:
            self.capability = self.capability or get_capability()
            return self.capability

        module = self._front_end(read_capability, dependencies)
        self.name, self.text, self.written = module.name, module.text, module.written
        self.writes_unknown_pointer, self.follows_pointers = (
            module.writes_unknown_pointer,
            module.follows_pointers,
        )

    def has_same_code(self, other: Specialization) -> bool:
        """For two specializations with the same types, constexprs and options."""
        return (self.text, self.capability, self._settings) == (other.text, other.capability, other._settings)

    @property
    def asm(self) -> dict[str, str]:
        return {"tile": self.text}

    def settings(self) -> str:
        """The constexprs and the options, for people to read."""
        return (
            ", ".join(f"{name}={unwrap(value)!r}" for name, value in self.constants.items()) or "no constants"
        )

    def __getitem__(self, grid: Any) -> Callable[..., Any]:
        """Launches with the constexprs and options of this specialization, unless they are given again."""

        def launch(*args: Any, **kwargs: Any) -> Any:
            given = self.fn.arg_names[: len(args)]
            return self.fn[grid](
                *args, **{k: v for k, v in self.constants.items() if k not in given} | kwargs
            )

        return launch

    def compile(self, target: targets.Target, sample: Sample, **overrides: Any) -> dict[str, Any]:
        """Runs the back end. `overrides` has further fields of `CompileOptions`."""
        options = _C.CompileOptions()
        settings = {"capability": target.capability, "libdevice": toolchain.find_libdevice()}
        for field, value in (self.options | settings | overrides).items():
            setattr(options, field, value)
        options.verify_each = os.environ.get("TEGULA_VERIFY") == "1"
        result: dict[str, Any] = _C.compile(
            self.text, options, *sample, target.sm_count, target.max_cluster_size
        )
        return result

    def build_record(
        self,
        target: targets.Target,
        sample: Sample,
        overrides: dict[str, Any],
        known: Sequence[dict[str, Any]],
    ) -> dict[str, Any]:
        """Compiles one variant, and plans it once more if ptxas contradicts the register model."""
        record = self._assemble_record(target, sample, overrides, known)
        serializes_wgmma = "instructions are serialized" in record["log"]
        registers, spilled_bytes = record["registers"], record["spilled_bytes"]
        if len(record["candidates"]) > 1 and (
            spilled_bytes or serializes_wgmma or registers > record["tolerated_registers"]
        ):
            feedback = (record["candidates"][0]["config"], registers, spilled_bytes, serializes_wgmma)
            second = self._assemble_record(
                target, sample, overrides | {"feedback": feedback}, [record, *known]
            )
            if second["spilled_bytes"] <= spilled_bytes:
                return second
        return record

    def _assemble_record(
        self,
        target: targets.Target,
        sample: Sample,
        overrides: dict[str, Any],
        known: Sequence[dict[str, Any]],
    ) -> dict[str, Any]:
        """A record in `known` with the same PTX supplies the cubin."""
        record = self.compile(target, sample, **overrides)
        record.update(sample=sample, overrides=overrides)
        if duplicate := next((each for each in known if each["ptx"] == record["ptx"]), None):
            record |= {name: duplicate[name] for name in ("cubin", "log", "registers", "spilled_bytes")}
        else:
            record |= toolchain.assemble(
                record["ptx"], target.assembler_capability, bool(self.options.get("fuse_multiply_add", True))
            )
        return record | {"hash": cache.compute_key(record["ptx"], record["plan"])}

    def get_variant_set(self, target: targets.Target) -> VariantSet:
        if variant_set := self.variants.get(target):
            return variant_set
        specialization = self
        if self.capability not in (None, target.capability):
            specialization = copy.copy(self)  # It shares `variants`.
            specialization.capability = target.capability
            specialization._run_front_end(lambda: target.capability, Dependencies())
        return self.variants.setdefault(target, VariantSet(specialization, target))

    def get_variant(self, target: targets.Target, sample: Sample) -> CompiledKernel:
        """The variant for `sample`. Waits for the compiler if it is neither in memory nor on disk."""
        return self.get_variant_set(target).get_variant(sample)

    def make_general(self) -> Specialization:
        """As with the option `general=True`: its one variant has no guards."""
        general = copy.copy(self)
        general.options, general.variants = self.options | {"general": True}, {}
        return general

    def variant_on(
        self, device: int, stream: int, arguments: list[Argument], grid: list[int]
    ) -> CompiledKernel:
        """The launcher calls this when none of the variants that it has loaded is preferred."""
        toolchain.check_driver_version(_C.driver_version())
        variant_set, sample = (
            self.get_variant_set(targets.get_device_target(device, stream)),
            (arguments, grid),
        )
        kernel = variant_set.select_for_launch(sample, device, stream)
        if not is_trial.get():
            variant_set.request_fallback(sample)
        if not kernel.was_loaded:
            kernel.was_loaded = True
            hooks.notify_load(kernel)
        return kernel

    @functools.cached_property
    def _executor(self) -> Any:
        return _C.Executor(self.text)

    @functools.cached_property
    def _checked_executor(self) -> CheckedExecutor:
        return CheckedExecutor(self.text)

    def run_on_host(self, arguments: list[Argument], grid: list[int]) -> Specialization | CompiledKernel:
        if target := targets.get_simulated_target():
            kernel = self.get_variant(target, (arguments, grid))
            kernel.simulate(arguments, grid)
            return kernel
        is_checked = os.environ.get("TEGULA_CHECK_ANALYSES") == "1"
        (self._checked_executor if is_checked else self._executor).run(arguments, grid)
        return self
