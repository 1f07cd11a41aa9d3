"""Compares the cost model with measured times, and fits its rates to them."""

import json
import zlib

import numpy as np
from timing import get_timings_path

from tegula import _C
from tegula.runtime import toolchain

RATE_NAMES = [name for name in vars(_C.Rates) if not name.startswith("_")]
ABSOLUTE_WEIGHT = 0.3
"""Only the differences between one kernel's candidates affect the planner's choice."""
PRIOR_WEIGHT = 0.15
"""Keeps the rates that the data hardly constrains near their current values."""


class Sample:
    """One recording with its timed candidates."""

    def __init__(self, path):
        fields, self.rows = json.loads(path.read_text()), json.loads(get_timings_path(path).read_text())
        self.name, self.fields = path.stem, fields
        # Launches of one kernel stay on the same side of the split.
        self.is_held_out = zlib.crc32(path.stem.rpartition("-")[0].encode()) % 3 == 0
        options = _C.CompileOptions()
        for name, value in (fields["options"] | {"libdevice": toolchain.find_libdevice()}).items():
            setattr(options, name, value)
        arguments = list(map(tuple, fields["arguments"]))
        self.predictor = _C.Predictor(fields["text"], options, arguments, fields["grid"], fields["sm_count"])
        for row in self.rows:
            is_exact = not row["config"]["warp_specialize"]
            registers = row["registers"] + row["spills"] if is_exact else 0
            row["estimated_registers"] = self.predictor.add_config(row["config"], registers)
        self.measured = np.array([row["microseconds"] for row in self.rows])

    def get_log_errors(self, rates):
        return np.log(np.minimum(self.predictor.predict(rates), 1e9) / self.measured)

    def get_residuals(self, rates):
        """Candidates that are far from the best count less, and so do outliers."""
        errors, weights = self.get_log_errors(rates), self.measured.min() / self.measured
        offset = np.average(errors, weights=weights)
        residuals = np.append((errors - offset) * weights, ABSOLUTE_WEIGHT * offset)
        return residuals / (1 + (residuals / 0.1) ** 2) ** 0.25


def create_rates(values):
    rates = _C.Rates()
    for name, value in zip(RATE_NAMES, values, strict=True):
        setattr(rates, name, value)
    return rates


def fit_rates(samples, iteration_count=15):
    """Levenberg-Marquardt on the logarithms of the rates."""
    prior = np.log([getattr(_C.Rates(), name) for name in RATE_NAMES])

    def get_residuals(logarithms):
        rates = create_rates(np.exp(logarithms))
        errors = [sample.get_residuals(rates) for sample in samples]
        return np.concatenate([*errors, PRIOR_WEIGHT * (logarithms - prior)])

    current, damping, step, identity = prior, 1.0, 0.03, np.eye(len(prior))
    for _ in range(iteration_count):
        residuals = get_residuals(current)
        jacobian = np.array([get_residuals(current + step * row) - residuals for row in identity]) / step
        trial = current - np.linalg.solve(jacobian @ jacobian.T + damping * identity, jacobian @ residuals)
        is_better = np.linalg.norm(get_residuals(trial)) < np.linalg.norm(residuals)
        current, damping = (trial, damping / 3) if is_better else (current, damping * 5)
    return create_rates(np.exp(current))


def print_report(samples, rates):
    """The planner's choice is the one that it made when the times were measured."""
    for title, is_held_out in (("calibration", False), ("held out", True)):
        part = [sample for sample in samples if sample.is_held_out == is_held_out]
        errors = np.concatenate([sample.get_log_errors(rates) for sample in part])
        chosen = [sample.measured[0] / sample.measured.min() for sample in part]
        ranked = [
            sample.measured[np.argmin(sample.predictor.predict(rates))] / sample.measured.min()
            for sample in part
        ]
        print(f"{title}: {len(part)} kernels, {len(errors)} configurations")
        print(f"  median error of the predicted time: {np.expm1(np.median(np.abs(errors))):.1%}")
        for name, ratios in (("the planner's choice", chosen), ("the best prediction", ranked)):
            geomean = np.exp(np.log(ratios).mean())
            print(f"  {name} over the fastest: geomean {geomean:.3f}, worst {max(ratios):.2f}")
