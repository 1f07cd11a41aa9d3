"""A kernel's wrapper as a PyTorch operator."""

import pytest

import tegula
import tegula.language as tl


@tegula.jit
def multiply_kernel(x, y, out, n, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + at, tl.load(x + at, at < n) * tl.load(y + at, at < n), at < n)


def test_operator_compiles_whole_and_differentiates():
    torch = pytest.importorskip("torch")

    @tegula.torch_library.op("tegula_test::multiply")
    def multiply(x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
        out = torch.empty_like(x)
        multiply_kernel[(tegula.cdiv(x.numel(), 16),)](x.contiguous(), y.contiguous(), out, x.numel(), 16)
        return out

    multiply.register_autograd(
        lambda ctx, grad: tuple(multiply(grad, factor) for factor in reversed(ctx.saved_tensors)),
        setup_context=lambda ctx, inputs, output: ctx.save_for_backward(*inputs),
    )
    compiled = torch.compile(
        lambda x: multiply(x, x).sum(), backend="aot_eager", fullgraph=True, dynamic=True
    )
    for size in (20, 33):
        x = torch.arange(float(size), requires_grad=True)
        total = compiled(x)
        total.backward()
        assert total == (x * x).sum() and x.grad.equal(2 * x)


@tegula.autotune([tegula.Config({"BLOCK": 2}), tegula.Config({"BLOCK": 4})], key=["count"])
@tegula.heuristics({"STEP": lambda arguments: min(arguments["pointers"][0].shape[0], 1)})
@tegula.jit
def increment_kernel(pointers, count, STEP: tl.constexpr, BLOCK: tl.constexpr):
    for start in range(0, count, BLOCK):
        offsets = start + tl.arange(0, BLOCK)
        tl.store(
            pointers[1] + offsets, tl.load(pointers[0] + offsets, offsets < count) + STEP, offsets < count
        )


@pytest.mark.parametrize("is_compiled", [False, True])
def test_operator_that_writes_its_input_must_declare_it(is_compiled):
    torch = pytest.importorskip("torch")

    def increment_tail(source: torch.Tensor, targets: list[torch.Tensor]) -> torch.Tensor:
        increment_kernel[(1,)]((source, targets[0][1:]), source.numel() - 1)
        return source.clone()

    def run_operator(name, mutates_args):
        operator = tegula.torch_library.op(f"tegula_test::{name}_{is_compiled}", mutates_args)(increment_tail)

        def increment_copy(values):
            copy = values.clone()
            operator(values, [copy])
            return copy

        torch.compiler.reset()
        compiled = torch.compile(increment_copy, backend="aot_eager", fullgraph=True, dynamic=True)
        return (compiled if is_compiled else increment_copy)(torch.zeros(3)).tolist()

    assert run_operator("declared", ["targets"]) == [0, 1, 1]
    with pytest.raises(Exception, match=r"writes the input `targets`.*mutates_args=\(.?'targets.?',\)"):
        run_operator("undeclared", ())
