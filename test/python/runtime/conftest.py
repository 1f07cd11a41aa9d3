"""Fixtures for testing the launcher against a mock of the CUDA driver."""

import ctypes
import itertools
import threading
from pathlib import Path

import pytest
from harness import has_gpu
from mock_cuda import Mock, Node, build_library, make_kernel

from tegula import _C

generations = itertools.count(0, 16)
"""Each test gets new context ids, and so contexts without modules."""


@pytest.fixture(scope="session")
def library(tmp_path_factory):
    if has_gpu():
        pytest.skip("a process has one driver, and here it is the real one")
    path = tmp_path_factory.mktemp("driver") / "libcuda.so.1"
    return build_library(Path(__file__).with_name("mock_driver.c"), path, "-Wl,-soname,libcuda.so.1")


@pytest.fixture
def mock(library, monkeypatch, tmp_path):
    monkeypatch.setenv("TEGULA_CACHE_DIR", str(tmp_path))
    monkeypatch.delenv("TEGULA_TARGET", raising=False)
    state = Mock.in_dll(library, "mock")
    ctypes.memset(ctypes.addressof(state), 0, ctypes.sizeof(state))
    state.driver_version, state.generation = 13000, next(generations)
    return state


@pytest.fixture
def compiler(mock, monkeypatch):
    """Replaces the back end by one that passes (x, n) on, and guards on whether x is 16-byte aligned."""

    class Compiler:
        def __init__(self):
            self.changes, self.calls, self.body = {}, [], "ret;"

        def compile(self, text, options, arguments, grid, sm_count, max_cluster_size):
            self.calls.append(options.capability)
            self.resources = sm_count, max_cluster_size
            nodes = [
                (Node.ARGUMENT, 0, 0),
                (Node.ARGUMENT, 1, 0),
                (Node.GRID, 0, 0),
                (Node.GRID, 1, 0),
                (Node.GRID, 2, 0),
                (Node.CONSTANT, 16, 0),
            ]
            nodes += [(Node.REM, 0, 5), (Node.CONSTANT, arguments[0][0] % 16, 0), (Node.EQUAL, 6, 7)]
            nodes += [(Node.PROCESSORS, 0, 0), (Node.BEGIN, 0, 0), (Node.END, 0, 0), (Node.MUL, 1, 5)]
            plan = {
                "entry": "k",
                "nodes": nodes,
                "guards": [8],
                "hints": [],
                "tensor_maps": [],
                "parameters": [(8, 0), (4, 1)],
            }
            plan |= {"blocks": [2, 3, 4], "threads": 32 * (options.num_warps or 4), "shared_bytes": 0}
            plan |= {
                "cluster_size": 1,
                "cooperative": options.cooperative,
                "dependent_launch": False,
            } | self.changes
            plan["nodes"] = [tuple(map(int, node)) for node in plan["nodes"]]
            mock.parameter_bytes[:] = [size for size, _ in plan["parameters"]] + [0] * (
                16 - len(plan["parameters"])
            )
            target = "sm_90a" if options.capability == 90 else f"sm_{options.capability}"
            ptx = f".version 8.0\n.target {target}\n.address_size 64\n.visible .entry k() {{ {self.body} }}\n"
            return {"plan": plan, "ptx": ptx, "candidates": [{"config": {}, "microseconds": 0.0}]}

    replacement = Compiler()
    monkeypatch.setattr(_C, "compile", replacement.compile)
    return replacement


class SizedCompiler:
    """A back end whose variant is preferred while n // 1024 is the same, and valid while that is no larger.

    Each variant has a "label". Its block size is its `kernel_config`'s "threads", which is 128 unless forced.
    """

    def __init__(self, compile_kernel):
        self.compile_kernel, self.log, self.error, self.has_distinct_code = compile_kernel, [], None, True
        self.predictions = {128: 10.0}
        """Microseconds, by the number of threads."""
        self.may_compile_in_background = threading.Event()
        self.may_compile_in_background.set()

    def compile(self, text, options, arguments, *launch):
        is_background = threading.current_thread().name == "tegula-compiler"
        assert not is_background or self.may_compile_in_background.wait(60)
        if self.error:
            raise self.error
        size_class, threads = arguments[1][0] // 1024, options.kernel_config.get("threads", 128)
        label = "fallback" if options.fallback else f"size class {size_class}"
        self.log.append((label, "background" if is_background else "foreground"))
        result = self.compile_kernel(text, options, arguments, *launch)
        nodes, first = result["plan"]["nodes"], len(result["plan"]["nodes"])
        nodes += [(Node.CONSTANT, value, 0) for value in (0, 1024, size_class, size_class + 1)]
        nodes += [
            (Node.DIV, 1, first + 1),
            (Node.EQUAL, first + 4, first + 2),
            (Node.LESS, first + 4, first + 3),
        ]
        guards, hints = ([], [first]) if options.fallback else ([first + 6], [first + 5])
        nodes = [tuple(map(int, node)) for node in nodes]
        plan = result["plan"] | {"nodes": nodes, "guards": guards, "hints": hints, "threads": threads}
        candidates = [
            {"config": {"threads": count}, "microseconds": self.predictions[count]}
            for count in sorted(self.predictions, key=lambda count: count != threads)
        ]
        ptx = result["ptx"] + f"// {label}, {threads} threads\n" * self.has_distinct_code
        return {
            "plan": plan,
            "ptx": ptx,
            "candidates": candidates,
            "tolerated_registers": 255,
            "label": label,
        }


@pytest.fixture
def sized_compiler(compiler, monkeypatch):
    replacement = SizedCompiler(compiler.compile)
    monkeypatch.setattr(_C, "compile", replacement.compile)
    return replacement


@pytest.fixture
def fill():
    return make_kernel()
