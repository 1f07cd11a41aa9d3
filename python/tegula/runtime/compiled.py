"""One variant of a kernel, as `warmup` and a launch return it."""

from __future__ import annotations

import functools
import linecache
import os
from collections.abc import Callable, Iterator, Mapping
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

from tegula import _C
from tegula.frontend.triton_signature import describe_arguments
from tegula.runtime.arrays import Argument
from tegula.runtime.runner import create_runner
from tegula.runtime.target import Target

if TYPE_CHECKING:
    from tegula.runtime.variants import VariantSet

Sample = tuple[list[Argument], list[int]]
"""A launch's arguments and grid."""


def match_plan(plan: Any, sample: Sample, target: Target) -> Any:
    """The `_C.Match` of a `_C.LaunchPlan` for a launch."""
    return plan.match(*sample, target.sm_count, target.max_cluster_size)


class _Stages(Mapping[str, Any]):
    """The kernel after each stage. Printing IR is slow, so it waits until somebody asks."""

    def __init__(self, kernel: CompiledKernel) -> None:
        self._getters: dict[str, Callable[[], Any]] = {
            "tile": lambda: kernel.specialization.text,
            "gpu": lambda: kernel.details["gpu"],
            "llir": lambda: kernel.details["llir"],
            "ptx": lambda: kernel.ptx,
            "cubin": lambda: kernel.cubin,
        }

    def __getitem__(self, stage: str) -> Any:
        return self._getters[stage]()

    def __iter__(self) -> Iterator[str]:
        return iter(self._getters)

    def __len__(self) -> int:
        return len(self._getters)


class CompiledKernel:
    function = packed_metadata = None
    """Triton's users pass these to `run`, which ignores them."""

    def __init__(self, variant_set: VariantSet, record: dict[str, Any]) -> None:
        self.variant_set, self.record = variant_set, record
        self.specialization, self.target = variant_set.specialization, variant_set.target
        self.name: str = self.specialization.name
        self.hash: str = record["hash"]
        self.plan = _C.LaunchPlan(record["plan"])
        self.plan_version = 0
        """Counts the changes to the plan's guards and hints, so that the launcher notices them."""
        self.was_loaded = False
        self.ptx: str = record["ptx"]
        self.cubin: bytes = record["cubin"]
        self.log: str = record["log"]
        """What the assembler printed, with its warnings."""
        self.n_regs: int = record["registers"]
        self.n_spills: int = record["spilled_bytes"] // 4
        self.counters: dict[str, int] = {}
        """What the simulator counted in the last launch."""

    @functools.cached_property
    def src(self) -> Any:
        """The `ASTSource` for a result of `compile`, and otherwise the same fields."""
        specialization = self.specialization
        signature, constants = describe_arguments(specialization.arg_names, specialization.argument_types)
        return SimpleNamespace(fn=specialization.fn, name=self.name, signature=signature, constants=constants)

    @property
    def asm(self) -> Mapping[str, Any]:
        return _Stages(self)

    @functools.cached_property
    def metadata(self) -> SimpleNamespace:
        plan = self.record["plan"]
        return SimpleNamespace(
            name=self.name,
            hash=self.hash,
            target=f"sm_{self.target.capability}",
            shared=plan["shared_bytes"],
            num_warps=plan["threads"] // 32,
            num_ctas=plan["cluster_size"],
            tensor_maps=len(plan["tensor_maps"]),
            maxnreg=self.specialization.options.get("max_registers"),
            enable_fp_fusion=bool(self.specialization.options.get("fuse_multiply_add", True)),
        )

    @property
    def candidates(self) -> list[dict[str, Any]]:
        """The `config`, predicted `microseconds` and `registers` of this plan, then of the others."""
        return list(self.record["candidates"])

    @property
    def kernel_config(self) -> dict[str, int]:
        """The planner's decisions, in the form that the launch option `kernel_config` takes."""
        return dict(self.candidates[0]["config"])

    @functools.cached_property
    def details(self) -> dict[str, Any]:
        """The compiler is deterministic, so a second run shows how the first one went."""
        sample, overrides = self.record["sample"], self.record["overrides"]
        return self.specialization.compile(self.target, sample, keep_stages=True, **overrides)

    def summary(self) -> str:
        about = self.metadata
        return (
            f"{self.name} for {about.target}: {about.num_warps} warps, {self.n_regs} registers, "
            f"{self.n_spills} spilled, {about.shared} bytes of shared memory"
        )

    def warnings(self) -> list[str]:
        """The lines of the assembler's log that are more than statistics."""
        return [line for line in self.log.splitlines() if "warning" in line or "Performance Loss" in line]

    def remarks(self) -> dict[tuple[str, int], list[str]]:
        """The compiler's decisions by file and line. Line 0 has those about the whole kernel."""
        by_line: dict[tuple[str, int], list[str]] = {}
        for file, line, text in self.details["remarks"]:
            by_line.setdefault((file, line), []).append(text)
        return by_line

    def explain(self) -> str:
        """The compiler's decisions, each under the source line that it concerns."""
        lines = [self.summary(), *self.warnings()]
        for (file, line), texts in sorted(self.remarks().items()):
            if line:
                lines.append(f"{os.path.basename(file)}:{line}: {linecache.getline(file, line).strip()}")
            lines += (f"    {text}" for text in texts)
        return "\n".join(lines)

    def match(self, sample: Sample) -> Any:
        return match_plan(self.plan, sample, self.target)

    def set_plan(self, plan: dict[str, Any]) -> None:
        """`plan` differs from the current one only in its guards and hints."""
        self.record, self.plan = self.record | {"plan": plan}, _C.LaunchPlan(plan)
        self.plan_version += 1
        _C.invalidate_plans()

    def try_merge(self, record: dict[str, Any]) -> bool:
        """Also serves the launches of the variant `record`, if that differs only in guards and hints."""
        plan = _C.merge_plans(self.record["plan"], record["plan"]) if record["ptx"] == self.ptx else None
        if plan:
            self.set_plan(plan)
        return bool(plan)

    def __getitem__(self, grid: Any) -> Callable[..., Any]:
        """Goes through the guards again, so other arguments may get another variant."""
        return self.specialization[grid]

    def __reduce__(self) -> tuple[Any, ...]:
        """Only a result of `compile` has a specialization that can be pickled."""
        return CompiledKernel, (self.variant_set, self.record), {"src": vars(self).get("src")}

    def _init_handles(self) -> None:
        """Triton's users call this before they read `n_regs`, which here is always known."""

    @functools.cached_property
    def run(self) -> Callable[..., None]:
        """Launches in the positional convention of Triton's launcher; see python/src/Launch/Runner.cpp."""
        return create_runner(self)

    def launch_metadata(self, grid: object, stream: int, *args: Any) -> Any:
        """The argument for `run` to pass to the launch hooks."""
        return SimpleNamespace(get=lambda: {"name": self.name, "function": None, "stream": stream})

    @functools.cached_property
    def _simulator(self) -> Any:
        return _C.Simulator(self.ptx)

    def simulate(self, arguments: list[Argument], grid: list[int]) -> None:
        seed = int(os.environ.get("TEGULA_SIMULATE_SEED") or 0)
        races = os.environ.get("TEGULA_SIMULATE_RACES") or "launch"
        self.counters = self._simulator.run(
            self.plan,
            arguments,
            grid,
            seed,
            self.target.sm_count,
            races,
            follows_pointers=self.specialization.follows_pointers,
        )
