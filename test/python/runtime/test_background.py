"""A launch does not wait for the compiler where Triton's would not. These tests use the mock driver."""

import os
import subprocess
import sys
import threading
from pathlib import Path

import pytest
from mock_cuda import GPU0, DeviceArray, make_kernel

import tegula
from tegula.errors import CompilerFault
from tegula.runtime import background, variants, wait_for_compilations

ARRAY = DeviceArray(GPU0)


@pytest.fixture
def backend_stub(sized_compiler, monkeypatch):
    """Fallbacks compile only when a test waits for them."""
    monkeypatch.setenv("TEGULA_BACKGROUND_COMPILE", "1")
    monkeypatch.setattr(background, "_IDLE_SECONDS", 3600)
    yield sized_compiler
    sized_compiler.may_compile_in_background.set()
    wait_for_compilations()


def launch(kernel, size, array=ARRAY):
    """Returns the name that the stub gave to the variant."""
    return kernel[(1,)](array, size).record["label"]


def test_valid_variant_is_launched_while_the_preferred_one_compiles(backend_stub, fill, mock):
    assert launch(fill, 1600) == "size class 1"
    backend_stub.may_compile_in_background.clear()
    assert [launch(fill, size) for size in (160, 176, 160)] == ["size class 1"] * 3
    assert mock.launches == 4 and mock.parameters[1][0] == 160
    backend_stub.may_compile_in_background.set()
    wait_for_compilations(includes_fallbacks=False)
    assert [launch(fill, size) for size in (160, 1600)] == ["size class 0", "size class 1"]
    assert backend_stub.log == [("size class 1", "foreground"), ("size class 0", "background")]


def test_fallback_is_launched_when_no_other_variant_is_valid(backend_stub, fill):
    launch(fill, 160)
    wait_for_compilations()
    backend_stub.may_compile_in_background.clear()
    assert launch(fill, 1600) == "fallback"
    backend_stub.may_compile_in_background.set()
    wait_for_compilations()
    assert launch(fill, 1600) == "size class 1"
    assert [thread for _, thread in backend_stub.log] == ["foreground", "background", "background"]


def test_launch_waits_if_nothing_is_valid(backend_stub, fill):
    assert [launch(fill, size) for size in (160, 1600)] == ["size class 0", "size class 1"]


def test_launch_waits_where_triton_would_compile(backend_stub, fill):
    assert [launch(fill, size) for size in (1600, 161)] == ["size class 1", "size class 0"]


def test_key_of_a_launch_that_compiled_nothing_counts_as_warmed_up(backend_stub, fill):
    backend_stub.may_compile_in_background.clear()
    assert [launch(fill, size) for size in (1600, 1601, 161)] == ["size class 1"] * 3


def test_graph_capture_waits_for_the_preferred_variant(backend_stub, fill, mock):
    launch(fill, 1600)
    mock.capturing_stream = 1000
    assert launch(fill, 160, DeviceArray(GPU0, stream=1000)) == "size class 0"


def test_repeated_launch_waits_for_the_preferred_variant(backend_stub, fill):
    launch(fill, 1600)
    backend_stub.may_compile_in_background.clear()
    assert [launch(fill, 160) for _ in range(3)] == ["size class 1", "size class 1", "size class 0"]


def test_launch_that_alternates_with_another_kernel_does_not_wait(backend_stub, fill):
    other = make_kernel()
    launch(fill, 1600)
    backend_stub.may_compile_in_background.clear()
    assert {launch(kernel, size) for kernel, size in [(fill, 160), (other, 1600)] * 5} == {"size class 1"}


def test_warmup_returns_the_preferred_variant_and_requests_a_fallback(backend_stub, fill):
    labels = [fill.warmup(ARRAY, size).record["label"] for size in (1600, 160)]
    wait_for_compilations()
    assert labels == ["size class 1", "size class 0"]
    assert launch(fill, 3200) == "fallback"


def test_new_process_finds_the_fallback_on_disk(backend_stub, fill):
    launch(fill, 160)
    wait_for_compilations()
    restarted = make_kernel()
    backend_stub.may_compile_in_background.clear()
    assert [launch(restarted, size) for size in (160, 1600)] == ["size class 0", "fallback"]
    assert len(backend_stub.log) == 2


def test_error_in_the_background_is_logged_once(backend_stub, fill, caplog):
    launch(fill, 1600)
    backend_stub.error = CompilerFault("injected")
    for size in (160, 176, 192):
        assert launch(fill, size) == "size class 1"
        wait_for_compilations(includes_fallbacks=False)
    assert caplog.messages == ["a background compilation failed: injected"]
    backend_stub.error = None


def test_variants_of_a_key_are_bounded(sized_compiler, fill, monkeypatch):
    monkeypatch.setattr(variants, "MAX_COMPILATIONS_PER_KEY", 2)
    labels = [launch(fill, size) for size in (1600, 2400, 160, 3200, 4800, 1600)]
    assert labels == ["size class 1", "size class 2", "size class 2", "fallback", "fallback", "size class 1"]
    assert len(sized_compiler.log) == 3


def test_variants_with_the_same_code_are_merged(sized_compiler, fill, mock):
    sized_compiler.has_distinct_code = False
    results = [fill[(1,)](ARRAY, size) for size in (160, 1600, 2400, 160, 1600)]
    assert all(result is results[0] for result in results)
    assert (len(sized_compiler.log), mock.loads) == (3, 1)


def test_unspecialized_kernel_never_waits_for_a_hint(backend_stub, fill, mock):
    kernel = tegula.jit(fill.fn, do_not_specialize=["other"])
    launch(kernel, 1600)
    backend_stub.may_compile_in_background.clear()
    assert {launch(kernel, 160) for _ in range(5)} == {kernel.warmup(ARRAY, 160).record["label"]}
    backend_stub.may_compile_in_background.set()
    wait_for_compilations()
    assert launch(kernel, 160) == "size class 0"


@pytest.mark.filterwarnings("ignore:This process .* is multi-threaded")
def test_forked_child_does_not_wait_for_its_parents_jobs(backend_stub, fill):
    launch(fill, 1600)
    backend_stub.may_compile_in_background.clear()
    launch(fill, 160)
    if not (child := os.fork()):
        timeout = threading.Timer(60, os._exit, [1])
        timeout.start()
        wait_for_compilations()
        os._exit(0)
    assert os.waitpid(child, 0)[1] == 0


EXITING_PROGRAM = """
import time
from tegula.runtime import background

class Jobs:
    def run(self, name):
        time.sleep(0.2)
        print(name)

jobs = Jobs()
background._IDLE_SECONDS = 3600
background.postpone_speculative_jobs()
background.submit(jobs.run, "speculative", is_urgent=False)
background.submit(jobs.run, "first", is_urgent=True)
background.submit(jobs.run, "second", is_urgent=True)
"""


def test_exit_finishes_urgent_jobs_and_drops_the_others():
    settings = {"TEGULA_BACKGROUND_COMPILE": "1", "PYTHONPATH": str(Path(tegula.__file__).parents[1])}
    command = [sys.executable, "-c", EXITING_PROGRAM]
    result = subprocess.run(command, env=os.environ | settings, capture_output=True, text=True, timeout=120)
    assert (result.stdout.split(), result.stderr, result.returncode) == (["first", "second"], "", 0)
