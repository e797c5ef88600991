"""herl relies only on what it declares."""

import ast
import re
import sys
import tomllib
from pathlib import Path

ROOT = Path(__file__).parents[1]
SOURCES = {file: file.read_text() for file in (ROOT / "herl").rglob("*.py")}
DISTRIBUTIONS = {"hydra": "hydra-core", "yaml": "pyyaml"}
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
EXTRAS = PROJECT["optional-dependencies"]


def name_of(requirement):
    return re.match(r"[\w-]+", requirement)[0].lower().replace("_", "-")


def packages_of(extra):
    """The names that an extra lists, also through the other extras that it includes."""
    for requirement in EXTRAS[extra]:
        if included := re.fullmatch(r"herl\[(.+)\]", requirement):
            for each in included[1].split(","):
                yield from packages_of(each)
        else:
            yield name_of(requirement)


def test_every_imported_package_is_declared():
    extras = [each for name in EXTRAS.keys() - {"dev", "ci"} for each in EXTRAS[name]]
    declared = {name_of(each) for each in PROJECT["dependencies"] + extras}
    modules = set()
    for node in (node for text in SOURCES.values() for node in ast.walk(ast.parse(text))):
        if isinstance(node, ast.Import):
            modules |= {each.name for each in node.names}
        elif isinstance(node, ast.ImportFrom):
            modules.add(node.module)
    packages = {each.partition(".")[0] for each in modules} - sys.stdlib_module_names - {"herl"}
    assert {DISTRIBUTIONS.get(each, each.replace("_", "-")) for each in packages} - declared == set()


def test_the_lock_file_pins_what_ci_asks_for():
    pinned = {name_of(line) for line in (ROOT / "dev.lock").read_text().splitlines()}
    asked = {*map(name_of, PROJECT["dependencies"]), *packages_of("ci")}
    # .ci/run pins torch itself, since its build differs between machines.
    assert asked - pinned == {"torch"}
