"""Write the manual's reference pages from the code.

    python docs/make_reference.py

The description of a key or a field is its attribute docstring, or its entry under `Args:` or `Attributes:`
in the docstring of its class.
"""

import argparse
import ast
import inspect
import json
import re
from collections.abc import Callable, Iterable, Iterator
from itertools import pairwise
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

import herl
from herl import demonstrations, structure
from herl.agents import Agent
from herl.api.train import Result
from herl.cli.main import COMMANDS, make_parser
from herl.config.compose import OPTION_KEYS, Composer
from herl.config.groups import packaged_options
from herl.config.keys import RunSettings
from herl.config.schema import TARGET, keys_of, locate
from herl.config.settings import SECTIONS
from herl.core.ranges import GREATEST
from herl.evaluation.rollout import Score
from herl.replay import Episode, ReplayBuffer
from herl.training.callbacks import Run

DOCS = Path(__file__).parent
NOTICE = "<!-- Written by make_reference.py from the code. Do not edit it here. -->"
KINDS = {"integer": "integer", "number": "number", "boolean": "flag", "string": "text", "object": "dict"}
BOUNDS = {"minimum": "≥", "exclusiveMinimum": ">", "maximum": "≤", "exclusiveMaximum": "<"}
RUN_MEMBERS = "env_steps updates seconds status run_dir agent policy metrics log stop"
BUFFER_METHODS = "add add_transitions add_episodes sample update_priorities expand episodes save load"


def descriptions(owner: type) -> dict[str, str]:
    """By name, from the class and those that it derives from."""
    found = {}
    for kind in (each for each in reversed(owner.__mro__) if each.__module__.startswith("herl.")):
        definition = ast.parse(inspect.getsource(kind)).body[0]
        found |= arguments(ast.get_docstring(definition) or "")
        for field, text in pairwise(definition.body):
            if isinstance(field, ast.AnnAssign) and isinstance(text, ast.Expr):
                found[field.target.id] = text.value.value
    return found


def arguments(docstring: str) -> dict[str, str]:
    return dict(re.findall(r"^    (\w+): (.*(?:\n        .*)*)", docstring, re.MULTILINE))


def prose(documented: Any) -> str:
    """The docstring, up to its first section."""
    return as_markdown(re.split(r"^\w+:$", inspect.getdoc(documented), flags=re.MULTILINE)[0])


def as_markdown(text: str) -> str:
    return re.sub(r"docs/([\w-]+\.md)(#[\w-]+)?", link, " ".join(text.split()))


def link(path: re.Match) -> str:
    title = (DOCS / path[1]).read_text(encoding="utf-8").split("# ")[1].splitlines()[0]
    return f"[{title}]({path[1]}{path[2] or ''})"


def table(header: Iterable[str], rows: Iterable[Iterable[str]]) -> str:
    head, *body = (f"| {' | '.join(row)} |" for row in (header, *rows))
    return "\n".join([head, "|---" * head.count(" |") + "|", *body])


def listing(meanings: dict[str, str]) -> str:
    return "\n".join(f"- `{name}`: {as_markdown(text)}" for name, text in meanings.items())


def in_words(schema: dict[str, Any]) -> str:
    """The values that a JSON schema allows."""
    if "anyOf" in schema:
        return " or ".join(in_words(each) for each in schema["anyOf"] if each.get("type") != "null")
    if "enum" in schema:
        return ", ".join(f"`{each}`" for each in schema["enum"])
    if schema.get("type") == "array":
        return "list"
    bounds = [
        f"{sign}{'2^128' if schema[name] == 2**128 else format(schema[name], ',')}"
        for name, sign in BOUNDS.items()
        if abs(schema.get(name, GREATEST)) not in (GREATEST, float("inf"))
    ]
    return f"{KINDS.get(schema.get('type'), 'code')} {', '.join(bounds)}".strip()


def shown(value: Any) -> str:
    return value or "null" if isinstance(value, str) else json.dumps(value, separators=",:")


def cells(owner: type, name: str) -> tuple[str, str, str]:
    """The values, the default and the meaning of a key."""
    key, meaning = keys_of(owner)[name], descriptions(owner).get(name)
    assert meaning, f"{owner.__name__} does not describe {name}."
    values = in_words(TypeAdapter(key.annotation).json_schema())
    return values, f"`{shown(key.default)}`", re.sub(r"\bNone\b", "`null`", as_markdown(meaning))


def key_table(section: str, owner: type) -> str:
    rows = [(f"`{section}.{name}`".replace("`.", "`"), *cells(owner, name)) for name in keys_of(owner)]
    return table(("Key", "Values", "Default", "Meaning"), rows)


def agent_rows() -> Iterator[tuple[str, ...]]:
    agents = {option: locate(values[TARGET], {}) for option, values in packaged_options("agent").items()}
    agents = {"ddpg": agents.pop("ddpg"), **agents}
    for name in dict.fromkeys(name for owner in agents.values() for name in keys_of(owner)):
        found = {f"`{each}`": cells(owner, name) for each, owner in agents.items() if name in keys_of(owner)}
        values, usual, meaning = next(iter(found.values()))
        others: dict[str, list[str]] = {}
        for option, (_, default, _) in found.items():
            if default != usual:
                others.setdefault(default, []).append(option)
        defaults = [usual, *(f"{default} for {', '.join(options)}" for default, options in others.items())]
        lacking = [f"`{option}`" for option in agents if f"`{option}`" not in found]
        if len(lacking) > len(found):
            meaning += f" Only for {', '.join(found)}."
        elif lacking:
            meaning += f" Not for {', '.join(lacking)}."
        yield f"`agent.{name}`", values, "; ".join(defaults), meaning


def stages() -> Iterator[str]:
    """Each class of stage once, under the name of the first option that has it."""
    for group in ("goals", "sampler", "window", "selector", "curriculum"):
        yield f"### {group}"
        options = packaged_options(group)
        for target in dict.fromkeys(values.get(TARGET) for values in options.values()):
            if not target or not keys_of(owner := locate(target, {})):
                continue
            name = next(option for option, values in options.items() if values.get(TARGET) == target)
            defaults = {key: shown(each.default) for key, each in keys_of(owner).items()}
            if meanings := descriptions(owner):
                yield listing({f"{group}.{key}={value}": meanings[key] for key, value in defaults.items()})
            else:
                keys = ", ".join(f"`{key}={value}`" for key, value in defaults.items())
                yield f"**`{group}={name}`.** {prose(owner)} Its keys are {keys}."
        if group in ("goals", "selector"):
            rows = [(f"`{name}`", as_overrides(values)) for name, values in options.items()]
            yield table(("Option", "Sets"), [row for row in rows if row[1]])


def as_overrides(option: dict[str, Any]) -> str:
    """What the option's own file sets, after the name of any other option that it builds on."""
    bases = [f"as `{each}`" for each in option.get("defaults", ()) if each != "_self_"]
    keys = [f"`{key}={shown(value)}`" for key, value in option.items() if key not in (TARGET, "defaults")]
    return ", ".join([*bases, *keys])


def keys_page() -> Iterator[str]:
    yield "# Keys"
    yield (
        "These are the defaults, before a preset or the automatic recipe changes any. `herl train --cfg` "
        "prints those of a preset. A key of the kind *code* names a function of yours, as in "
        "`'task.reward={_target_:my_module.reward,_partial_:true}'`."
    )
    yield "## Groups"
    with Composer() as composer:
        groups: dict[str, list[str]] = {}
        for group in ("recipe", *OPTION_KEYS):
            options = ", ".join(f"`{option}`" for option in sorted(composer.options(group)))
            groups.setdefault(options, []).append(f"`{group}`")
    yield table(("Group", "Options"), [(", ".join(names), options) for options, names in groups.items()])
    yield (
        "By default a run has `agent=ddpg`, `goals=mixed`, `sampler=uniform` and `window=all`. "
        "`actor_goals` and `actor_sampler` give the actor batches of its own. With `second_goals`, the "
        "critic also learns each transition under a second goal, so that it sees unreachable goals."
    )
    yield from ("## The run", key_table("", RunSettings))
    yield from ("## agent", table(("Key", "Values", "Default", "Meaning"), agent_rows()))
    for section, owner in SECTIONS.items():
        yield from (f"## {section}", key_table(section, owner))
    yield "## Replay stages"
    yield from stages()


def commands_page() -> Iterator[str]:
    yield "# Commands"
    yield "`RUN` is a run's folder, or a policy's file in it. `herl COMMAND --help` also has examples."
    for command in COMMANDS:
        parser = make_parser(command)
        yield from (f"## herl {command}", as_markdown(parser.description.split("\n\nexample")[0]))
        actions = [each for each in parser._actions[1:] if each.help not in (None, argparse.SUPPRESS)]
        yield listing({usage(each): each.help for each in actions})


def usage(action: argparse.Action) -> str:
    words = [
        ", ".join(action.option_strings),
        action.metavar or ("" if action.option_strings else action.dest),
    ]
    return " ".join([*words, "|".join(action.choices or ())]).strip().replace("  ", " ")


def signature(function: Callable) -> str:
    parameters = inspect.signature(function).parameters.values()
    plain = [each.replace(annotation=each.empty) for each in parameters if each.name != "self"]
    return f"{function.__name__}{inspect.Signature(plain)}"


def members(owner: type, names: Iterable[str] = ()) -> str:
    """The public fields, properties and methods, or those that are named."""
    meanings, others = {}, []
    for name in names or dict.fromkeys([*inspect.get_annotations(owner), *vars(owner)]):
        member = getattr(owner, name, None)
        is_method = inspect.isfunction(member)
        if name.startswith("_"):
            continue
        if (is_method or isinstance(member, property)) and member.__doc__:
            meanings[signature(member) if is_method else name] = prose(member)
        elif name in descriptions(owner):
            meanings[name] = descriptions(owner)[name]
        else:
            others.append(f"`{signature(member) if is_method else name}`")
    rest = f"- {'Also ' if meanings else ''}{', '.join(others)}" if others else ""
    return f"{listing(meanings)}\n{rest}".strip()


def python_page() -> Iterator[str]:
    yield "# Python"
    yield "A mistake raises a `herl.errors.HerlError` that names its cause and its fix."
    for function, returned in (herl.train, Result), (herl.evaluate, Score), (herl.load_policy, None):
        yield from (f"## herl.{function.__name__}", f"`{signature(function)}`", prose(function))
        yield listing(arguments(inspect.getdoc(function)))
        if returned:
            yield from (f"**`{returned.__name__}`.** {prose(returned)}", members(returned))
    yield from ("## Callbacks", members(herl.Callback), prose(Run), members(Run, RUN_MEMBERS.split()))
    yield "## Describing a task"
    yield "These classes are in `herl.structure`."
    for owner in (structure.TaskStructure, structure.Symmetry, structure.Servos, structure.Body):
        yield from (f"**`{owner.__name__}`.** {prose(owner)}", members(owner))
    yield f"**`Reflection.{signature(structure.Reflection.of)}`.** {prose(structure.Reflection.of)}"
    yield from ("## Agents", prose(Agent), members(Agent))
    yield from ("## The replay buffer", prose(ReplayBuffer), members(ReplayBuffer, BUFFER_METHODS.split()))
    yield "## Episode files"
    yield f"`herl.demonstrations.{signature(demonstrations.save_episodes)}`"
    yield from (
        prose(demonstrations.save_episodes),
        f"**`herl.replay.Episode`.** {prose(Episode)}",
        members(Episode),
    )


def current_pages() -> dict[Path, str]:
    pages = {"keys.md": keys_page(), "commands.md": commands_page(), "python.md": python_page()}
    return {DOCS / name: "\n\n".join([NOTICE, *filter(None, parts)]) + "\n" for name, parts in pages.items()}


if __name__ == "__main__":
    for page, text in current_pages().items():
        page.write_text(text, encoding="utf-8")
