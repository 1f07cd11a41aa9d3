"""Which assembler is used, and the errors for unsupported assemblers and drivers."""

import pytest
from mock_cuda import GPU0, DeviceArray

from tegula.errors import AssemblerError, DriverError
from tegula.runtime import toolchain


@pytest.fixture
def install_assemblers(tmp_path, monkeypatch):
    """Makes the search find only programs that report the given versions, and returns their paths."""

    def install(*versions):
        paths = [tmp_path / str(index) / "bin" / "ptxas" for index in range(len(versions))]
        for path, version in zip(paths, versions, strict=True):
            path.parent.mkdir(parents=True)
            path.write_text(f"#!/bin/sh\necho 'release {version.rpartition('.')[0]}, V{version}'\n")
            path.chmod(0o755)
        monkeypatch.setattr(toolchain, "_find_files", toolchain._find_files.__wrapped__)
        monkeypatch.setattr(toolchain, "_list_toolkit_roots", lambda: [path.parents[1] for path in paths])
        return list(map(str, paths))

    monkeypatch.delenv("TEGULA_PTXAS", raising=False)
    return install


def test_newest_supported_assembler_is_used(install_assemblers):
    paths = install_assemblers("12.9.86", "13.2.86", "13.10.5", "13.10.41", "14.0.1", "damaged")
    assert toolchain.find_ptxas() == paths[3]


def test_unsupported_assemblers_are_named(install_assemblers, monkeypatch):
    old, usable, _ = install_assemblers("11.8.89", "12.8.93", "damaged")
    with pytest.raises(AssemblerError, match=r"needs ptxas 13, .*V11\.8\.89.*V12\.8\.93.*unknown version"):
        toolchain.find_ptxas()
    monkeypatch.setenv("TEGULA_PTXAS", old)
    with pytest.raises(AssemblerError, match=r"\(V11\.8\.89\), which is older than 12\.8"):
        toolchain.find_ptxas()
    monkeypatch.setenv("TEGULA_PTXAS", usable)
    assert toolchain.find_ptxas() == usable


def test_old_driver_is_named(mock, compiler, fill):
    mock.driver_version = 12080
    with pytest.raises(DriverError, match=r"supports only CUDA 12\.8, .*V13\..*install driver 580"):
        fill[(1,)](DeviceArray(GPU0), 1)
    assert mock.loads == 0
