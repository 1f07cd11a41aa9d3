"""`lit test/lit` tests the tools in build/; `-Dbuild=...` names another directory."""
# ruff: noqa: F821 (lit defines `config` and `lit_config`)

import os
import sys
from pathlib import Path

import lit.formats

root = Path(__file__).resolve().parents[2]
build = Path(lit_config.params.get("build", root / "build")).resolve()
llvm_tools = lit_config.params.get("llvm_tools", "/usr/lib/llvm-22/bin")

config.name = "Tegula"
config.suffixes = [".mlir", ".test"]
config.test_format = lit.formats.ShTest()
config.test_source_root = str(root / "test" / "lit")
config.test_exec_root = str(build / "test" / "lit")
config.environment["PATH"] = os.pathsep.join([str(build / "bin"), llvm_tools, os.environ["PATH"]])
config.substitutions.append(("%{include}", str(root / "include" / "tegula")))
config.substitutions.append(("%{tutorials}", str(root / "python" / "examples" / "tutorials")))
config.substitutions.append(("%{python}", sys.executable))
