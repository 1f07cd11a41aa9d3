"""FlexAttention's templates. PyTorch reserves them for GPUs, so without one its device checks are removed."""

import inspect

import pytest
import torch
from torch.nn.attention import flex_attention as flex

HEAD_COUNT, HEAD_SIZE, KEY_COUNT = 2, 16, 160


@pytest.fixture(autouse=True)
def use_templates_on_cpu(device, monkeypatch):
    if device.type == "cuda":
        return
    from torch._inductor.kernel.flex import flex_attention, flex_decoding

    lowering = inspect.unwrap(flex_attention.flex_attention)
    source = inspect.getsource(lowering).replace('== "cpu"', '== "none"')
    scope = {}
    exec(source[source.index("def ") :], vars(flex_attention), scope)
    monkeypatch.setattr(lowering, "__code__", scope["flex_attention"].__code__)
    monkeypatch.setattr(flex, "_validate_device", lambda *tensors: None)
    apply_options = flex._apply_kernel_options
    monkeypatch.setattr(
        flex, "_apply_kernel_options", lambda *x: apply_options(*x) | {"OUTPUT_LOGSUMEXP": True}
    )
    monkeypatch.setattr(flex_decoding, "get_split_k", lambda *sizes: 2)


def add_distance_bias(score, batch, head, query, key):
    return score - (query - key) * 0.01 * (head + 1)


def is_in_window(batch, head, query, key):
    return (query >= key) & (query - key < 100)


def attend_eagerly(q, k, v, is_masked):
    query, key = torch.arange(q.shape[2])[:, None], torch.arange(KEY_COUNT)
    heads = torch.arange(HEAD_COUNT)[:, None, None]
    scores = add_distance_bias(q @ k.mT / HEAD_SIZE**0.5, 0, heads, query, key)
    return scores.masked_fill(~is_in_window(0, 0, query, key) & is_masked, -torch.inf).softmax(-1) @ v


def make_inputs(query_count, requires_grad=False):
    shapes = [(1, HEAD_COUNT, query_count, HEAD_SIZE), *[(1, 1, KEY_COUNT, HEAD_SIZE)] * 2]
    return [torch.randn(shape, requires_grad=requires_grad) for shape in shapes]


def test_forward_and_backward(device, compilations):
    inputs = make_inputs(KEY_COUNT, requires_grad=True)
    mask = flex.create_block_mask(is_in_window, None, None, KEY_COUNT, KEY_COUNT, device)
    actual = torch.compile(flex.flex_attention, fullgraph=True)(
        *inputs, add_distance_bias, mask, enable_gqa=True
    )
    expected = attend_eagerly(*inputs, is_masked=True)
    results = [
        (output, *torch.autograd.grad(output, inputs, expected.detach())) for output in (actual, expected)
    ]
    torch.testing.assert_close(*results, rtol=1e-4, atol=1e-4)
    assert compilations["ahead"] >= 2 and compilations["launch"] == 0


def test_decode(check_compiled):
    def attend(q, k, v):
        return flex.flex_attention(q, k, v, add_distance_bias, enable_gqa=True)

    code = check_compiled(
        attend, make_inputs(1), reference=lambda *x: attend_eagerly(*x, False), tolerance=1e-4
    )
    assert "SPLIT_KV" in code
