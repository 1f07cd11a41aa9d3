"""A test that takes `backend` runs on the executor, on each simulated target and on a GPU if there is one.

`--backends executor,sm_90` picks among them, and `@pytest.mark.backends("sm_90", "gpu")` narrows one test.
"""

import os
import zlib

import numpy as np
import pytest
from harness import BACKENDS, Backend, has_gpu


def pytest_addoption(parser):
    parser.addoption("--backends", default=",".join(BACKENDS), help="a list among %(default)s")


def pytest_configure(config):
    config.addinivalue_line("markers", "backends(*names): the only backends that the test runs on")
    if unknown := set(config.getoption("backends").split(",")) - BACKENDS.keys():
        raise pytest.UsageError(f"no backend is called {unknown.pop()!r}; there are {', '.join(BACKENDS)}")


def pytest_generate_tests(metafunc):
    if "backend" not in metafunc.fixturenames:
        return
    only = metafunc.definition.get_closest_marker("backends")
    chosen = [
        pytest.param(backend, id=backend.name, marks=[pytest.mark.gpu] if backend.is_gpu else [])
        for backend in map(BACKENDS.get, metafunc.config.getoption("backends").split(","))
        if (not only or backend.name in only.args) and (not backend.is_gpu or has_gpu())
    ]
    metafunc.parametrize("backend", chosen)


def pytest_collection_modifyitems(items):
    """Leaves out a test none of whose backends is chosen, rather than showing it as skipped."""
    items[:] = [
        item
        for item in items
        if "backend" not in getattr(item, "fixturenames", ())
        or isinstance(item.callspec.params["backend"], Backend)
    ]


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not has_gpu():
        pytest.skip("needs an NVIDIA GPU")


@pytest.fixture(scope="session", autouse=True)
def settings(tmp_path_factory):
    """An empty cache, the verifier after every pass, checked analyses, and no setting of the caller's."""
    os.environ.update(TEGULA_CHECK_ANALYSES="1", TEGULA_BACKGROUND_COMPILE="0")
    os.environ.update(TEGULA_CACHE_DIR=str(tmp_path_factory.mktemp("cache")), TEGULA_VERIFY="1")
    for name in (
        "TEGULA_SIMULATE",
        "TEGULA_TARGET",
        *(name for name in os.environ if name.startswith("TRITON_")),
    ):
        os.environ.pop(name, None)


@pytest.fixture
def rng(request):
    """Random numbers that differ between tests and repeat between runs and backends."""
    return np.random.default_rng(zlib.crc32(request.node.originalname.encode()))
