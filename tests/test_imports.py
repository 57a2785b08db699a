"""Imports point one way, wherever in a file they stand."""

import ast
import graphlib
import subprocess
import sys
from collections import Counter

from test_package import sources

from mahrl.registry import CATALOGUE

# From the top down. A module may import its own row and those below it.
ROWS = [
    "__main__ __init__ cli",
    "reports",
    "studies",
    "api",
    "evaluation",
    "runs",
    "demos",
    "rendering",
    "loop",
    "training",
    "config",
    "methods",
    "learners",
    "methods.base",
    "populations",
    "rollout",
    "policies replay",
    "domains",
    "networks",
    "optimizer plans groups jobs schema registry core",
    "system",
    "errors core.arrays",
]
RANK = {name: rank for rank, row in enumerate(ROWS) for name in row.split()}


MODULES = {
    path.removesuffix(".py").replace("/", ".").removesuffix(".__init__"): file
    for path, file in sources().items()
    if file.suffix == ".py"
}


def imports(node):
    """The modules of mahrl that running the code may import."""
    if isinstance(node, ast.ImportFrom) and node.module in MODULES:
        for each in node.names:
            yield name if (name := f"{node.module}.{each.name}") in MODULES else node.module
    elif not (isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING"):
        for child in ast.iter_child_nodes(node):
            yield from imports(child)


GRAPH = {name: set(imports(ast.parse(file.read_text()))) for name, file in MODULES.items()}


def rank(module):
    _, *parts = module.split(".")
    return RANK.get(".".join(parts[:2])) or RANK[parts[0] if parts else "__init__"]


def test_imports_point_down():
    assert not [f"{a} imports {b}" for a in GRAPH for b in GRAPH[a] if rank(b) < rank(a)]


def test_no_modules_import_each_other_in_a_circle():
    assert len(list(graphlib.TopologicalSorter(GRAPH).static_order())) == len(MODULES)


def test_a_name_of_an_algorithm_denotes_one_class():
    classes = Counter(
        node.name.lower()
        for file in MODULES.values()
        for node in ast.parse(file.read_text()).body
        if isinstance(node, ast.ClassDef)
    )
    assert not [name for name in CATALOGUE["method"] if classes[name] != 1]


def test_a_config_is_checked_without_torch_or_numba():
    code = "import sys; from mahrl import registry as r; "
    code += "[r.find(kind, name) for kind, names in r.CATALOGUE.items() for name in names]; "
    code += "print({'torch', 'numba'} & sys.modules.keys())"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
