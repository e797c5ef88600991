"""Write the tables of keys in configuration.md from the code.

    python docs/make_reference.py

A key's description is its attribute docstring, or its entry under `Args:` or `Attributes:` in the
docstring of its class.
"""

import ast
import inspect
import json
import re
from itertools import pairwise
from pathlib import Path

from pydantic import TypeAdapter

from herl.config.groups import packaged_options
from herl.config.keys import RunSettings
from herl.config.schema import TARGET, keys_of, locate
from herl.config.settings import SECTIONS
from herl.core.ranges import GREATEST

PAGE = Path(__file__).with_name("configuration.md")
KINDS = {"integer": "whole number", "number": "number", "boolean": "flag", "string": "text", "object": "dict"}
BOUNDS = {"minimum": "≥", "exclusiveMinimum": ">", "maximum": "≤", "exclusiveMaximum": "<"}


def descriptions(owner):
    """By key, from the class and those that it derives from."""
    found = {}
    for kind in (each for each in reversed(owner.__mro__) if each.__module__.startswith("herl.")):
        definition = ast.parse(inspect.getsource(kind)).body[0]
        docstring = ast.get_docstring(definition) or ""
        found |= dict(re.findall(r"^    (\w+): (.*(?:\n        .*)*)", docstring, re.MULTILINE))
        for field, text in pairwise(definition.body):
            if isinstance(field, ast.AnnAssign) and isinstance(text, ast.Expr):
                found[field.target.id] = text.value.value
    return {name: as_markdown(text) for name, text in found.items()}


def as_markdown(text):
    text = re.sub(r"\bNone\b", "`null`", " ".join(text.split())).replace("|", r"\|")
    return re.sub(r"docs/((\w+)\.md(#[\w-]+)?)", r"[\2](\1)", text)


def in_words(schema):
    """The values that a JSON schema allows."""
    if "anyOf" in schema:
        return ", or ".join(in_words(each) for each in schema["anyOf"] if each.get("type") != "null")
    if "enum" in schema:
        return ", ".join(f"`{each}`" for each in schema["enum"])
    if schema.get("type") == "array":
        return f"list, each a {in_words(schema['items'])}" if "items" in schema else "a range `[a,b]`"
    bounds = [
        f"{sign} {'2^128' if schema[name] == 2**128 else format(schema[name], ',')}"
        for name, sign in BOUNDS.items()
        if abs(schema.get(name, GREATEST)) not in (GREATEST, float("inf"))
    ]
    return f"{KINDS.get(schema.get('type'), 'code')} {', '.join(bounds)}".strip()


def cells(dotted, owner, name):
    """The values, the default and the meaning of a key."""
    key = keys_of(owner)[name]
    default = key.default if isinstance(key.default, str) else json.dumps(key.default)
    meaning = descriptions(owner).get(name)
    assert meaning, f"{owner.__name__} does not describe {dotted}."
    values = in_words(TypeAdapter(key.annotation).json_schema()).replace("each a text", "each a name")
    return values, f"`{default or 'null'}`", meaning


def key_rows():
    yield from (("Key", "Values", "Default", "Meaning"), ("---",) * 4)
    for section, owner in {"": RunSettings, **SECTIONS}.items():
        # The keys of `task` are explained in environments.md.
        for name in keys_of(owner) if section != "task" else ():
            dotted = f"{section}.{name}".removeprefix(".")
            yield f"`{dotted}`", *cells(dotted, owner, name)


def agent_rows():
    yield from (("Key", "Agents", "Values", "Default", "Meaning"), ("---",) * 5)
    agents = {option: locate(values[TARGET], {}) for option, values in packaged_options("agent").items()}
    agents = {"ddpg": agents.pop("ddpg"), **agents}
    for name in dict.fromkeys(name for owner in agents.values() for name in keys_of(owner)):
        found = {
            f"`{option}`": cells(f"agent.{name}", owner, name)
            for option, owner in agents.items()
            if name in keys_of(owner)
        }
        # Two agents may use one name for different things.
        for values, meaning in dict.fromkeys((values, meaning) for values, _, meaning in found.values()):
            by_default = {}
            for option, (its_values, default, its_meaning) in found.items():
                if (its_values, its_meaning) == (values, meaning):
                    by_default.setdefault(default, []).append(option)
            users = [option for option in found if any(option in each for each in by_default.values())]
            usual, *others = by_default
            defaults = [usual, *(f"{other} for {', '.join(by_default[other])}" for other in others)]
            shown = "all" if len(users) == len(agents) else ", ".join(users)
            yield f"`agent.{name}`", shown, values, "; ".join(defaults), meaning


def current_page():
    """The page with both tables as the code has them now."""
    text = PAGE.read_text(encoding="utf-8")
    for heading, rows in ("Keys", key_rows()), ("Agent keys", agent_rows()):
        table = re.compile(r"(^\|.*\n)+", re.MULTILINE).search(text, text.index(f"\n## {heading}\n"))
        lines = "".join(f"| {' | '.join(row)} |\n" for row in rows)
        text = text[: table.start()] + lines + text[table.end() :]
    return text


if __name__ == "__main__":
    PAGE.write_text(current_page(), encoding="utf-8")
