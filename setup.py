"""Builds the extension module with CMake. All else about the package is in pyproject.toml."""

import os
import platform
import shutil
import subprocess
import sys
from importlib import metadata
from pathlib import Path

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

ROOT = Path(__file__).parent.resolve()
# The module needs the C library of the system that built it, zlib, and nothing else.
PLATFORM = f"manylinux_{platform.libc_ver()[1].replace('.', '_')}_{platform.machine()}"
TOOLS = {
    "ninja": "ninja-build",
    "ld.lld-22": "lld-22",
    "mlir-tblgen-22": "mlir-22-tools",
}
LIBRARIES = "libmlir-22-dev llvm-22-dev libdlpack-dev libzstd-dev zlib1g-dev python3-dev"


def copy_licences(folder):
    """These have to accompany the binary. The other projects in it share our own."""
    folder.mkdir(exist_ok=True)
    shutil.copy("/usr/share/doc/libzstd-dev/copyright", folder / "zstd")
    shutil.copy(
        next(f for f in metadata.files("pybind11") if f.name == "LICENSE").locate(), folder / "pybind11"
    )


class BuildWithCMake(build_ext):
    def run(self):
        # In a checkout's own environment, `make` has the module in place already.
        if not self.editable_mode or not self.is_checkout_environment():
            super().run()

    def is_checkout_environment(self):
        return Path(sys.prefix).resolve() == (ROOT / ".venv").resolve()

    def configure(self, build):
        for variable, compiler in {"CC": "gcc", "CXX": "g++"}.items():
            os.environ.setdefault(variable, shutil.which(f"{compiler}-16") or compiler)
        if subprocess.run([ROOT / "third_party" / "check-toolchain", os.environ["CXX"]]).returncode:
            sys.exit(1)
        if missing := [package for tool, package in TOOLS.items() if not shutil.which(tool)]:
            sys.exit(f"Tegula's build needs these Debian packages: {' '.join(missing)} {LIBRARIES}")
        settings = {
            "Python_EXECUTABLE": sys.executable,
            "TEGULA_PACKAGE_DIR": build,
            "BUILD_TESTING": "OFF",
        }
        definitions = [f"-D{name}={value}" for name, value in settings.items()]
        command = ["cmake", "--fresh", "--preset", "default", "-S", ROOT, "-B", build, *definitions]
        if subprocess.run(command).returncode:
            sys.exit(f"Tegula's build needs these Debian packages: {LIBRARIES}")

    def build_extension(self, extension):
        build, built_in = ROOT / "build", ROOT / "python" / "tegula"
        if not self.is_checkout_environment() or not (build / "build.ninja").exists():
            build = built_in = Path(self.build_temp).resolve()
            self.configure(build)
        subprocess.run(["cmake", "--build", build, "--target", "TegulaPython"], check=True)
        module = Path(self.get_ext_fullpath(extension.name))
        module.parent.mkdir(parents=True, exist_ok=True)
        subprocess.run(["strip", "-o", module, built_in / module.name], check=True)
        copy_licences(module.parent / "licenses")


setup(
    ext_modules=[Extension("tegula._C", sources=[])],
    cmdclass={"build_ext": BuildWithCMake},
    options={"build": {"build_base": "build/setuptools"}, "bdist_wheel": {"plat_name": PLATFORM}},
)
