"""The variants of one specialization for one target, and which of them a launch gets.

A variant is *valid* for a launch if its guards hold, and *preferred* if its hints hold too. All valid
variants give the same bits. Launches are grouped by their *Triton key*: which arguments are 1, and which are
multiples of 16. The first launch with a key waits for its preferred variant, as it would wait for Triton. A
later one uses any valid variant while the preferred one compiles in the background. So that one always
exists, each key gets a *fallback* variant, which assumes nothing but the key.
"""

from __future__ import annotations

import os
import threading
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

from tegula import _C
from tegula.runtime import background, cache, hooks, toolchain
from tegula.runtime.compiled import CompiledKernel, Sample, match_plan
from tegula.runtime.target import Target

if TYPE_CHECKING:
    from tegula.runtime.specialization import Specialization

MAX_COMPILATIONS_PER_KEY = 64
"""After this many, the launches with a Triton key use any valid variant, or the fallback."""

_MAX_REPEATED_SUBSTITUTIONS = 2
"""A launch that is repeated more often, with no other launch between, is probably being timed."""

_merge_lock = threading.Lock()
os.register_at_fork(after_in_child=lambda: globals().update(_merge_lock=threading.Lock()))


class _Compilation(NamedTuple):
    """The result of one compilation, before it is merged with those that have the same code."""

    record: dict[str, Any]
    plan: Any


def _is_timed(record: dict[str, Any]) -> bool:
    return bool(record.get("is_timed"))


@dataclass
class _KeyState:
    kernels: list[CompiledKernel] = field(default_factory=list)
    """The variants that launches with this key have used."""
    compilation_count: int = 0
    has_requested_fallback: bool = False

    def is_at_limit(self) -> bool:
        return self.compilation_count >= MAX_COMPILATIONS_PER_KEY


class VariantSet:
    def __init__(self, specialization: Specialization, target: Target) -> None:
        self.specialization, self.target = specialization, target
        self.kernels: list[CompiledKernel] = []
        """No two have the same code."""
        self._kernels_by_hash: dict[str, CompiledKernel] = {}
        self._compilations: list[_Compilation] = []
        self._key_states: dict[int, _KeyState] = {}
        self._cache_group = cache.compute_key(
            specialization.text, specialization.options, target, toolchain.get_identity()
        )
        self._loaded_names: set[str] = set()
        self._precompiled: list[CompiledKernel] = []
        self._never_waits = specialization.has_unspecialized_values
        """Whether any valid variant is better than waiting for the preferred one."""
        self._last_substitution: tuple[int, Sample | None, int] = (0, None, 0)
        """Of the last launch that had no preferred variant: its index, its sample and its repeat count."""

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickled kernel does not carry the other variants with it."""
        return VariantSet, (self.specialization, self.target)

    def add_precompiled(self, record: dict[str, Any]) -> None:
        """Adds a result of `compile`, which its caller expects to serve all launches with no further wait."""
        if record["hash"] not in self._kernels_by_hash:
            self._compilations.append(_Compilation(record, _C.LaunchPlan(record["plan"])))
        self._precompiled.append(self._add_variant(record))
        self._never_waits = True
        for timed in filter(_is_timed, self._list_compilations(record["sample"], _C.Match.PREFERRED)):
            self._add_variant(timed)

    def get_variant(self, sample: Sample) -> CompiledKernel:
        """The preferred variant. If this set never waits, any that has served the key and is valid."""
        has_preferred = self._find(self.kernels, sample, _C.Match.PREFERRED)
        served = self._get_key_state(sample).kernels if self._never_waits and not has_preferred else []
        return self._find(served, sample) or self.get_preferred_variant(sample)

    def get_preferred_variant(self, sample: Sample) -> CompiledKernel:
        """From memory, from disk or newly compiled. Only a valid one past `MAX_COMPILATIONS_PER_KEY`."""
        if not (kernel := self._find(self.kernels, sample, _C.Match.PREFERRED)):
            event = hooks.CompilationEvent(self.specialization, self.target.capability)
            cached = self._find_preferred(sample)
            kernel = cached or self._find_or_compile(sample)
            background.postpone_speculative_jobs()
            event.finish(kernel, cache_hit=cached is not None)
        return self._record_use(sample, kernel)

    def select_for_launch(self, sample: Sample, device: int, stream: int) -> CompiledKernel:
        """Waits for the compiler only where Triton would, or where no variant is valid."""
        if not self._get_key_state(sample).kernels or not background.is_enabled():
            return self.get_variant(sample)
        if kernel := self._find_preferred(sample):
            return self._record_use(sample, kernel)
        substitute = self.find_valid_variant(sample)
        if substitute and not self._must_wait(sample, device, stream) and self._request_upgrade(sample):
            return self._record_use(sample, substitute)
        return self.get_variant(sample)

    def get_fallback_variant(self, sample: Sample) -> CompiledKernel:
        return self._add_variant(self._get_fallback(sample))

    def request_fallback(self, sample: Sample) -> None:
        # A general variant is always valid, and the caller of `compile` has declared what its launches share.
        is_needed = not self.specialization.options.get("general") and not self._precompiled
        if is_needed and not (state := self._get_key_state(sample)).has_requested_fallback:
            state.has_requested_fallback = background.submit(self._get_fallback, sample, is_urgent=False)

    def ignores_hints(self, triton_key: int) -> bool:
        """Whether the launcher may use a valid variant without asking for the preferred one."""
        state = self._key_states.get(triton_key, _KeyState())
        return state.is_at_limit() or (self._never_waits and not background.is_enabled())

    def find_untimed_record(self, sample: Sample) -> dict[str, Any] | None:
        """The compilation that is preferred for `sample`, unless its plan was chosen by timing."""
        records = self._list_compilations(sample, _C.Match.PREFERRED)
        return records[0] if records and not any(map(_is_timed, records)) else None

    def compile_alternative(self, sample: Sample, config: dict[str, int]) -> CompiledKernel:
        """A variant with the forced `config`. No launch gets it before `store_timed_choice`."""
        return CompiledKernel(self, self._compile(sample, kernel_config=config))

    def store_timed_choice(self, original: dict[str, Any], faster: CompiledKernel | None) -> None:
        """Prefers `faster` wherever it is valid and the record `original` was preferred; None keeps that."""
        if not faster:
            self._store(original | {"is_timed": True})
            return
        plan = _C.add_plan_as_hint(faster.record["plan"] | {"hints": []}, original["plan"], False)
        others = [each for each in original["candidates"] if each["config"] != faster.kernel_config]
        changes = {"plan": plan, "hash": cache.compute_key(faster.ptx, plan), "is_timed": True}
        record = faster.record | changes | {"candidates": faster.candidates[:1] + others}
        self._add_variant(self._store(record))

    def _compute_triton_key(self, sample: Sample) -> int:
        return int(_C.compute_triton_key(sample[0], self.specialization.key_masks))

    def _get_key_state(self, sample: Sample) -> _KeyState:
        return self._key_states.setdefault(self._compute_triton_key(sample), _KeyState([*self._precompiled]))

    def _record_use(self, sample: Sample, kernel: CompiledKernel) -> CompiledKernel:
        if kernel not in (served := self._get_key_state(sample).kernels):
            served.append(kernel)
        return kernel

    def _must_wait(self, sample: Sample, device: int, stream: int) -> bool:
        """Whether a slower variant would have a lasting effect: in a CUDA graph, or on a measurement."""
        if self._never_waits:
            return False
        launch_count, (last_count, last_sample, repeats) = _C.get_launch_count(), self._last_substitution
        repeats = repeats + 1 if (launch_count, sample) == (last_count + 1, last_sample) else 1
        self._last_substitution = launch_count, sample, repeats
        return repeats > _MAX_REPEATED_SUBSTITUTIONS or bool(_C.is_capturing(device, stream))

    def _find(
        self, kernels: list[CompiledKernel], sample: Sample, level: Any = _C.Match.VALID
    ) -> CompiledKernel | None:
        return next((kernel for kernel in kernels if kernel.match(sample).value >= level.value), None)

    def _list_compilations(self, sample: Sample, level: Any) -> list[dict[str, Any]]:
        """The records, in memory or on disk, that match `sample` at least as `level`."""
        for record in cache.load(self._cache_group, "kernel", self._loaded_names):
            self._compilations.append(_Compilation(record, _C.LaunchPlan(record["plan"])))
        return [
            record
            for record, plan in self._compilations
            if match_plan(plan, sample, self.target).value >= level.value
        ]

    def _find_preferred(self, sample: Sample) -> CompiledKernel | None:
        if kernel := self._find(self.kernels, sample, _C.Match.PREFERRED):
            return kernel
        records = self._list_compilations(sample, _C.Match.PREFERRED)
        return self._add_variant(max(records, key=_is_timed)) if records else None

    def find_valid_variant(self, sample: Sample) -> CompiledKernel | None:
        """One that was compiled for another key comes last, since it may assume less alignment."""
        if kernel := self._find(self._get_key_state(sample).kernels, sample):
            return kernel
        key, records = self._compute_triton_key(sample), self._list_compilations(sample, _C.Match.VALID)
        record = max(records, key=lambda each: each["triton_key"] == key, default=None)
        return self._add_variant(record) if record else None

    def _find_or_compile(self, sample: Sample) -> CompiledKernel:
        if kernel := self._find_preferred(sample):
            return kernel
        state = self._get_key_state(sample)
        if state.is_at_limit():
            return self._find(state.kernels, sample) or self.get_fallback_variant(sample)
        kernel = self._add_variant(self._store(self._compile(sample)))
        state.compilation_count += 1
        return kernel

    def _request_upgrade(self, sample: Sample) -> bool:
        """Returns False if the preferred variant is needed, but cannot be compiled in the background."""
        is_at_limit = self._get_key_state(sample).is_at_limit()
        return is_at_limit or background.submit(self._upgrade, sample, is_urgent=True)

    def _upgrade(self, sample: Sample) -> None:
        """Runs in the background. After an error, the key's launches keep the variants that they have."""
        try:
            self._find_or_compile(sample)
        except Exception:
            self._get_key_state(sample).compilation_count = MAX_COMPILATIONS_PER_KEY
            raise

    def _get_fallback(self, sample: Sample) -> dict[str, Any]:
        key = self._compute_triton_key(sample)
        for record in self._list_compilations(sample, _C.Match.VALID):
            if record["overrides"].get("fallback") and record["triton_key"] == key:
                return record
        # An integer outside the key, such as a descriptor's extent, must be neither 1 nor aligned.
        leaves = zip(sample[0], self.specialization.key_masks, self.specialization.leaf_types, strict=True)
        arguments = [
            (bits | 3 if not mask and type[0] == "i" else bits, begin, end)
            for (bits, begin, end), mask, type in leaves
        ]
        return self._store(self._compile((arguments, sample[1]), fallback=True))

    def _compile(self, sample: Sample, **overrides: Any) -> dict[str, Any]:
        known = [compilation.record for compilation in self._compilations]
        record = self.specialization.build_record(self.target, sample, overrides, known)
        return record | {"triton_key": self._compute_triton_key(sample)}

    def _store(self, record: dict[str, Any]) -> dict[str, Any]:
        name = f"{record['hash']}_{record['triton_key']}"
        self._loaded_names.add(f"{name}.kernel")
        self._compilations.append(_Compilation(record, _C.LaunchPlan(record["plan"])))
        cache.store(self._cache_group, "kernel", record, name)
        return record

    def _add_variant(self, record: dict[str, Any]) -> CompiledKernel:
        """Merges `record` into the variant that has the same code, or adds a new one."""
        with _merge_lock:
            if kernel := self._kernels_by_hash.get(record["hash"]):
                return kernel
            kernel = next((kernel for kernel in self.kernels if kernel.try_merge(record)), None)
            if not kernel:
                self.kernels.append(kernel := CompiledKernel(self, record))
            if _is_timed(record):
                for other in (each for each in self.kernels if each is not kernel):
                    other.set_plan(_C.add_plan_as_hint(other.record["plan"], record["plan"], True))
            self._kernels_by_hash[record["hash"]] = kernel
            return kernel
