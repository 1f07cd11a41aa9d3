"""Decides whether a back end computed a case correctly."""

from dataclasses import dataclass

import numpy as np
from harness import BACKENDS, EXECUTOR

from fuzz import plans, reference
from fuzz.reference.errors import UndecidableError, UndefinedError
from fuzz.reference.intervals import Interval
from tegula.errors import CompilationError, OutOfResources, TegulaError
from tegula.runtime import CompiledKernel

WRONG_VALUES, UNSTABLE_BITS, DISCARDED = "wrong values", "bits depend on the launch", "discarded"
PLAN_CHANGES_RESULT = "the result depends on the plan"


@dataclass(frozen=True)
class Failure:
    backend: str
    kind: str
    """What shrinking must keep. `DISCARDED` is for a mutant that is invalid or undefined."""
    details: str


def describe_mismatch(name, is_wrong, actual, expected):
    indices = np.flatnonzero(is_wrong)
    first = indices[:4]
    return (
        f"{name} differs in {indices.size} of {is_wrong.size} elements: at {first.tolist()}, "
        f"got {actual.ravel()[first].tolist()}, expected {expected[first].tolist()}"
    )


def get_bits(values):
    return values.view(f"u{values.itemsize}")


def to_comparable(values):
    return values if values.dtype.kind in "biu" else values.astype(np.float64)


@np.errstate(invalid="ignore")
def compare_values(expected_arrays, actual_arrays):
    """Describes the first array that is not equal to the expected one, or not within its `Interval`."""
    for name, expected in expected_arrays.items():
        actual = actual_arrays[name]
        if isinstance(expected, Interval):
            actual = to_comparable(actual)
            is_wrong, expected = ~expected.contains(actual), np.stack([expected.low, expected.high], -1)
        elif expected.dtype == actual.dtype and np.array_equal(get_bits(expected), get_bits(actual)):
            continue
        else:
            actual, expected = to_comparable(actual), to_comparable(expected)
            is_wrong = (actual != expected) & ~(np.isnan(actual) & np.isnan(expected))
        if is_wrong.any():
            return describe_mismatch(name, is_wrong, actual, expected.reshape(actual.size, -1).squeeze())
    return None


@np.errstate(invalid="ignore")
def compare_bits(case, results, variant, variant_results):
    """Describes the first array whose view differs between two launches. NaN payloads may differ."""

    def get_view(array, elements):
        return np.ravel(elements if array.is_sparse else array.get_view(elements))

    for name in results:
        expected = get_view(case.arguments[name], results[name])
        actual = get_view(variant.arguments[name], variant_results[name])
        is_wrong = get_bits(actual) != get_bits(expected)
        actual, expected = to_comparable(actual), to_comparable(expected)
        if (is_wrong := is_wrong & ~(np.isnan(actual) & np.isnan(expected))).any():
            return describe_mismatch(name, is_wrong, actual, expected)
    return None


def compute_expected(launch, module):
    """What the arrays must hold after `launch`; no arrays where rounding decides an index or a branch."""
    if launch.oracle == "executor":
        return launch.run(module, EXECUTOR)
    if launch.oracle == "none":
        return {}
    try:
        return reference.run(launch)
    except UndecidableError:
        if launch.is_mutant:
            raise
        return {}


def compare_launches(case, expected, results, other_results):
    """Bits must be equal where the case says that they are reproducible, and else values."""
    if case.variant:
        return compare_bits(case, results, case, other_results)
    return compare_values(expected, other_results)


def check_plans(case, module, backend, kernel, expected, results):
    """Runs `case` under forced configurations. Those that the planner proposes must fit the target."""
    candidates = plans.choose_candidates(case, kernel)
    for config in (*candidates, *plans.choose_forced_configs(case, kernel)):
        try:
            forced_results = case.apply_changes({"kernel_config": config}).run(module, backend)
        except TegulaError as error:
            if config not in candidates and isinstance(error, OutOfResources):
                continue
            return Failure(backend.name, type(error).__name__, f"with kernel_config={config}: {error}")
        if details := compare_launches(case, expected, results, forced_results):
            return Failure(backend.name, PLAN_CHANGES_RESULT, f"with kernel_config={config}: {details}")
    return None


def check_backend(case, module, backend, expectations):
    launches, checks_plans = case.list_launches(), case.plan_seed and not backend.is_executor
    for index, (launch, expected) in enumerate(zip(launches, expectations, strict=True)):
        substitute_results = None
        if checks_plans and launch is launches[-1] and plans.uses_substitute(case):
            with plans.substitute_variants():
                substitute_results = launch.run(module, backend)
        kernel, results = launch.run_kernel(module, backend)
        if details := compare_values(expected, results):
            return Failure(backend.name, WRONG_VALUES, details + ", at the second launch" * index)
        if substitute_results and (
            details := compare_launches(launch, expected, results, substitute_results)
        ):
            return Failure(backend.name, PLAN_CHANGES_RESULT, f"with a substitute variant: {details}")
        if index == 0 and case.variant and not backend.is_executor:
            variant = case.apply_changes(case.variant)
            if details := compare_bits(case, results, variant, variant.run(module, backend)):
                return Failure(backend.name, UNSTABLE_BITS, details)
        has_plans = index == 0 and checks_plans and isinstance(kernel, CompiledKernel)
        if has_plans and (failure := check_plans(case, module, backend, kernel, expected, results)):
            return failure
    return None


def check(case, backend_names):
    """Returns the first failure on the named back ends or on the executor, or None."""
    backend, backends = EXECUTOR, [BACKENDS[name] for name in backend_names]
    if case.oracle != "executor" and EXECUTOR not in backends and "inline_asm" not in case.body:
        backends.append(EXECUTOR)
    try:
        module = case.load_module()
        expectations = [compute_expected(launch, module) for launch in case.list_launches()]
        for backend in backends:
            if failure := check_backend(case, module, backend, expectations):
                return failure
    except Exception as error:
        is_discarded = case.is_mutant and type(error) in (UndefinedError, UndecidableError, CompilationError)
        return Failure(backend.name, DISCARDED if is_discarded else type(error).__name__, str(error))
    return None
