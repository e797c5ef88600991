"""The grammar of an override: Hydra's, except that a path needs no quotes."""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override, Quote, QuotedString
from hydra.errors import HydraException

from herl.errors import InputError, require

PATH_KEYS = (
    *("run_dir", "resume", "start_from", "dataset", "demonstrations.path"),
    *("hydra.run.dir", "hydra.sweep.dir", "hydra.sweep.subdir"),
)


def key_of(override: str) -> str:
    return override.partition("=")[0].lstrip("+~")


def is_set(key: str, overrides: Sequence[str], otherwise: bool = False) -> bool:
    """Whether the last override of this key gives it a value. `otherwise` holds if there is none."""
    given = [each for each in overrides if key_of(each) == key]
    return not (given[-1].endswith("=null") or given[-1].startswith("~")) if given else otherwise


def escaped(value: Any) -> Any:
    """With `${...}` in its texts marked as text, and not an interpolation."""
    if isinstance(value, dict):
        return {key: escaped(each) for key, each in value.items()}
    if isinstance(value, list):
        return [escaped(each) for each in value]
    return re.sub(r"(\\*)\$\{", r"\1\1\\${", value) if isinstance(value, str) else value


def quote(text: str) -> str:
    return QuotedString(text, Quote.single).with_quotes()


def quote_path(override: str) -> str:
    """The override with its value in quotes, if that is a path."""
    key, equals, value = override.partition("=")
    if not equals or key_of(key) not in PATH_KEYS or value == "null" or value.startswith(("'", '"')):
        return override
    require(value, f"{key}= is empty. Give it a path, or leave it out.")
    return f"{key}={quote(value)}"


@lru_cache
def parse(override: str) -> Override:
    require(
        key_of(override) and ("=" in override or override.startswith("~")),
        f"'{override}' is not an override. Write KEY=VALUE, such as env=fetch_push.",
    )
    try:
        return OverridesParser.create().parse_overrides([override])[0]
    except HydraException as error:
        reason = " ".join(str(error).partition("\nSee https")[0].split())
        raise InputError(
            f"Cannot read {override!r}: {reason.rstrip('.')}. Text with punctuation needs quotes inside the "
            f"shell's own, as in \"{key_of(override)}='TEXT'\"."
        ) from None
