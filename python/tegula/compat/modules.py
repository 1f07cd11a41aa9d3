"""Triton's module tree, filled with Tegula's objects."""

from __future__ import annotations

import contextvars
import functools
import importlib.machinery
import operator
from types import ModuleType
from typing import Any

import tegula
import tegula.language as tl
from tegula import errors, testing
from tegula.compat import backends, files, gluon, knobs, mxfp, peak_rates, ragged_tma
from tegula.compat import jit as jit_internals
from tegula.compat.version import TRITON_VERSION
from tegula.frontend import ConstexprFunction, KernelFunction, Parameter, triton_signature
from tegula.runtime import async_compile, autotuner, benchmarking, cache, driver, jit

_ERRORS = {
    "TritonError": errors.TegulaError,
    "CompilationError": errors.CompilationError,
    "UnsupportedLanguageConstruct": errors.CompilationError,
    "CompileTimeAssertionFailure": errors.CompileTimeAssertionFailure,
    "OutOfResources": errors.OutOfResources,
    "PTXASError": errors.AssemblerError,
    "InterpreterError": errors.ExecutionError,
}


class NullAllocator:
    """The allocator before `set_allocator`. Kernels need no global scratch memory, so none is ever called."""


def _get_public_members(module: ModuleType) -> dict[str, Any]:
    names = getattr(module, "__all__", None) or [name for name in vars(module) if not name.startswith("_")]
    return {name: getattr(module, name) for name in names}


def _get_members(module: ModuleType, names: str) -> dict[str, Any]:
    return {name: getattr(module, name) for name in names.split()}


def _get_max_shared_mem(device: int) -> int:
    return driver.active.get_device_properties(device)["max_shared_mem"]


def _capture_graph(*args: Any, **kwargs: Any) -> Any:
    """Collecting a kernel does not unload it, so a capture needs no protection from the garbage collector."""
    import torch

    return torch.cuda.graph(*args, **kwargs)


def _list_language_modules() -> dict[str, dict[str, Any]]:
    parts = ("core", "standard", "math", "random", "target_info", "extra", "extra.libdevice", "extra.cuda")
    modules = {"language": tl, **{f"language.{part}": operator.attrgetter(part)(tl) for part in parts}}
    modules["language.extra.cuda.libdevice"] = tl.extra.libdevice
    return {
        name: {k: v for k, v in vars(module).items() if not k.startswith("__")}
        for name, module in modules.items()
    }


def _list_host_modules() -> dict[str, dict[str, Any]]:
    compiler = {
        "ASTSource": tegula.ASTSource,
        "CompiledKernel": tegula.runtime.CompiledKernel,
        "compile": tegula.compile,
        "make_backend": backends.CUDABackend,
        "max_shared_mem": _get_max_shared_mem,
    }
    async_members = _get_members(async_compile, "AsyncCompileMode FutureKernel")
    path_functions = _get_members(jit_internals, "find_paths_if get_iterable_path type_canonicalisation_dict")
    runtime = _get_public_members(tegula.runtime) | _ERRORS
    drivers = dict.fromkeys(("DriverBase", "GPUDriver"), driver.Driver)
    return {
        "": _get_public_members(tegula)
        | _ERRORS
        | async_members
        | {"__version__": TRITON_VERSION, "max_shared_mem": _get_max_shared_mem},
        "_utils": path_functions,
        "errors": _ERRORS,
        "knobs": _get_public_members(knobs),
        "testing": _get_public_members(testing)
        | _get_public_members(peak_rates)
        | {"_summarize_statistics": benchmarking.summarize_times, "cuda_graph_without_gc": _capture_graph},
        "runtime": runtime,
        "runtime._allocation": {
            "NullAllocator": NullAllocator,
            "_allocator": contextvars.ContextVar("allocator", default=NullAllocator()),  # noqa: B039
            "set_allocator": tegula.set_allocator,
        },
        "runtime._async_compile": async_members,
        "runtime.autotuner": runtime | _get_public_members(autotuner),
        "runtime.cache": _get_public_members(files) | {"triton_key": cache.compute_key},
        "runtime.driver": _get_public_members(driver),
        "runtime.errors": _ERRORS,
        "runtime.interpreter": {"InterpretedFunction": type("InterpretedFunction", (), {})},
        "runtime.jit": _get_public_members(jit)
        | path_functions
        | _get_members(jit_internals, "compute_cache_key mangle_type native_specialize_impl")
        | {
            "ConstexprFunction": ConstexprFunction,
            "JITCallable": KernelFunction,
            "KernelParam": Parameter,
            "constexpr_function": tegula.constexpr_function,
            "serialize_specialization_data": triton_signature.serialize_specialization_data,
        },
        "compiler": compiler | _ERRORS,
        "compiler.compiler": compiler,
        "compiler.errors": _ERRORS,
        "backends": _get_members(backends, "Backend BaseBackend backends") | drivers,
        "backends.compiler": _get_members(backends, "BaseBackend GPUTarget"),
        "backends.driver": drivers,
        "backends.nvidia": {},
        "backends.nvidia.compiler": _get_members(backends, "CUDABackend CUDAOptions get_ptxas min_dot_size"),
        "backends.nvidia.driver": {"CudaDriver": driver.Driver, "libcuda_dirs": backends.libcuda_dirs},
        "tools": {},
        "tools.mxfp": _get_public_members(mxfp),
        "tools.ragged_tma": _get_public_members(ragged_tma),
        "tools.tensor_descriptor": {"TensorDescriptor": tegula.TensorDescriptor},
    }


@functools.cache
def create_modules() -> dict[str, ModuleType]:
    """Each module by its full name. Parents come before their children."""
    tl.dtype.module = "triton.language"  # Code generators write out the `repr` of a type.
    jit_internals.extend_jit_function()
    modules: dict[str, ModuleType] = {}
    for path, members in (_list_host_modules() | _list_language_modules() | gluon.list_modules()).items():
        name = f"triton.{path}".rstrip(".")
        module = modules[name] = ModuleType(name)
        vars(module).update(members, __path__=[], __file__=__file__, __package__=name)
        module.__spec__ = importlib.machinery.ModuleSpec(name, None, origin=__file__, is_package=True)
        parent, _, child = name.rpartition(".")
        if parent:
            setattr(modules[parent], child, module)
    return modules
