"""Print a script that completes commands, flags, options and config keys in bash and zsh.

example:
  herl completion > ~/.herl-completion.sh
  echo 'source ~/.herl-completion.sh' >> ~/.bashrc
"""

import argparse
import re

from herl.cli.main import COMMANDS, make_parser

# The words are part of the script, because finding them imports torch, which is too slow for a key press.
SCRIPT = """\
if [ -n "${ZSH_VERSION-}" ]; then
    autoload -U +X compinit bashcompinit
    type compdef > /dev/null || compinit
    bashcompinit
fi

_herl() {
    local line=${COMP_LINE:0:$COMP_POINT} words= candidate
    local word=${line##* } rest=${line#* }
    case $COMP_CWORD:${rest%% *}:$word in
@CASES@
    esac
    COMPREPLY=()
    for candidate in $words; do
        [[ $candidate == "$word"* ]] || continue
        # Bash, unlike zsh, replaces only what follows an equals sign.
        [[ $word == *=* && -z ${ZSH_VERSION-} && $COMP_WORDBREAKS == *=* ]] && candidate=${candidate#*=}
        COMPREPLY+=("$candidate")
    done
    if [[ ${COMPREPLY[0]-} == *= ]]; then compopt -o nospace 2> /dev/null; fi
    return 0
}
complete -o default -F _herl herl
# zsh has no compopt, and would put a space after KEY=.
[ -z "${ZSH_VERSION-}" ] || complete -o default -o nospace -F _herl herl"""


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
    print(SCRIPT.replace("@CASES@", "\n".join(lines)))
    return 0


def _flags(command: str) -> list[str]:
    return sorted(set(re.findall(r"--\w[\w-]*", make_parser(command).format_help())))
