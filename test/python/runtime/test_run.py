"""`tegula run` behaves as `python` does."""

import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

import tegula

STATE = """
import atexit, pickle, sys
class Checkpoint:
    pass
atexit.register(lambda: print(pickle.loads(pickle.dumps(Checkpoint())).__class__))
print(sys.argv, sys.path, __name__, __file__, __package__, __spec__ and __spec__.name, type(__loader__))
"""
SPAWN = """
import multiprocessing
def square(x):
    return x * x
if __name__ == "__main__":
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        print(pool.map(square, [3]))
"""
SITECUSTOMIZE = """
import sitecustomize, subprocess, sys
print(sitecustomize.MARKER, flush=True)
subprocess.run([sys.executable, "-c", "import sitecustomize; print(sitecustomize.MARKER)"])
"""
WARMUP = """
import tegula, tegula.language as tl
@tegula.jit
def store_one(X):
    tl.store(X, 1)
store_one.warmup(tl.int32)
"""


@pytest.fixture
def run_python(tmp_path):
    (tmp_path / "site").mkdir()
    (tmp_path / "site" / "sitecustomize.py").write_text("MARKER = 'custom'\n")
    (tmp_path / "app").mkdir()
    paths = [str(Path(tegula.__file__).parents[1]), str(tmp_path / "site")]

    def run(*arguments):
        environment = os.environ | {"PYTHONPATH": os.pathsep.join(paths)}
        command = [sys.executable, *arguments]
        result = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
        return result.returncode, result.stdout, result.stderr

    return run


@pytest.mark.parametrize(
    ("source", "status"),
    [
        (SPAWN, 0),
        (SITECUSTOMIZE, 0),
        ("raise SystemExit(3)", 3),
        ("def fail():\n    raise ValueError\nfail()", 1),
        ("def", 1),
        ("raise KeyboardInterrupt", -2),
    ],
    ids=["spawn", "sitecustomize", "exit", "traceback", "syntax", "interrupt"],
)
def test_output_and_status_match(run_python, tmp_path, source, status):
    (tmp_path / "app" / "script.py").write_text(source)
    expected = run_python("app/script.py")
    assert run_python("-m", "tegula", "run", "app/script.py") == expected and expected[0] == status


@pytest.mark.parametrize("program", [["app/__main__.py"], ["app"], ["app.zip"], ["-m", "app"]], ids=" ".join)
def test_main_module_matches(run_python, tmp_path, program):
    (tmp_path / "app" / "__main__.py").write_text(STATE + WARMUP)
    with zipfile.ZipFile(tmp_path / "app.zip", "w") as archive:
        archive.writestr("__main__.py", STATE + WARMUP)
    program = [*program, "-m", "--", "x"]
    expected = run_python(*program)
    assert run_python("-m", "tegula", "run", *program) == expected and expected[0] == 0
    state, _, at_exit = run_python("-m", "tegula", "export", *program)[1].splitlines()
    assert [state, at_exit] == expected[1].splitlines()


def test_interpreter_flags_are_passed_on(run_python, tmp_path):
    source = "import sys, triton\nprint(sys.flags.optimize, sys.stdout.write_through, triton.jit.__module__)"
    (tmp_path / "script.py").write_text(source)
    assert run_python("-O", "-u", "-m", "tegula", "run", "script.py") == (
        0,
        "1 True tegula.runtime.jit\n",
        "",
    )
