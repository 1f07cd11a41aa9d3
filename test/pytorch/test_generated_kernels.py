"""Each kind of kernel that Inductor generates."""

import pytest
import torch
import torch.nn.functional as F
from torch._inductor import config

from tegula.errors import DeviceAssertionError

TEMPLATE_SETTINGS = {
    "max_autotune": True,
    "max_autotune_gemm_backends": "TRITON",
    "max_autotune_conv_backends": "TRITON",
    "test_configs.max_mm_configs": 2,
}


def make_integers(*shape, dtype=torch.float32):
    """Small integers, whose sums and products are exact in any order."""
    return torch.randint(-3, 4, shape).to(dtype)


def test_pointwise(check_compiled):
    def compute(x, y, flags):
        return torch.where(flags, F.gelu(x.t()) + y, y.floor() % 3).half(), (x > 0).long() // -2, x.t().erf()

    inputs = torch.randn(37, 50), torch.randn(37), torch.rand(50, 1) > 0.5
    assert "triton_poi" in check_compiled(compute, inputs)


@config.patch({"max_pointwise_cat_inputs": 0})
def test_views_of_one_buffer(check_compiled):
    def compute(x):
        return torch.cat([x[1:].sin(), x[:-1].cos(), x[1:] * 2])

    assert "alias_hint" in check_compiled(compute, (torch.randn(302),))


def test_optimizer_step_in_place(compilations):
    parameters, gradients = ([make_integers(size) for size in (8, 2000)] for _ in range(2))
    expected = torch._foreach_sub(parameters, gradients)
    torch.compile(lambda: torch._foreach_sub_(parameters, gradients))()
    torch.testing.assert_close(parameters, expected)
    assert compilations["launch"] == 0


def test_reductions(check_compiled):
    def compute(x, y):
        return x.softmax(1), x.argmax(1), x.any(0), *torch.var_mean(y, 1), y.amax()

    code = check_compiled(compute, (torch.randn(9, 70), torch.randn(3, 2500)), tolerance=1e-5)
    assert "triton_per" in code and "triton_red" in code


def test_forward_and_backward(check_compiled):
    def compute_loss(x, weight, labels):
        return F.cross_entropy(F.layer_norm(x, (48,), weight), labels)

    inputs = torch.randn(20, 48, requires_grad=True), torch.randn(48, requires_grad=True), torch.arange(20)
    expected = torch.autograd.grad(compute_loss(*inputs), inputs[:2])
    actual = torch.autograd.grad(torch.compile(compute_loss)(*inputs), inputs[:2])
    torch.testing.assert_close(actual, expected)


def test_scan_sort_and_search(check_compiled):
    def compute(x, boundaries):
        return x.cumsum(1), x.cummax(1)[0], *x.sort(dim=1, stable=True), torch.bucketize(x, boundaries)

    code = check_compiled(compute, (make_integers(5, 24), torch.tensor([-2.0, 0.5, 1.0])))
    assert all(name in code for name in ("associative_scan", "sort_with_index", "bucketize_binary_search"))


def test_split_scan(check_compiled, monkeypatch):
    monkeypatch.setattr(
        torch._inductor.ir.Scan, "num_splits", lambda **_: (torch._inductor.ir.ReductionHint.INNER, 2)
    )
    assert "triton_spl" in check_compiled(lambda x: x.cumsum(0), (make_integers(20000),))


def test_foreach(check_compiled):
    def compute(a, b, c):
        return torch._foreach_add([a, b, c], [a * 2, b * 3, c * 4], alpha=0.5)

    assert "triton_for" in check_compiled(compute, (torch.randn(10), torch.randn(1500), torch.randn(7, 9)))


@config.patch({"triton.cooperative_reductions": True, "triton.force_cooperative_reductions": True})
def test_cooperative_reduction(check_compiled):
    assert "x_grid_barrier" in check_compiled(lambda x: x.sum(1), (make_integers(1, 4096),))


def test_atomics_and_indirect_indexing(check_compiled):
    def compute(table, index):
        return torch.zeros_like(table).index_add(0, index, table[index] * 2)

    assert "atomic_add" in check_compiled(compute, (make_integers(12, 20), torch.randint(12, (30,))))


def test_random_numbers():
    values = torch.compile(lambda: torch.rand(4096))()
    assert values.min() >= 0 and values.max() < 1 and abs(values.mean() - 0.5) < 0.03


def test_device_assertion(device, monkeypatch):
    compiled, table = torch.compile(lambda table, index: table[index]), torch.arange(8.0)
    assert compiled(table, torch.tensor([7, -8])).tolist() == [7, 0]
    if device.type == "cpu":  # On a GPU the failure would invalidate the CUDA context.
        for target in ("sm_90", ""):
            monkeypatch.setenv("TEGULA_SIMULATE", target)
            with pytest.raises(DeviceAssertionError, match="index out of bounds"):
                compiled(table, torch.tensor([7, 8]))


def test_dynamic_shapes(check_compiled):
    def compute(x):
        return x.t() + x.sum(1), x.log_softmax(1)

    shapes = [(32, 64), (17, 33), (20, 48)]
    code = check_compiled(compute, *((torch.randn(shape),) for shape in shapes), dynamic=True, tolerance=1e-5)
    assert "ks0" in code


@config.patch({"triton.use_block_ptr": True})
def test_block_pointers(check_compiled):
    assert "make_block_ptr" in check_compiled(
        lambda x, y: x[:, :24] + y, (torch.randn(16, 32), torch.randn(24))
    )


@config.patch(TEMPLATE_SETTINGS)
@pytest.mark.parametrize(
    ("function", "shapes"),
    [
        (lambda a, b: (a @ b).relu(), [(40, 48), (48, 72)]),
        (torch.bmm, [(3, 20, 32), (3, 32, 24)]),
        (F.conv2d, [(1, 4, 8, 8), (8, 4, 3, 3)]),
    ],
    ids=["mm", "bmm", "conv"],
)
def test_templates(check_compiled, function, shapes):
    assert "triton_tem" in check_compiled(function, [make_integers(*shape) for shape in shapes])


@config.patch({"coordinate_descent_tuning": True, "triton.autotune_pointwise": True})
def test_tuning(check_compiled, compilations):
    check_compiled(lambda x: x * 5 + 1, (make_integers(600),))
    assert compilations["ahead"] > 1


def test_cuda_graphs(device):
    compiled = torch.compile(lambda x: (x * x).sum(1), mode="reduce-overhead")
    for x in (make_integers(16, 100) for _ in range(4)):
        torch.testing.assert_close(compiled(x), (x * x).sum(1))
    assert device.type == "cpu" or torch._inductor.cudagraph_trees.get_manager(0, False)
