"""The `tegula` command, each time in a process of its own."""

import html.parser
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from harness import has_gpu

import tegula

PROGRAM = """
import sys
import numpy as np
import triton
import triton.language as tl

@triton.jit
def double(x, y, n, BLOCK: tl.constexpr, NOTE: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)  # <script>alert(1)</script>
    tl.store(y + at, 2 * tl.load(x + at, at < n), at < n)

x, y = np.ones(1000, np.float32), np.zeros(1000, np.float32)
double[(2,)](x, y, 1000, 512, "</p><img> */\\n#error")
double[(2,)](x[1:], y, 999, 512, "</p><img> */\\n#error")
print(y.sum(), sys.argv[1:])
"""

PRODUCT = f"""
import runpy
matmul = runpy.run_path({str(Path(__file__).parents[3] / "python" / "examples" / "demo.py")!r})["matmul"]
"""
PRODUCT_WARMUP = (
    "matmul.warmup(tl.float16, tl.float16, tl.float32, 2048, 2048, 256, 128, 128, 64, grid=(16, 16))"
)
LARGE_LAUNCH = """
import torch
a, b = torch.ones(2, 4096, 4096, dtype=torch.float16, device="cuda")
matmul[(32, 32)](a, b, torch.empty(4096, 4096, device="cuda"), 4096, 4096, 4096, 128, 128, 64)
"""

C_PROGRAM = """
#include "double.h"
#include "matmul.h"
#include <stdio.h>
#define CHECK(call) if (call) return __LINE__

// Multiplies matrices of 1s and 2s, and counts the wrong results. An odd `k` needs the general variant.
static int multiply(CUdevice device, int k) {
  enum { SIDE = 2048, AREA = SIDE * SIDE, ONE = 0x3c00, TWO = 0x4000 };
  static uint16_t a[AREA], b[AREA]; static float c[AREA];
  for (int i = 0; i < AREA; ++i) a[i] = i / k % 3 ? ONE : TWO, b[i] = i % SIDE % 5 ? ONE : TWO;
  tegula_array arrays[] = {{0, sizeof a}, {0, sizeof b}, {0, sizeof c}}; matmul_kernel kernel; int wrong = 0;
  for (int i = 0; i < 3; ++i) CHECK(cuMemAlloc(&arrays[i].data, arrays[i].bytes));
  CHECK(cuMemcpyHtoD(arrays[0].data, a, sizeof a) || cuMemcpyHtoD(arrays[1].data, b, sizeof b));
  CHECK(matmul_load(&kernel, device));
  CHECK(matmul_launch(&kernel, 0, 16, 16, 1, arrays[0], arrays[1], arrays[2], SIDE, SIDE, k));
  CHECK(cuMemcpyDtoH(c, arrays[2].data, sizeof c));
  for (int i = 0; i < AREA; ++i) wrong += c[i] != k * (i / SIDE % 3 ? 1 : 2) * (i % SIDE % 5 ? 1 : 2);
  printf(", %d wrong", wrong);
  return 0;
}

int main(void) {
  CUdevice device; CUcontext context; CUdeviceptr x, y; double_kernel kernel; float values[1000];
  for (int i = 0; i < 1000; ++i) values[i] = i;
  CHECK(cuInit(0) || cuDeviceGet(&device, 0) || cuDevicePrimaryCtxRetain(&context, device));
  CHECK(cuCtxPushCurrent(context) || cuMemAlloc(&x, 4000) || cuMemAlloc(&y, 4000));
  CHECK(cuMemcpyHtoD(x, values, 4000) || double_load(&kernel, device));
  CHECK(double_launch(&kernel, 0, 2, 1, 1, (tegula_array){x, 4000}, (tegula_array){y, 4000}, 1000));
  CHECK(double_launch(&kernel, 0, 2, 1, 1, (tegula_array){x + 4, 3996}, (tegula_array){y, 4000}, 999));
  CHECK(double_launch(&kernel, 0, 1, 1, 1, (tegula_array){y, 4000}, (tegula_array){y, 4000}, 1));
  CHECK(cuMemcpyDtoH(values, y, 4000));
  double_unload(&kernel);
  printf("%g %g %g", values[0], values[998], values[999]);
  return multiply(device, 256) || multiply(device, 77);
}
"""


@pytest.fixture
def command(tmp_path):
    (tmp_path / "program.py").write_text(PROGRAM)

    def run(*words, status=0):
        environment = os.environ | {"PYTHONPATH": str(Path(tegula.__file__).parents[1])}
        result = subprocess.run(
            [sys.executable, "-m", "tegula", *words],
            cwd=tmp_path,
            env=environment,
            capture_output=True,
            text=True,
        )
        assert result.returncode == status, result.stderr
        return result.stdout + result.stderr

    return run


def test_run(command):
    assert command("run", "program.py", "-m", "x") == "2000.0 ['-m', 'x']\n"
    assert command("run", "-m", "program", "--help") == "2000.0 ['--help']\n"
    assert "there is no file absent.py" in command("run", "absent.py", status=2)


def test_doctor(command):
    report = command("doctor")
    assert re.search(r"ok +assembler .*\(V\d+", report) and re.search("ok +compiler", report)
    assert has_gpu() != bool(re.search("missing +driver", report))


def test_explain_in_a_terminal(command):
    report = command("explain", "--target", "sm_80", "program.py")
    assert report.count("double for sm_80: ") == report.count("1 launch with BLOCK=512") == 2
    assert re.search(r"8 \| def double.*\n +\| \^ ", report)


def test_explain_keeps_source_text_as_text_in_a_page(command, tmp_path):
    class Page(html.parser.HTMLParser):
        tags, text = (), ""

        def handle_starttag(self, tag, attributes):
            self.tags += (tag,)

        def handle_data(self, data):
            self.text += data

    assert "in an existing directory" in command("explain", "--html", "no/page.html", "program.py", status=2)
    command("explain", "--html", "report.html", "program.py")
    page, markup = Page(), (tmp_path / "report.html").read_text()
    page.feed(markup)
    assert (page.tags.count("section"), page.tags.count("script"), page.tags.count("img")) == (2, 1, 0)
    assert "<script>alert(1)</script>" in page.text and "</p><img>" in page.text
    store_line = 2
    assert re.search(f'data-lines="{store_line}">[^<]*tile.store', markup)


@pytest.mark.gpu
def test_explain_times_launches_against_the_roofline(command, tmp_path):
    (tmp_path / "large.py").write_text(PRODUCT + LARGE_LAUNCH)
    report = command("explain", "large.py")
    assert "137.44 GFLOP on tensor cores and 134.22 MB" in report
    assert 0 < int(re.search(r"(\d+)% of the roofline, which is set by tensor cores", report)[1]) <= 100


def build_exported(command, directory, *flags):
    (directory / "both.py").write_text(PROGRAM + PRODUCT + PRODUCT_WARMUP)
    report = command("export", "-o", ".", "both.py")
    assert "double.c: 3 variants" in report and "matmul.c: 2 variants" in report
    (directory / "main.c").write_text(C_PROGRAM)
    headers = [f"-I{entry}/nvidia/cu13/include" for entry in sys.path]
    sources = ["main.c", "double.c", "matmul.c"]
    subprocess.run(
        ["cc", "-std=c11", "-Wall", "-Werror", *headers, *sources, *flags], cwd=directory, check=True
    )


def test_exported_kernels_compile_as_c(command, tmp_path):
    build_exported(command, tmp_path, "-c")
    assert "= encode(" in (tmp_path / "matmul.c").read_text()


def test_exported_names_shadow_no_header_and_no_other_kernel(command, tmp_path):
    names = ["cuda", "string", "features", "atomic", "int", "Scale", "scale", "scale_2", "größe"]
    kernels = (
        f"@tegula.jit\ndef {name}(X):\n    tl.store(X, 1)\n{name}.warmup(tl.int32)\n" for name in names
    )
    source = "import os, tegula, tegula.language as tl\nos.chdir('..')\n" + "".join(kernels)
    (tmp_path / "names.py").write_text(source, encoding="utf-8")
    command("export", "-o", "output", "names.py")
    stems = ["cuda_2", "string_2", "features_2", "atomic_2", "int", "Scale", "scale_2", "scale_2_2", "gr__e"]
    assert sorted(path.stem for path in (tmp_path / "output").glob("*.h")) == sorted(stems)
    includes = "".join(f'#include "{stem}.h"\n' for stem in ["stdatomic", *stems])
    (tmp_path / "main.c").write_text(includes)
    headers = ["-Ioutput", *(f"-I{entry}/nvidia/cu13/include" for entry in sys.path)]
    sources = ["main.c", *(f"output/{stem}.c" for stem in stems)]
    subprocess.run(
        ["cc", "-std=c11", "-Wall", "-Werror", "-shared", "-fPIC", *headers, *sources],
        cwd=tmp_path,
        check=True,
    )


@pytest.mark.gpu
def test_exported_program_gives_right_results(command, tmp_path):
    target = f"sm_{tegula.runtime.target.get_device_target(0).capability}"
    # In containers, the driver often lies where only the loader looks for it.
    driver = re.search(r"/\S*/libcuda\.so\S*", Path("/proc/self/maps").read_text())[0]
    build_exported(lambda verb, *rest: command(verb, "--target", target, *rest), tmp_path, driver)
    assert subprocess.check_output([tmp_path / "a.out"], text=True) == "4 1998 1998, 0 wrong, 0 wrong"
