"""Realistic kernels from the tutorials, `tegula.ops` and the benchmarks, each with a small launch.

A launch function returns the grid and the code of the arguments.
"""

import ast
import functools
from pathlib import Path

from fuzz.syntax import find_reachable_definitions
from tegula import cdiv, next_power_of_2

ROOT = Path(__file__).parents[4] / "python"
TUTORIALS, YARDSTICK, SPELLINGS = (
    "examples/tutorials",
    "benchmarks/yardstick/kernels",
    "benchmarks/spellings/kernels",
)
CORPUS = []
"""(file, kernel name, launch function)"""


def register(*kernels):
    def add_entries(launch):
        CORPUS.extend((*kernel.split(":"), launch) for kernel in kernels)
        return launch

    return add_entries


@functools.cache
def read_definitions(file, name):
    """The source of a kernel and of what it uses, without docstrings, type hints and tuning."""
    module = ast.parse((ROOT / file).read_text())
    for function in (node for node in module.body if isinstance(node, ast.FunctionDef)):
        function.returns, function.decorator_list = None, [ast.parse("tegula.jit", mode="eval").body]
        function.body = function.body[ast.get_docstring(function) is not None :]
        for node in ast.walk(function):
            if isinstance(node, ast.arg | ast.AnnAssign) and node.annotation:
                is_constexpr = ast.unparse(node.annotation).endswith("constexpr")
                node.annotation = ast.parse("tl.constexpr", mode="eval").body if is_constexpr else None
    return ast.unparse(ast.Module(find_reachable_definitions(module.body, {name}), []))


def choose_rows(writer):
    """The row count, the row length, its code and a block that holds a row."""
    length = writer.random_choice(64, 77, 256, 1001)
    return writer.random_choice(1, 3), length, writer.make_number(length), next_power_of_2(length)


def choose_matmul(writer):
    """(M, N, K), their code and (BM, BN, BK)."""
    blocks = writer.random_choice((32, 32, 32), (64, 64, 32), (64, 64, 64), (128, 64, 64))
    counts = writer.random_choice(1, 2), 1, writer.random_choice(1, 2, 5)
    sizes = [
        block * count - writer.random_choice(0, 0, 0, 8, 5)
        for block, count in zip(blocks, counts, strict=True)
    ]
    return sizes, [writer.make_number(size) for size in sizes], blocks


@register(f"{TUTORIALS}/01_add.py:add_kernel", f"{YARDSTICK}/rows.py:add")
def launch_add(writer):
    size = writer.random_choice(512, 700)
    return (cdiv(size, 256),), [*writer.add_arrays(3, size), writer.make_number(size), 256]


@register(f"{TUTORIALS}/02_softmax.py:softmax_kernel", f"{YARDSTICK}/rows.py:softmax")
@register("tegula/ops/rows.py:softmax_forward", f"{SPELLINGS}/sweeps.py:argmax")
def launch_row_function(writer):
    rows, length, code, block = choose_rows(writer)
    return (rows,), [*writer.add_arrays(2, rows * length), code, block]


@register("tegula/ops/rows.py:softmax_backward")
def launch_softmax_backward(writer):
    rows, length, code, block = choose_rows(writer)
    return (rows,), [*writer.add_arrays(3, rows * length), code, block]


@register(f"{YARDSTICK}/rows.py:rms_norm")
def launch_rms_norm(writer):
    rows, length, code, block = choose_rows(writer)
    return (rows,), [*writer.add_arrays(3, rows * length), code, 1e-6, block]


@register("tegula/ops/rows.py:norm_forward")
def launch_norm(writer):
    rows, length, code, block = choose_rows(writer)
    return (rows,), [
        *writer.add_arrays(4, rows * length),
        code,
        writer.add_argument("f", 1e-5),
        writer.random_bool(0.5),
        block,
    ]


@register(f"{YARDSTICK}/rows.py:rms_norm_backward")
def launch_rms_norm_backward(writer):
    _, length, code, block = choose_rows(writer)
    return (2,), [*writer.add_arrays(5, 5 * length), writer.make_number(5), code, 1e-6, block]


@register("tegula/ops/rows.py:norm_backward")
def launch_norm_backward(writer):
    _, length, code, block = choose_rows(writer)
    arrays = *writer.add_arrays(4, 5 * length), *writer.add_arrays(2, 2 * length, "float32")
    return (2,), [*arrays, writer.make_number(5), code, writer.add_argument("f", 1e-5), True, block]


@register(f"{SPELLINGS}/sweeps.py:layer_norm")
def launch_layer_norm(writer):
    rows, length, code, block = choose_rows(writer)
    return (rows,), [*writer.add_arrays(4, rows * length), code, block // 4]


@register(f"{YARDSTICK}/rows.py:cross_entropy")
def launch_cross_entropy(writer):
    rows, length, code, block = choose_rows(writer)
    logits, loss, gradient = writer.add_arrays(3, rows * length)
    return (rows,), [logits, writer.add_indices(rows, length), loss, gradient, code, block // 4]


@register("tegula/ops/rows.py:cross_entropy_forward")
def launch_cross_entropy_forward(writer):
    rows, length, code, block = choose_rows(writer)
    arrays = *writer.add_arrays(1, rows * length), writer.add_indices(rows, length)
    return (rows,), [*arrays, *writer.add_arrays(3, rows, "float32"), code, -100, block // 2]


@register(f"{YARDSTICK}/rows.py:rotate_pairs")
def launch_rotate_pairs(writer):
    return (3,), [*writer.add_arrays(4, 3 * 4 * 64), 4, 64]


@register(f"{YARDSTICK}/rows.py:transpose")
def launch_transpose(writer):
    m, n = writer.random_choice((64, 64), (40, 33))
    return (2, 2), [*writer.add_arrays(2, m * n), writer.make_number(m), writer.make_number(n), 32]


@register(f"{TUTORIALS}/06_fp8.py:quantize_kernel")
def launch_quantize(writer):
    arrays = [*writer.add_arrays(1, 384, "float32"), *writer.add_arrays(1, 384, "float8e4nv")]
    return (3,), [*arrays, *writer.add_arrays(1, 3, "float32"), 128]


@register(f"{SPELLINGS}/sweeps.py:adam")
def launch_adam(writer):
    arrays = writer.add_arrays(4, 500, "float32", distribution="positive")
    return (2,), [*arrays, writer.make_number(500), 0.01, 256]


@register(f"{SPELLINGS}/sweeps.py:gate")
def launch_gate(writer):
    rows, length, code, block = choose_rows(writer)
    return (rows,), [*writer.add_arrays(3, rows * length), code, writer.make_number(length), block // 2]


@register(f"{SPELLINGS}/sweeps.py:gemv")
def launch_gemv(writer):
    _, length, code, block = choose_rows(writer)
    return (2,), [*writer.add_arrays(3, 13 * length), writer.make_number(13), code, 8, block // 4]


@register(f"{SPELLINGS}/sweeps.py:column_sums")
def launch_column_sums(writer):
    return (2,), [*writer.add_arrays(2, 70 * 56), writer.make_number(70), writer.make_number(56), 16, 32]


@register(f"{SPELLINGS}/sweeps.py:gather")
def launch_gather(writer):
    _, length, code, block = choose_rows(writer)
    source, target = writer.add_arrays(2, 4 * length)
    return (3, 2), [source, writer.add_indices(3, 4), target, code, block // 2]


def add_matmul_operands(writer, m, n, k):
    """Room for a second B, which the gated kernel reads."""
    return [writer.add_arrays(1, size, writer.dot_type)[0] for size in (m * k, 2 * k * n, m * n)]


@register(*(f"{SPELLINGS}/products.py:{name}" for name in ("masked_2d", "wide_offsets", "transposed_load")))
@register(f"{SPELLINGS}/products.py:gated", f"{SPELLINGS}/products.py:biased")
def launch_matmul_spelling(writer):
    (m, n, k), codes, blocks = choose_matmul(writer)
    strides = map(writer.make_number, writer.random_choice((n, 1), (1, k)))
    return (cdiv(m, blocks[0]),), [*add_matmul_operands(writer, m, n, k), *codes, *strides, *blocks]


@register(f"{TUTORIALS}/03_matmul.py:matmul_kernel")
def launch_tutorial_matmul(writer):
    (m, n, k), codes, blocks = choose_matmul(writer)
    strides = writer.random_choice((n, 1), (1, k))
    return (cdiv(m, blocks[0]),), [*add_matmul_operands(writer, m, n, k), *codes, strides, *blocks]


@register(f"{YARDSTICK}/gemm.py:matmul")
def launch_matmul(writer):
    (m, n, k), codes, blocks = choose_matmul(writer)
    strides = map(writer.make_number, (k, 1, *writer.random_choice((n, 1), (1, k))))
    return (cdiv(m, blocks[0]),), [*add_matmul_operands(writer, m, n, k), *codes, *strides, *blocks]


@register("tegula/ops/matmul.py:matmul_kernel")
def launch_matmul_operator(writer):
    (m, n, k), codes, blocks = choose_matmul(writer)
    (a, b, output), (addend, bias) = add_matmul_operands(writer, m, n, k), writer.add_arrays(2, m * n)
    operands = f"({a}, 0, {codes[2]}, 1)", f"({b}, 0, {codes[1]}, 1)", output
    epilogue = f"({addend}, 0, {codes[1]}, 1)", f"({bias}, 0, None, 1)", 0.5, 2.0, None, None, False
    return (cdiv(m, blocks[0]), 1), [*operands, *epilogue, *codes, 0, 0, None, None, *blocks[:2]]


@register("tegula/ops/attention.py:attention_forward")
def launch_attention_operator(writer):
    tokens = writer.random_choice(128, 100)
    heads = [f"({name}, 0, 0, 32)" for name in writer.add_arrays(4, tokens * 32, writer.dot_type)]
    heads.append(f"({writer.add_arrays(1, tokens, 'float32')[0]}, 0, 0, 1)")
    sizes = *[writer.make_number(tokens)] * 2, 1, 1, 1, writer.add_argument("f", 0.18), 0
    return (2,), [*heads, None, None, None, *sizes, 32, writer.random_bool(0.5), None, 64, 32]


@register(f"{YARDSTICK}/gemm.py:matmul_alpha_beta")
def launch_matmul_alpha_beta(writer):
    (m, n, k), codes, blocks = choose_matmul(writer)
    arrays = *add_matmul_operands(writer, m, n, k), *writer.add_arrays(1, m * n, writer.dot_type)
    arrays += tuple(writer.add_arrays(2, max(m, n), "float32"))
    return (cdiv(m, blocks[0]),), [*arrays, *codes, 1, writer.make_number(k), *blocks]


@register(f"{YARDSTICK}/gemm.py:matmul_descriptors")
def launch_matmul_descriptors(writer):
    sizes = 128, 64, 128
    return (1,), [*add_matmul_operands(writer, *sizes), *map(writer.make_number, sizes), 64, 64, 64]


@register(f"{YARDSTICK}/gemm.py:matmul_block_scaled")
def launch_matmul_block_scaled(writer):
    m, n, k = 128, 64, 128 * writer.random_choice(2, 5, 6)
    arrays = *writer.add_arrays(2, m * k, "float8e4nv"), *writer.add_arrays(1, m * n, "bfloat16")
    scales = writer.add_arrays(2, m * k // 128, "float32", distribution="positive")
    return (1,), [*arrays, *scales, *map(writer.make_number, (m, n, k)), m, n]


@register(f"{YARDSTICK}/gemm.py:matmul_int4")
def launch_matmul_int4(writer):
    m, n, k = writer.random_choice(5, 16), 64, 256
    left, scales, output = writer.add_arrays(3, 16 * k, "float16")
    words = writer.add_indices(k // 8 * n, 2**31)
    return (1, 1), [left, words, scales, output, *map(writer.make_number, (m, n, k)), 16, 64, 128]


@register(f"{TUTORIALS}/05_attention.py:attention_kernel")
def launch_tutorial_attention(writer):
    tokens = writer.random_choice(128, 100)
    return (2, 1), [*writer.add_arrays(4, tokens * 32, writer.dot_type), writer.make_number(tokens), 32, 64]


@register(f"{YARDSTICK}/attention.py:forward")
def launch_attention(writer):
    tokens, height = writer.random_choice((128, 64), (192, 128))
    arrays = *writer.add_arrays(4, tokens * 64, writer.dot_type), *writer.add_arrays(1, tokens, "float32")
    scale = writer.add_argument("f", 0.18)
    return (1, 1), [*arrays, writer.make_number(tokens), scale, 64, writer.random_bool(0.3), height, 64]


@register(f"{SPELLINGS}/attend.py:blocks")
def launch_attention_blocks(writer):
    arrays, scale = writer.add_arrays(4, 96 * 32, writer.dot_type), writer.add_argument("f", 0.18)
    return (2, 1, 1), [*arrays, writer.make_number(96), 1, scale, 32, 32, 64, 32, writer.random_bool(0.5)]


@register(f"{YARDSTICK}/attention.py:decode_paged")
def launch_decode_paged(writer):
    tables = writer.add_indices(12, 8), writer.add_indices(2, 97)
    arrays = writer.add_arrays(4, 8 * 16 * 32, writer.dot_type)
    return (2, 1), [*arrays, *tables, writer.make_number(6), 0.25, 1, 4, 32, 16, 32]


@register(f"{YARDSTICK}/attention.py:linear_chunked")
def launch_linear_attention(writer):
    return (1, 1), [*writer.add_arrays(4, 150 * 32, writer.dot_type), writer.make_number(150), 32, 32]
