"""The package's modules import each other in one direction only."""

import ast
import graphlib
from pathlib import Path

import tegula

ROOT = Path(tegula.__file__).parent
LAYERS = ["_C", "errors", "imports", "language", "frontend", "compiler", "runtime"]
"""Each may import those before it. All other modules come after these."""


def get_module_name(path):
    return ".".join(path.relative_to(ROOT.parent).with_suffix("").parts).removesuffix(".__init__")


MODULES = {get_module_name(path): path for path in ROOT.rglob("*.py")}


def list_imports(node):
    """Tegula's modules that are imported under `node`, in functions too, unless only for annotations."""
    if isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING":
        return
    if isinstance(node, ast.Import):
        yield from (alias.name for alias in node.names if alias.name in MODULES)
    elif isinstance(node, ast.ImportFrom) and node.module in MODULES:
        for name in (f"{node.module}.{alias.name}" for alias in node.names):
            yield name if name in MODULES or name == "tegula._C" else node.module
    for child in ast.iter_child_nodes(node):
        yield from list_imports(child)


IMPORTS = {name: set(list_imports(ast.parse(path.read_text()))) for name, path in MODULES.items()}


def get_layer(module):
    package = module.partition(".")[2].partition(".")[0]
    return LAYERS.index(package) if package in LAYERS else len(LAYERS)


def test_no_module_imports_a_higher_layer():
    pairs = [(module, imported) for module, imports in IMPORTS.items() for imported in imports]
    assert ("tegula.runtime.jit", "tegula.frontend") in pairs
    assert [pair for pair in pairs if get_layer(pair[0]) < get_layer(pair[1])] == []


def test_there_is_no_import_cycle():
    assert set(graphlib.TopologicalSorter(IMPORTS).static_order()) >= MODULES.keys()
