"""Imports point one way, wherever in a file they stand."""

import ast

from test_package import sources

# From the top down. A module may import its own row and those below it.
ROWS = [
    "__main__ __init__ cli",
    "reports",
    "studies",
    "api catalogue checkup recording",
    "trials",
    "runs",
    "demos",
    "pictures",
    "loop",
    "validation",
    "config",
    "methods",
    "learners",
    "populations",
    "rollout",
    "policies replay",
    "domains",
    "networks",
    "budget optimizer plans squads problems scores scene groups",
    "context schedule",
    "schema registry plugins",
    "import_hook",
    "own_code",
    "files jobs spec spaces seeds sketch noise",
    "findings threads torch_state compiled machine deadline trail errors arrays",
]
RANK = {name: rank for rank, row in enumerate(ROWS) for name in row.split()}


def imports(file):
    """The parts of mahrl that a file names, and the other packages."""
    for node in ast.walk(ast.parse(file.read_text())):
        if isinstance(node, ast.Import):
            yield from (each.name for each in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{each.name}" for each in node.names)


def test_imports_point_down():
    upward = set()
    for path, file in sources().items():
        own = path.removesuffix(".py").split("/")[1]
        for name in imports(file) if file.suffix == ".py" else ():
            top, part, *_ = *name.split("."), "__init__"
            if top == "mahrl" and RANK[part] < RANK[own]:
                upward.add(f"{path} imports {name}")
    assert not upward, "\n".join(sorted(upward))
