"""Kernels that the user launches inside `torch.compile`, `torch.export` and `triton_op`."""

import pytest
import torch
import triton
import triton.language as tl
from torch._dynamo.backends.common import aot_autograd
from triton.language import load as load_tile

from tegula.inductor.user_kernels import find_written_parameters

SCALE = 0.5
OFFSET: tl.constexpr = tl.constexpr(3)


@triton.jit
def scale_tile(x):
    return x * SCALE + OFFSET


@triton.jit
def add_scaled(X, Y, Out, count, BLOCK: tl.constexpr):
    offsets = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    mask = offsets < count
    total = scale_tile(load_tile(X + offsets, mask))
    if Y is not None:
        total += tl.load(Y + offsets, mask)
    tl.store(Out + offsets, total, mask)


def keep_small_blocks(configs, arguments, **options):
    return [config for config in configs if config.all_kwargs()["BLOCK"] < 256]


CONFIGS = [triton.Config({"BLOCK": size}, num_warps=2) for size in (32, 128, 256)]
add_tuned = triton.autotune(CONFIGS, ["count"], {"early_config_prune": keep_small_blocks})(add_scaled)


def add(x, y, wrap=lambda kernel: kernel):
    output = torch.empty_like(x)
    wrap(add_scaled)[(triton.cdiv(x.numel(), 64),)](x, y, output, x.numel(), BLOCK=64, num_warps=1)
    return output


def add_with_tuning(x, y, wrap=lambda kernel: kernel):
    output = torch.empty_like(x)
    wrap(add_tuned)[lambda meta: (triton.cdiv(x.numel(), meta["BLOCK"]),)](x, y, output, x.numel())
    return output


add_inferred = triton.heuristics({"count": lambda arguments: arguments["X"].numel()})(add_tuned)


def add_with_heuristics(x, y):
    output = torch.empty_like(x)
    add_inferred[lambda meta: (triton.cdiv(meta["count"], meta["BLOCK"]),)](x, y, output)
    return output


@torch.library.triton_op("tegula_test::add", mutates_args=())
def add_operator(x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
    return add_with_tuning(x, y, torch.library.wrap_triton)


def compute_expected(x, y):
    return x * SCALE + 3 + y


@pytest.mark.parametrize("launch", [add, add_with_tuning, add_with_heuristics, add_operator])
def test_launch_is_part_of_the_graph(check_compiled, launch):
    inputs = torch.randn(200), torch.randn(200)
    code = check_compiled(
        lambda x, y: launch(x + 1, y), inputs, reference=lambda x, y: compute_expected(x + 1, y)
    )
    assert "user_autotune" in code


def test_launch_without_inductor():
    x, y = torch.randn(2, 100)
    compiled = torch.compile(add_with_tuning, fullgraph=True, backend="aot_eager")
    torch.testing.assert_close(compiled(x, y), compute_expected(x, y))


def test_dynamic_size_and_none_argument(check_compiled):
    inputs = [(torch.randn(size),) for size in (128, 77)]
    check_compiled(lambda x: add(x, None), *inputs, reference=lambda x: compute_expected(x, 0), dynamic=True)


def test_input_is_updated_in_place(compilations):
    def update(x, y):
        add_scaled[(1,)](x, y, x, x.numel(), BLOCK=64)
        return x + y

    x, y = torch.randn(50), torch.randn(50)
    expected = compute_expected(x, y)
    torch.testing.assert_close((torch.compile(update, fullgraph=True)(x, y), x), (expected + y, expected))
    assert compilations["launch"] == 0


@pytest.mark.parametrize(
    ("launch", "strict"), [(add, True), (add, False), (add_with_heuristics, False), (add_operator, False)]
)
def test_export(launch, strict):
    class Model(torch.nn.Module):
        def forward(self, x, y):
            return launch(x, y)

    x, y = torch.randn(2, 100)
    program = torch.export.export(Model(), (x, y), strict=strict).run_decompositions()
    torch.testing.assert_close(program.module()(y, x), compute_expected(y, x))


@triton.jit
def store_selected(A, B, Index, Counter, Unused, MODE: tl.constexpr):
    tl.static_assert(MODE != "invalid")
    target = B if MODE == "second" else A
    for _ in range(tl.load(Index)):
        target += tl.load(Index + 1)
    tl.store(target, tl.load(B))
    if MODE == "count":
        tl.atomic_add(Counter, 1)
    if MODE == "indirect":
        tl.store(tl.load(Index).to(tl.pointer_type(tl.float32)), 0)


@pytest.mark.parametrize(
    ("modes", "expected"),
    [
        (["first"], ["A"]),
        (["count"], ["A", "Counter"]),
        (["invalid", "first", "second"], ["A", "B"]),
        (["invalid"], ["A", "B", "Index", "Counter", "Unused"]),
        (["indirect"], ["A", "B", "Index", "Counter", "Unused"]),
    ],
)
def test_written_parameters(modes, expected):
    kernel = triton.autotune([triton.Config({"MODE": mode}) for mode in modes], [])(store_selected)
    arguments = dict.fromkeys(["A", "B", "Counter", "Unused"], torch.zeros(4)) | {"Index": torch.arange(2)}
    assert find_written_parameters(kernel, arguments, {}) == expected


def test_only_written_tensors_are_cloned():
    graphs = []

    def record_graph(graph, inputs):
        graphs.append(graph)
        return graph

    backend = aot_autograd(fw_compiler=record_graph)
    torch.compile(add, backend=backend, fullgraph=True)(torch.randn(64), torch.randn(64))
    assert [node.kwargs["tensors_to_clone"] for node in graphs[0].graph.nodes if "triton" in node.name] == [
        ["Out"]
    ]
