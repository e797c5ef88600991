"""herl relies only on what it declares."""

import ast
import re
import sys
import tomllib
from pathlib import Path

ROOT = Path(__file__).parents[1]
SOURCES = {file: file.read_text() for file in (ROOT / "herl").rglob("*.py")}
DISTRIBUTIONS = {"hydra": "hydra-core", "yaml": "pyyaml"}


def test_every_imported_package_is_declared():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = [
        each for name, listed in project["optional-dependencies"].items() if name != "dev" for each in listed
    ]
    declared = {re.match(r"[\w-]+", each)[0] for each in project["dependencies"] + extras}
    modules = set()
    for node in (node for text in SOURCES.values() for node in ast.walk(ast.parse(text))):
        if isinstance(node, ast.Import):
            modules |= {each.name for each in node.names}
        elif isinstance(node, ast.ImportFrom):
            modules.add(node.module)
    packages = {each.partition(".")[0] for each in modules} - sys.stdlib_module_names - {"herl"}
    assert {DISTRIBUTIONS.get(each, each.replace("_", "-")) for each in packages} - declared == set()
