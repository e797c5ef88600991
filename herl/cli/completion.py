"""Print a script that completes commands, flags, options and config keys in bash and zsh.

example:
  herl completion > ~/.herl-completion.sh
  echo 'source ~/.herl-completion.sh' >> ~/.bashrc
"""

import argparse
import re
from pathlib import Path

from herl.cli.main import COMMANDS, make_parser


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """It takes none."""


def run(arguments: argparse.Namespace) -> int:
    from herl.config.compose import OPTION_KEYS, Composer
    from herl.config.groups import as_overrides

    with Composer() as composer:
        keys = dict.fromkeys([*as_overrides(composer.compose([]).to_dict()), *OPTION_KEYS])
        options = [f"{key}={option}" for key in (*OPTION_KEYS, "recipe") for option in composer.options(key)]
    cases = {
        "1:*": list(COMMANDS),
        **{f"*:{command}:-*": _flags(command) for command in COMMANDS},
        "*:train:*=*": options,
        "*:train:*": [f"{key}=" for key in keys],
    }
    lines = [f"        {pattern}) words='{' '.join(words)}' ;;" for pattern, words in cases.items()]
    # The words are part of the script, because finding them imports torch, which is too slow for a key press.
    print(Path(__file__).with_name("completion.sh").read_text().replace("@CASES@", "\n".join(lines)), end="")
    return 0


def _flags(command: str) -> list[str]:
    return sorted(set(re.findall(r"--\w[\w-]*", make_parser(command).format_help())))
