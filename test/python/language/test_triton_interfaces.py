"""The parts of Triton's runtime that libraries call: hooks, knobs, the registry, introspection and tools."""

import concurrent.futures
import dataclasses
import inspect
import json
import types

import numpy as np
import pytest
from harness import assert_equal

import tegula
import tegula.language as tl
from tegula.compat import modules, mxfp, ragged_tma
from tegula.runtime import cache


@pytest.fixture
def triton(monkeypatch):
    """The `triton` module, with `sys.modules` untouched and hooks restored afterwards."""
    monkeypatch.setattr(tl.dtype, "module", tl.dtype.module)
    triton = modules.create_modules()["triton"]
    with triton.knobs.runtime.scope(), triton.knobs.compilation.scope():
        yield triton


def fill(X, value, SIZE: tl.constexpr = 4):
    tl.store(X + tl.arange(0, SIZE), value)


def test_the_registry_has_one_active_driver(triton):
    [backend] = [backend for backend in triton.backends.backends.values() if backend.driver.is_active()]
    assert backend is triton.backends.backends["nvidia"]
    target = triton.runtime.driver.active.get_current_target()
    options = triton.compiler.make_backend(target).parse_options({"num_warps": 8, "SIZE": 4})
    assert tegula.jit(fill).warmup(tl.int32, 2, **vars(options)).name == "fill"


def test_compilation_hooks_see_each_new_variant(triton, monkeypatch, tmp_path):
    monkeypatch.setenv("TEGULA_CACHE_DIR", str(tmp_path))
    calls, cache_hits = [], []
    triton.knobs.runtime.jit_post_compile_hook = lambda **arguments: calls.append(arguments)
    triton.knobs.compilation.listener = lambda *, src, cache_hit, **_: cache_hits.append(
        (src.name, cache_hit)
    )
    kernel = tegula.jit(fill)
    for function in (kernel, kernel, tegula.jit(fill)):
        function.warmup(tl.float16, 2, SIZE=8, num_warps=2)
    assert cache_hits == [("fill", False), ("fill", True)]
    assert [call["is_manual_warmup"] for call in calls] == [True, True]
    details = calls[0]["compile"]
    assert calls[0]["fn"].jit_function is kernel and details["num_warps"] == 2
    assert details["signature"] == {"X": "*fp16", "value": "i32", "SIZE": "constexpr"}
    assert details["constants"] == {(2,): 8}
    assert json.loads(details["specialization_data"])["name"] == f"{__name__}.fill"
    assert "tensor<8xf16>" in kernel.preload(details["specialization_data"]).asm["tile"]
    assert json.loads(details["specialization_data"])["options"] == {"num_warps": 2}
    assert len(kernel.device_caches[0][0]) > 0


@pytest.mark.backends("sm_90", "gpu")
def test_the_cache_hook_can_skip_a_launch(triton, backend):
    kernel, x = tegula.jit(fill), np.zeros(4, np.int32)
    triton.knobs.runtime.jit_cache_hook = lambda **arguments: True
    assert backend.launch(kernel, (1,), x, 2) is None and not x.any()
    triton.knobs.runtime.jit_cache_hook = None
    backend.launch(kernel, (1,), x, 2)
    assert_equal(x, 2)


@pytest.mark.backends("executor", "gpu")
def test_launch_hooks_apply_to_kernels_that_have_already_run(triton, backend):
    function = tegula.jit(fill, launch_metadata=lambda grid, metadata, arguments: {"n": arguments["SIZE"]})
    kernel, x, events = tegula.heuristics({"value": lambda _: 2})(function), np.zeros(4, np.int32), []
    backend.launch(kernel, (1,), x)
    triton.knobs.runtime.launch_enter_hook.add(record := lambda metadata: events.append(metadata.get()["n"]))
    triton.knobs.runtime.launch_exit_hook = lambda metadata: events.append(metadata.get()["name"])
    backend.launch(kernel, (1,), x)
    triton.knobs.runtime.launch_enter_hook.remove(record)
    triton.knobs.runtime.launch_exit_hook = None
    backend.launch(kernel, (1,), x)
    assert events == [4, "fill"]


@pytest.mark.parametrize("patched_class", [tegula.JITFunction, tegula.runtime.Autotuner])
def test_launches_go_through_a_run_method_that_is_patched_on_the_class(monkeypatch, patched_class):
    kernel, x = tegula.autotune([tegula.Config({})], key=[])(tegula.jit(fill)), np.zeros(4, np.int32)
    kernel[(1,)](x, 2)
    with monkeypatch.context() as patch:
        patch.setattr(patched_class, "run", lambda *args, **kwargs: "patched")
        assert kernel[(1,)](x, 3) == "patched"
    assert_equal(x, 2)
    kernel[(1,)](x, 4)
    assert_equal(x, 4)


@pytest.mark.backends("sm_90")
def test_a_launch_can_be_replayed_through_its_kernel(backend, monkeypatch):
    x = np.zeros(4, np.int32)
    compiled = backend.launch(tegula.jit(fill), (1,), x, 2)
    assert compiled.src.signature == {"X": "*i32", "value": "i32", "SIZE": "constexpr"}
    monkeypatch.setenv("TEGULA_SIMULATE", backend.simulate)
    compiled.run(1, 1, 1, 0, compiled.function, compiled.packed_metadata, None, None, None, x, 3, 4)
    assert_equal(x, 3)


def test_repr_names_the_kernel():
    kernel = tegula.jit(fill, repr=lambda info: f"a.fill_{info.signature['X'][1:]}_{info.constants['SIZE']}")
    compiled = kernel.warmup(tl.bfloat16, 2, 16)
    assert compiled.name == "fill_bf16_16" and ".entry fill_bf16_16" in compiled.ptx


def test_repr_can_require_an_argument_of_one_as_a_constant():
    kernel = tegula.jit(fill, repr=lambda info: f"fill_{info.constants['value']}")
    assert kernel.warmup(tl.int32, 1, arch=None, clc=False).name == "fill_1"
    with pytest.raises(tegula.CompilationError, match="reads the missing key 'value'"):
        kernel.warmup(tl.int32, 2)


def test_the_steps_of_a_launch_can_be_called_separately(triton):
    kernel = tegula.jit(fill)
    _, key_cache, target, backend, bind = kernel.device_caches[0]

    def compute_key(value):
        _, specialization, options = bind(tegula.MockTensor(tl.int8), value, num_warps=2)
        return triton.runtime.jit.compute_cache_key(key_cache, specialization, options)

    assert compute_key(16) == compute_key(32) and len(set(map(compute_key, (1, 2, 16, 2**40, 0.5)))) == 5
    options, *source = kernel._pack_args(backend, {}, *bind(tegula.MockTensor(tl.int8), 1, SIZE=32))
    assert source[1:] == [{(1,): 1, (2,): 32}, {(0,): [["tt.divisibility", 16]]}]
    compiled = kernel.compile(kernel.ASTSource(kernel, *source), target, vars(options))
    assert "tensor<32xi8>" in compiled.asm["tile"]


@dataclasses.dataclass
class TensorMetadata:
    dtype: object
    address: int

    def data_ptr(self):
        return self.address


def test_warmup_takes_the_alignment_of_a_mock_tensor_and_compiles_on_a_pool(triton):
    kernel = tegula.jit(fill)
    with concurrent.futures.ThreadPoolExecutor(2) as pool, triton.AsyncCompileMode(pool):
        futures = [kernel.warmup(TensorMetadata(tl.int32, address), 2, 1024) for address in (1, 0)]
    assert all(future.future.done() for future in futures)
    assert futures[0].record["sample"][0][0][0] % 16 == 4


def test_a_kernel_can_be_generated_from_the_source_of_another():
    template = tegula.jit(fill)
    assert template.raw_src == inspect.getsourcelines(fill)[0] and template.constexprs == [2]
    assert template.parse().body[0].name == "fill"

    def empty():
        pass

    function = types.FunctionType(empty.__code__, template.get_capture_scope())
    function.__signature__ = template.signature
    kernel, x = tegula.JITFunction(function), np.zeros(4, np.int32)
    kernel._unsafe_update_src(template.src.replace("value)", "value // 0.5)"))
    kernel.file_name, kernel.def_file_line_number = "template.py", 10
    with pytest.raises(tegula.CompilationError, match=r"at template\.py:11:"):
        kernel[(1,)](x, 2)
    kernel._unsafe_update_src(template.src.replace("value)", "value + 1)"))
    kernel[(1,)](x, 2)
    assert_equal(x, 3)


def test_the_cache_follows_triton_cache_dir(triton, monkeypatch, tmp_path):
    monkeypatch.delenv("TEGULA_CACHE_DIR")
    with triton.knobs.cache.scope():
        triton.knobs.cache.dir = tmp_path
        tegula.jit(fill).warmup(tl.int32, 2)
    assert (
        list((tmp_path / "tegula").glob("*/*.kernel")) and tmp_path not in cache.get_cache_directory().parents
    )


def test_fusion_can_be_disabled_for_all_kernels(triton):
    @tegula.jit
    def kernel(X):
        tl.store(X, tl.load(X) * 3 + 1)

    with triton.knobs.language.scope():
        triton.knobs.language.force_disable_fp_fusion = True
        compiled = kernel.warmup(tl.float32, enable_fp_fusion=True)
        assert "fma." not in compiled.ptx and not compiled.metadata.enable_fp_fusion
    assert "fma." in kernel.warmup(tl.float32, enable_fp_fusion=True).ptx


def test_a_builtin_can_assert_outside_debug_mode():
    @tl.core.builtin
    def fail(message, _semantic=None):
        condition = tl.full((), 0, tl.int8, _semantic=_semantic).to(tl.int1, _semantic=_semantic)
        _semantic.builder.create_assert(_semantic.to_tensor(condition).handle, message)

    @tegula.jit
    def kernel(n):
        if n < 0:
            fail("n is negative")

    kernel[(1,)](2)
    with pytest.raises(AssertionError, match="n is negative"):
        kernel[(1,)](-2)


def test_gluon_can_be_declared_but_not_used(triton):
    gluon, gl = triton.experimental.gluon, triton.experimental.gluon.language
    layout = gl.constexpr(gl.SliceLayout(0, gl.nvidia.hopper.NVMMALayout([1], [32])))

    @gluon.jit
    def gluon_kernel(X, LAYOUT: gl.constexpr = layout):
        gl.store(X, 0)

    @tegula.jit
    def calls_kernel(X):
        gluon_kernel(X)

    @tegula.jit
    def calls_builtin(X):
        gl.arange(0, 32)

    for kernel in (gluon_kernel, calls_kernel, calls_builtin):
        with pytest.raises(tegula.CompilationError, match="Gluon, which Tegula cannot run"):
            kernel[(1,)](np.zeros(1))


@tegula.jit
def update_slice(source, target, offset, size):
    block = ragged_tma.load_ragged(source, offset, size, [1, 2, 0], ragged_dim=1)
    first, second, row = ragged_tma.to_ragged_indices(offset, size, 2)
    indexed_block = source.load([first, second, 1, row, 0]).reshape(block.shape)
    ragged_tma.store_ragged(target, offset, size, [0, 0, 0], block, ragged_dim=1)
    ragged_tma.atomic_add_ragged(target, offset, size, [0, 0, 0], indexed_block, ragged_dim=1)


def test_ragged_accesses_stay_inside_their_slice(backend):
    x = np.arange(2 * 32 * 16, dtype=np.float32).reshape(2, 32, 16)
    y = np.full_like(x, -1)
    descriptors = (ragged_tma.create_ragged_descriptor(array, [1, 8, 16], 1) for array in (x, y))
    backend.launch(update_slice, (1,), *descriptors, 10, 5)
    expected = np.full_like(x, -1)
    expected[0, 10:13], expected[0, 13:15] = 2 * x[1, 12:15], 0
    assert_equal(y, expected)


def test_microscaling_formats():
    torch = pytest.importorskip("torch")
    values = mxfp.MXFP4Tensor(torch.tensor([[0.25, 0.75, -1.3], [2.5, 5.0, float("-inf")]]))
    assert values.to(torch.float32).tolist() == [[0, 1, -1.5], [2, 4, -6]]
    packed = values.to_packed_tensor(1)
    assert packed.tolist() == [[0x20, 0x0B], [0x64, 0x0F]]
    assert values.unpack_packed_tensor(packed, 1, (2, 3)).equal(values.data)
    scales = mxfp.MXScaleTensor(torch.tensor([1.0, 7.9, 2.0**-140, 0.0, -1.0]))
    assert scales.data.tolist() == [127, 129, 0, 255, 255]
    assert_equal(scales.to(torch.float32).numpy(), [1, 4, 2.0**-127, np.nan, np.nan])
    drawn = mxfp.MXScaleTensor(size=1000).random(0.5, 4).to(torch.float32)
    assert set(drawn.tolist()) == {0.5, 1, 2, 4}
