"""Timing and checking kernels, under the names of `triton.testing`."""

from __future__ import annotations

import csv
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from tegula.runtime.arrays import is_a
from tegula.runtime.benchmarking import create_timer, do_bench, summarize_times

__all__ = ["Benchmark", "Mark", "assert_close", "do_bench", "do_bench_cudagraph", "perf_report"]


def do_bench_cudagraph(
    fn: Callable[[], object],
    rep: float = 20,
    grad_to_none: Iterable[Any] | None = None,
    quantiles: Sequence[float] | None = None,
    return_mode: str = "mean",
) -> Any:
    """As `do_bench`, but replayed from a CUDA graph: with no host time, and a warm cache."""
    import torch

    leaves, graph = list(grad_to_none or ()), torch.cuda.CUDAGraph()
    with torch.cuda.stream(torch.cuda.Stream()):
        count = max(1, min(1000, int(rep / do_bench(fn, 0, 0, leaves))))
        with torch.cuda.graph(graph):
            for _ in range(count):
                for leaf in leaves:
                    leaf.grad = None
                fn()
        timer = create_timer()
        for _ in range(10):
            timer.mark()
            graph.replay()
            timer.mark()
        return summarize_times([total / count for total in timer.collect()], quantiles, return_mode)


def assert_close(
    x: Any, y: Any, atol: float | None = None, rtol: float | None = None, err_msg: str = ""
) -> None:
    """Takes PyTorch or NumPy arrays. The tolerances default to 1e-2 and 0."""
    x, y = (
        a.detach().cpu().double().numpy() if is_a(a, "torch", "Tensor") else np.asarray(a, float)
        for a in (x, y)
    )
    np.testing.assert_allclose(x, y, rtol or 0, 1e-2 if atol is None else atol, err_msg=err_msg)


@dataclass
class Benchmark:
    """One table: a row for each of `x_vals`, and a column for each of `line_vals`."""

    x_names: Sequence[str]
    x_vals: Sequence[Any]
    line_arg: str
    line_vals: Sequence[Any]
    line_names: Sequence[str]
    plot_name: str
    args: Mapping[str, Any]
    xlabel: str = ""
    ylabel: str = ""
    x_log: bool = False
    y_log: bool = False
    styles: Sequence[tuple[str, str]] | None = None


def _get_value_range(result: Any) -> Sequence[Any]:
    """A result is a value, or a value with its two quantiles."""
    return result if isinstance(result, Sequence) and len(result) == 3 else (result, None, None)


def _plot(bench: Benchmark, xs: list[Any], results: list[list[Any]], path: Path | None, show: bool) -> None:
    from matplotlib import pyplot

    figure, axes = pyplot.subplots()
    for line, name in enumerate(bench.line_names):
        values, lows, highs = zip(*(_get_value_range(row[line]) for row in results), strict=True)
        color, style = bench.styles[line] if bench.styles else (None, None)
        (drawn,) = axes.plot(xs, values, label=name, color=color, linestyle=style)
        if None not in lows + highs:
            axes.fill_between(xs, lows, highs, alpha=0.15, color=drawn.get_color())
    axes.set(xlabel=bench.xlabel or bench.x_names[0], ylabel=bench.ylabel, title=bench.plot_name)
    axes.set(
        **{scale: "log" for scale, is_log in (("xscale", bench.x_log), ("yscale", bench.y_log)) if is_log}
    )
    axes.legend()
    if path:
        figure.savefig(path)
    if show:
        pyplot.show()
    pyplot.close(figure)


@dataclass
class Mark:
    fn: Callable[..., Any]
    benchmarks: Benchmark | Sequence[Benchmark]

    def _measure(self, bench: Benchmark, xs: Sequence[Any], extra: Mapping[str, Any]) -> list[Any]:
        arguments = {**dict(zip(bench.x_names, xs, strict=True)), **bench.args, **extra}
        return [self.fn(**arguments, **{bench.line_arg: line}) for line in bench.line_vals]

    def run(
        self, show_plots: bool = False, print_data: bool = False, save_path: str = "", **extra: Any
    ) -> None:
        """`save_path` gets a CSV file and a plot for each table. Only plots need Matplotlib."""
        for bench in [self.benchmarks] if isinstance(self.benchmarks, Benchmark) else self.benchmarks:
            points = [
                list(x) if isinstance(x, list | tuple) else [x] * len(bench.x_names) for x in bench.x_vals
            ]
            results = [self._measure(bench, xs, extra) for xs in points]
            rows: list[list[Any]] = [[*bench.x_names, *bench.line_names]]
            rows += (
                [*xs, *(_get_value_range(each)[0] for each in row)]
                for xs, row in zip(points, results, strict=True)
            )
            if print_data:
                print(f"{bench.plot_name}:")
                for row in rows:
                    print(*(f"{cell:16.6g}" if isinstance(cell, float) else f"{cell!s:>16}" for cell in row))
            if save_path:
                Path(save_path).mkdir(parents=True, exist_ok=True)
                with Path(save_path, f"{bench.plot_name}.csv").open("w", newline="") as file:
                    csv.writer(file).writerows(rows)
            if show_plots or save_path:
                picture = Path(save_path, f"{bench.plot_name}.png") if save_path else None
                _plot(bench, [xs[0] for xs in points], results, picture, show_plots)


def perf_report(benchmarks: Benchmark | Sequence[Benchmark]) -> Callable[[Callable[..., Any]], Mark]:
    """Decorates a function that times one cell of the tables."""
    return lambda fn: Mark(fn, benchmarks)
