"""The overrides of each job of a sweep."""

import math
import re
from collections.abc import Sequence
from itertools import islice, product
from pathlib import Path

from hydra.core.override_parser.types import Glob, RangeSweep

from herl.config.compose import Composer, short_errors
from herl.config.limits import MOST_JOBS
from herl.config.overrides import key_of, parse, quote_path
from herl.errors import require

SWEPT_PATHS = ("start_from", "dataset", "demonstrations.path")
TOO_MANY = f"gives more than {MOST_JOBS:,} jobs, which is the most that a sweep can have."


def expand(composer: Composer, overrides: Sequence[str]) -> list[list[str]]:
    """Every combination of values. The last override varies fastest, and a key's last override counts."""
    from_files = composer.hydra_section(overrides)["sweeper"].get("params") or {}
    written = [f"{key}={values}" for key, values in from_files.items()]
    latest = {key_of(each): each for each in (*written, *overrides)}
    axes = [_values(composer, override) for override in latest.values()]
    varied = " ".join(each for each, axis in zip(latest.values(), axes, strict=True) if len(axis) > 1)
    require(math.prod(map(len, axes)) <= MOST_JOBS, f"{varied} {TOO_MANY}")
    return [list(job) for job in product(*axes)]


def _values(composer: Composer, override: str) -> list[str]:
    key, _, text = override.partition("=")
    is_path = key_of(key) in SWEPT_PATHS and not re.match(r"""['"]|(choice|sort|shuffle)\(""", text)
    if is_path:
        paths = [text] if Path(text).expanduser().exists() else re.split(r",(?![^{]*\})", text)
        return [f"{key}={path}" for path in paths]
    parsed = parse(override if key_of(key) in SWEPT_PATHS else quote_path(override))
    if not parsed.is_sweep_override():
        return [override]
    require(not parsed.is_hydra_override(), f"{override} varies Hydra's own settings, which all jobs share.")
    require(parsed.is_discrete_sweep(), f"herl sweeps grids, so {override} needs a,b,c or range(...).")
    sweep = parsed.value()
    with short_errors(f"{override}: "):
        if isinstance(sweep, RangeSweep):
            require(not list(islice(sweep.range(), MOST_JOBS, MOST_JOBS + 1)), f"{override} {TOO_MANY}")
        options = composer.options(key_of(key))
        values = sweep.filter(options) if isinstance(sweep, Glob) else list(parsed.sweep_string_iterator())
    require(values, f"{override} gives no values, so the sweep would have no jobs.")
    return [f"{key}={value}" for value in values]
