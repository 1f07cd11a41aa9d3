"""`tegula.ops` and its gradients, against PyTorch in float64."""

import ml_dtypes
import numpy as np
import pytest

import tegula
from tegula import ops
from tegula.ops.matmul import matmul_kernel

torch = pytest.importorskip("torch")
F = torch.nn.functional
pytestmark = pytest.mark.backends("executor", "sm_90", "gpu", "gpu_as_80")


@pytest.fixture
def normal(backend, monkeypatch):
    """Makes off-centre random tensors on the back end's device."""
    monkeypatch.setenv("TEGULA_TARGET", backend.target)
    monkeypatch.setenv("TEGULA_SIMULATE", backend.simulate)
    torch.manual_seed(0)
    device = "cuda" if backend.is_gpu else "cpu"
    return lambda *shape, dtype=torch.float16: (torch.randn(shape, device=device) + 0.25).to(dtype)


def error(actual, expected):
    assert actual.shape == expected.shape
    return float((actual.double() - expected).norm() / expected.norm())


def check(operator, reference, inputs, tolerance):
    """The result without autograd, and with it the result and every gradient."""
    ours, exact = (
        [x.detach().to(dtype or x.dtype).requires_grad_() for x in inputs] for dtype in (None, torch.float64)
    )
    actual, expected = operator(*ours), reference(*exact)
    slope = torch.randn_like(actual)
    pairs = [(operator(*inputs), expected), (actual, expected)]
    pairs += zip(
        torch.autograd.grad(actual, ours, slope),
        torch.autograd.grad(expected, exact, slope.double()),
        strict=True,
    )
    errors = [error(a.detach(), e.detach()) for a, e in pairs]
    assert all(each < tolerance for each in errors), errors


@pytest.mark.parametrize(
    ("dtype", "tolerance"), [(torch.float16, 1e-3), (torch.bfloat16, 8e-3), (torch.float32, 1e-6)]
)
def test_matmul_with_broadcast_batches_and_a_transpose(normal, dtype, tolerance):
    check(
        ops.matmul,
        torch.matmul,
        [normal(2, 1, 70, 136, dtype=dtype), normal(3, 40, 136, dtype=dtype).mT],
        tolerance,
    )


@pytest.mark.parametrize(("alpha", "beta"), [((33, 1), (1, 72)), ((1, 72), ()), ((), (33, 1))])
@pytest.mark.parametrize("activation", ["gelu", "silu"])
def test_matmul_epilogue(normal, alpha, beta, activation):
    check(
        lambda a, b, c, alpha, beta, bias: ops.matmul(a, b, c, alpha, beta, bias=bias, activation=activation),
        lambda a, b, c, alpha, beta, bias: getattr(F, activation)(alpha * (a @ b) + beta * c + bias),
        [normal(33, 48), normal(48, 72), normal(33, 72), normal(*alpha), normal(*beta), normal(72)],
        1e-2,
    )


def test_matmul_with_numbers_and_a_function_of_ones_own(normal):
    @tegula.jit
    def square(x):
        return x * x

    a, b, c = (normal(5, 5, dtype=torch.float32) for _ in range(3))
    actual = ops.matmul(a, b, c, 0.5, -2, activation=square, precision="ieee")
    assert error(actual, (0.5 * a.double() @ b.double() - 2 * c) ** 2) < 1e-6


@pytest.mark.backends("sm_90", "gpu")
@pytest.mark.parametrize(
    "config", matmul_kernel.configs, ids=lambda config: "{BM}x{BN}".format(**config.kwargs)
)
def test_matmul_with_each_tile_that_the_tuner_may_choose(normal, monkeypatch, config):
    monkeypatch.setattr(matmul_kernel, "configs", [config])
    a, b, bias = normal(260, 136).round(), normal(200, 136).round().T, normal(200).round()
    assert error(ops.matmul(a, b, bias=bias), a.double() @ b.double() + bias) == 0


@pytest.mark.parametrize(("setting", "expected"), [("highest", 1 + 2**-20), ("high", 1), ("medium", 1)])
def test_matmul_of_float32_follows_the_pytorch_setting(normal, request, setting, expected):
    request.addfinalizer(lambda: torch.set_float32_matmul_precision("highest"))
    torch.set_float32_matmul_precision(setting)
    a, b = (normal(1, 1, dtype=torch.float32).fill_(value).requires_grad_() for value in (1 + 2**-20, 1))
    product = ops.matmul(a, b)
    assert [product.item(), torch.autograd.grad(product, b)[0].item()] == [expected, expected]
    assert ops.matmul(a, b, precision="ieee").item() == 1 + 2**-20
    assert ops.matmul(a, b, precision="tf32").item() == 1


@pytest.mark.backends("sm_90", "gpu")
def test_matmul_of_fp8_accumulates_in_float32(normal):
    """In the tensor cores' accumulator, the first product would absorb all the others."""
    a = normal(64, 1024).fill_(0.25)
    a[:, :128], a[:, 0] = 0, 448
    a = a.to(torch.float8_e4m3fn)
    assert ops.matmul(a, a.T, out_dtype=torch.float32).unique().tolist() == [448**2 + 896 / 16]


def test_matmul_of_float64_keeps_the_digits_of_its_numbers(normal):
    a, b, c = (normal(20, 20, dtype=torch.float64) for _ in range(3))
    assert error(ops.matmul(a, b, c, 0.1, 0.3), 0.1 * a @ b + 0.3 * c) < 1e-14


def test_matmul_ignores_c_where_beta_is_zero(normal):
    a = normal(20, 20)
    assert torch.equal(ops.matmul(a, a, a * torch.nan, beta=0), ops.matmul(a, a))


def test_matmul_of_int8_is_exact(normal):
    a, b = ((normal(*shape) * 30).to(torch.int8) for shape in ((20, 2000), (2000, 30)))
    product = ops.matmul(a, b)
    assert product.dtype == torch.int32 and error(product, a.double() @ b.double()) == 0
    assert ops.matmul(a, b, alpha=0).dtype == torch.float32


@pytest.mark.parametrize(
    ("scale_a", "scale_b"),
    [((), ()), ((70, 1), (1, 200)), ((70, 3), (3, 2)), ((), (3, 2)), ((70, 1), (1, 2))],
)
def test_matmul_of_fp8_with_scales(normal, scale_a, scale_b):
    def spread(scale, rows, columns):
        for axis, size in enumerate((rows, columns) if scale.ndim else ()):
            if scale.shape[axis] not in (1, size):
                scale = scale.repeat_interleave(128, axis).narrow(axis, 0, size)
        return scale

    a, b = normal(70, 304, dtype=torch.float8_e4m3fn), normal(200, 304, dtype=torch.float8_e4m3fn).T
    scale_a, scale_b = normal(*scale_a, dtype=torch.float32), normal(*scale_b, dtype=torch.float32)
    expected = (a.double() * spread(scale_a, 70, 304)) @ (b.double() * spread(scale_b, 304, 200))
    assert error(ops.matmul(a, b, scale_a=scale_a, scale_b=scale_b), expected) < 4e-3


def exact_attention(q, k, v, causal):
    k, v = (x.repeat_interleave(q.shape[-3] // k.shape[-3], -3) for x in (k, v))
    scores = q @ k.mT / q.shape[-1] ** 0.5
    if not causal:
        return scores.softmax(-1) @ v
    seen = torch.ones_like(scores, dtype=bool).tril(k.shape[-2] - q.shape[-2])
    return (scores.masked_fill(~seen, -1e30).softmax(-1) * seen) @ v


@pytest.mark.parametrize("causal", [False, True])
@pytest.mark.parametrize(("queries", "keys", "features"), [(150, 150, 64), (3, 200, 128), (140, 9, 32)])
def test_grouped_attention(normal, causal, queries, keys, features):
    inputs = [
        normal(2, queries, 4, features).transpose(1, 2),
        normal(2, 2, keys, features),
        normal(2, 2, keys, features),
    ]
    check(lambda *qkv: ops.attention(*qkv, causal), lambda *qkv: exact_attention(*qkv, causal), inputs, 2e-3)


def test_attention_of_float32(normal):
    inputs = [normal(1, 1, 70, 16, dtype=torch.float32) for _ in range(3)]
    check(lambda *qkv: ops.attention(*qkv, True), lambda *qkv: exact_attention(*qkv, True), inputs, 1e-5)


@pytest.mark.parametrize("longest", [None, (1, 0), (10**10, 10**10)])
def test_packed_attention(normal, longest):
    queries, keys = [5, 0, 140], [70, 3, 140]
    inputs = [normal(sum(lengths), 2, 64, dtype=torch.bfloat16) for lengths in (queries, keys, keys)]
    offsets = [torch.tensor([0, *lengths], device=inputs[0].device).cumsum(0) for lengths in (queries, keys)]

    def reference(q, k, v):
        sequences = zip(
            *(x.transpose(0, 1).split(n, 1) for x, n in ((q, queries), (k, keys), (v, keys))), strict=True
        )
        return torch.cat([exact_attention(*each, True) for each in sequences], 1).transpose(0, 1)

    check(lambda *qkv: ops.attention(*qkv, True, offsets=offsets, longest=longest), reference, inputs, 1e-2)


def test_tokens_outside_all_sequences_get_zeros(normal):
    q = normal(9, 1, 64).requires_grad_()
    offsets = [torch.tensor([2, 7], device=q.device)] * 2
    out = ops.attention(q, q, q, offsets=offsets)
    for result in (out, *torch.autograd.grad(out, q, torch.ones_like(out))):
        assert result.any(-1).flatten().tolist() == [2 <= token < 7 for token in range(9)]


def test_fp8_attention(normal):
    inputs = [normal(1, 2, 130, 64) * scale for scale in (8, 1 / 8, 1000)]
    check(
        lambda *qkv: ops.attention(*qkv, True, fp8=True),
        lambda *qkv: exact_attention(*qkv, True),
        inputs,
        5e-2,
    )


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.bfloat16, 1e-2), (torch.float32, 1e-5)])
@pytest.mark.parametrize("shape", [(300, 7), (2, 3, 5000)])
def test_row_operators(normal, shape, dtype, tolerance):
    x, weight, bias = (
        normal(*shape, dtype=dtype) + 8,
        normal(shape[-1], dtype=dtype),
        normal(shape[-1], dtype=dtype),
    )
    labels = torch.randint(shape[-1], shape[:-1], device=x.device)
    labels[0] = -100
    check(ops.softmax, lambda x: x.softmax(-1), [x], tolerance)
    check(ops.rms_norm, lambda x, w: F.rms_norm(x, shape[-1:], w, 1e-6), [x, weight], tolerance)
    check(ops.layer_norm, lambda x, w, b: F.layer_norm(x, shape[-1:], w, b), [x, weight, bias], tolerance)
    check(ops.layer_norm, lambda x: F.layer_norm(x, shape[-1:]), [x], tolerance)
    check(
        lambda x: ops.cross_entropy(x, labels),
        lambda x: F.cross_entropy(x.movedim(-1, 1), labels, reduction="none"),
        [x],
        tolerance,
    )


@pytest.mark.parametrize("value", [1e8, torch.finfo(torch.float32).min])
def test_cross_entropy_of_large_logits(normal, value):
    logits = normal(2, 5, dtype=torch.float32).fill_(value)
    labels = torch.tensor([0, 3], device=logits.device)
    check(
        lambda x: ops.cross_entropy(x, labels),
        lambda x: F.cross_entropy(x, labels, reduction="none"),
        [logits],
        1e-5,
    )


def test_label_out_of_range_gives_nan_gradients(normal):
    logits = normal(3, 5).requires_grad_()
    loss = ops.cross_entropy(logits, torch.tensor([5, 1, -100], device=logits.device))
    [gradient] = torch.autograd.grad(loss, logits, torch.ones_like(loss))
    assert loss.isnan().tolist() == gradient.isnan().all(1).tolist() == [True, False, False]


def test_norm_of_float64_keeps_the_digits_of_eps(normal):
    x = normal(2, 5, dtype=torch.float64) * 1e-3
    assert error(ops.rms_norm(x, eps=0.1), F.rms_norm(x, (5,), eps=0.1)) < 1e-14


def test_numpy_arrays(rng):
    a = rng.standard_normal((1, 2, 9, 16)).astype(ml_dtypes.bfloat16)
    exact = torch.from_numpy(a.astype(np.float64))
    for actual, expected, tolerance in [
        (ops.matmul(a, a[0, 0].T, activation="relu"), (exact @ exact[0, 0].T).relu(), 4e-3),
        (ops.attention(a, a, a, fp8=True), exact_attention(exact, exact, exact, False), 5e-2),
        (ops.softmax(a[..., ::-2]), exact.flip(-1)[..., ::2].softmax(-1), 4e-3),
    ]:
        assert (
            actual.dtype == a.dtype
            and error(torch.from_numpy(actual.astype(np.float64)), expected) < tolerance
        )


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: ops.matmul(x, x), r"cannot multiply \(2, 3\)"),
        (
            lambda x: ops.matmul(x, x.T, alpha=x),
            r"alpha has shape \(2, 3\), which does not broadcast to \(2, 2\)",
        ),
        (lambda x: ops.matmul(x, x.T, activation="swish"), "relu, silu and gelu"),
        (lambda x: ops.softmax(x.astype(np.int32)), "must be floats, not int32"),
        (lambda x: ops.attention(*[x[None]] * 3, offsets=np.arange(2)), "offsets must be two arrays"),
        (lambda x: ops.attention(*[x[:, None]] * 3, offsets=[np.array([0, 3])] * 2), "the token count 2"),
        (
            lambda x: ops.attention(*[x[:, None]] * 3, offsets=[np.array([0, 2, 1])] * 2, longest=(2, 2)),
            "must not decrease",
        ),
        (lambda x: ops.matmul(x, np.zeros((3, 2), "f4,i1")["f0"]), "not multiples of the element size"),
        (lambda x: ops.rms_norm(x, x[:, 0]), "must match the last axis"),
        (lambda x: ops.cross_entropy(x, np.zeros(3, int)), "one label for each row"),
        (lambda x: ops.attention(x, x, x), r"must be \(batch, heads, tokens, features\)"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(ValueError, match=message):
        call(np.zeros((2, 3), np.float32))
