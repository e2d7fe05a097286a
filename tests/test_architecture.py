import ast

import pytest
from kit import ROOT

SHARED = {"console", "errors", "specs", "startup", "usercode"}


@pytest.mark.parametrize(
    "folder, allowed",
    [
        ("networks", SHARED),
        ("envs", SHARED),
        ("agents", SHARED | {"networks"}),
        (
            "training",
            SHARED
            | {"agents", "envs", "networks", "config", "registry", "results", "settings", "__version__"},
        ),
    ],
)
def test_imports_run_one_way(folder, allowed):
    found = set()
    for path in (ROOT / folder).rglob("*.py"):
        depth = len(path.relative_to(ROOT).parts)
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom) and node.level == depth:
                found |= {node.module.split(".")[0]} if node.module else {name.name for name in node.names}
    assert found and found <= allowed
