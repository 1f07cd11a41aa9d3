"""Any kernel name and any source path give valid PTX."""

import os

import numpy as np
import pytest

SOURCE = """
import tegula, tegula.language as tl
from tegula.language.extra import libdevice
@tegula.jit(debug=True)
def {name}(X):
    total = tl.sum(tl.load(X + tl.arange(0, 1024)))
    tl.device_assert(total > 0, "positive")
    if total < 0:
        tl.device_print("total", total)
    tl.store(X, libdevice.cbrt(total * 4))
"""


def launch_from_file(backend, path, name):
    source, namespace = SOURCE.format(name=name), {}
    path.parent.mkdir(exist_ok=True)
    path.write_text(source, encoding="utf-8")
    exec(compile(source, str(path), "exec"), namespace)
    x = np.ones(1024, np.float32)
    backend.launch(namespace[name], (1,), x)
    return x[0]


@pytest.mark.backends("sm_90", "gpu")
@pytest.mark.parametrize(
    "name",
    [
        *("shared_memory", "text", "function_name", "inlined_at", "WARP_SZ", "A7", "_", "größe"),
        *("vprintf", "malloc", "__assertfail", "__nv_cbrtf", "__local_depot0", "param0", "retval0"),
    ],
)
def test_kernel_name_that_the_toolchain_uses(backend, tmp_path, name):
    assert launch_from_file(backend, tmp_path / "kernel.py", name) == pytest.approx(16)


@pytest.mark.backends("sm_90", "gpu")
@pytest.mark.parametrize(
    "directory", ['quo"te', "back\\slash\\", "line\nbreak\t", "größe", os.fsdecode(b"caf\xe9")], ids=ascii
)
def test_source_directory_name(backend, tmp_path, directory):
    assert launch_from_file(backend, tmp_path / directory / "kernel.py", "kernel") == pytest.approx(16)
