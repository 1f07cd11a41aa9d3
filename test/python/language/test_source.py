"""Kernels are found however their source was saved or entered."""

import os
import runpy
import subprocess
import sys

import numpy as np
import pytest

import tegula
import tegula.language as tl

SCRIPT = '''\
import numpy as np
import tegula
import tegula.language as tl

if True:
    @tegula.heuristics(
        {"N": lambda args: 4},  # def größe
    )
    @tegula.jit
    def füllen(Out, N: tl.constexpr):
        """A docstring
that is not indented."""
        größe = tl.arange(0, N)
# A comment that is not indented.
        tl.store(Out + größe, \\
            größe * 3)

out = np.zeros(4, np.int32)
füllen[(1,)](out)
print(out)
'''


@pytest.mark.parametrize(
    "saved",
    [
        SCRIPT.encode(),
        SCRIPT.replace("\n", "\r\n").encode("utf-8-sig"),
        SCRIPT.replace("    ", "\t").encode(),
        f"# coding: latin-1\n{SCRIPT}".encode("latin-1"),
        SCRIPT.replace("\n", "\r").encode(),
        SCRIPT.replace("\n    @", "\n\f    @").replace("\nif", "\n\f\nif").encode(),
        SCRIPT.replace("A docstring", "\u2028\x1c\x85").encode(),
    ],
    ids=["plain", "windows", "tabs", "latin-1", "carriage returns", "form feeds", "line separators"],
)
def test_files(tmp_path, saved):
    (tmp_path / "script.py").write_bytes(saved)
    assert runpy.run_path(str(tmp_path / "script.py"))["out"].tolist() == [0, 3, 6, 9]


@pytest.mark.parametrize("prefix", ["\f", " \f", "\f\f", "\f\n"])
def test_form_feed_before_a_top_level_definition(tmp_path, prefix):
    path, out = tmp_path / "kernel.py", np.zeros(1, np.int32)
    path.write_text(f"import tegula\n{prefix}@tegula.jit\n{prefix}def fill(Out):\n    Out.store(1)\n")
    runpy.run_path(str(path))["fill"][(1,)](out)
    assert out[0] == 1


@pytest.mark.parametrize(
    "directory", ['quo"te', "back\\slash", "100% {é}", os.fsdecode(b"caf\xe9")], ids=ascii
)
def test_errors_quote_the_source_in_any_directory(tmp_path, directory):
    path = tmp_path / directory / "kernel.py"
    path.parent.mkdir()
    path.write_text("import tegula\n@tegula.jit\ndef fill(Out, offset):\n    (Out + offset).store(1)\n")
    fill = runpy.run_path(str(path))["fill"]
    for offset, error in ((5, tegula.errors.OutOfBounds), (0.5, tegula.CompilationError)):
        with pytest.raises(error, match=r"(?s)kernel.py:4:.*\(Out \+ offset\).store\(1\)"):
            fill[(1,)](np.zeros(1, np.int32), offset)


def test_exec_of_a_name_that_python_normalizes():
    namespace = {}
    exec(SCRIPT.replace("füllen", "ﬁll_µ").replace("def ﬁ", "def  ﬁ"), namespace)
    assert namespace["out"].tolist() == [0, 3, 6, 9]


def test_another_definition_at_the_kernel_s_line_is_not_compiled(tmp_path):
    path = tmp_path / "kernel.py"
    path.write_text("def fill(Out):\n    Out.store(1)\n")
    fill = runpy.run_path(str(path))["fill"]
    path.write_text("def clear(Out):\n    Out.store(0)\n")
    with pytest.raises(tegula.CompilationError, match="does not hold the definition of `fill`"):
        tegula.jit(fill)[(1,)](np.zeros(1, np.int32))


def test_exec_of_texts_that_differ_in_one_constant():
    for factor in (5, 7):
        namespace = {}
        exec(SCRIPT.replace("* 3", f"* {factor}"), namespace)
        assert namespace["out"][1] == factor


@pytest.mark.parametrize("code", [SCRIPT, f"exec({SCRIPT!r})"], ids=["plain", "exec"])
def test_the_command_line(code):
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    assert subprocess.check_output([sys.executable, "-c", code], env=environment, text=True) == "[0 3 6 9]\n"


def test_a_file_edited_after_import(tmp_path):
    path = tmp_path / "kernel.py"
    path.write_text("import tegula\n@tegula.jit\ndef fill(Out):\n    Out.store(1)\n")
    before = runpy.run_path(str(path))["fill"]
    path.write_text(path.read_text().replace("store(1)", "store(20)"))
    after, out = runpy.run_path(str(path))["fill"], np.zeros(2, np.int32)
    before[(1,)](out)
    after[(1,)](out[1:])
    assert out.tolist() == [1, 20]


SCALE = tl.constexpr(2)


@tegula.jit
def scaled(x):
    return x * SCALE


def test_the_key_covers_a_callee_s_globals_but_not_locals(monkeypatch):
    @tegula.jit
    def kernel(Out):
        np = scaled(3)
        tl.store(Out, np)

    key = kernel.cache_key
    monkeypatch.setitem(globals(), "np", None)
    kernel.invalidate()
    assert kernel.cache_key == key
    monkeypatch.setitem(globals(), "SCALE", tl.constexpr(5))
    kernel.invalidate()
    assert kernel.cache_key != key
