"""docs/configuration.md lists exactly the options, keys and defaults that exist."""

from docs.make_reference import PAGE, current_page
from herl.config.compose import OPTION_KEYS, Composer


def test_the_tables_of_keys_are_current():
    assert PAGE.read_text(encoding="utf-8") == current_page(), "Run: python docs/make_reference.py"


def test_the_groups_and_their_options():
    lines = PAGE.read_text(encoding="utf-8").split("## Groups\n")[1].split("\n## ")[0].splitlines()
    rows = [line.replace("`", "").split(" | ") for line in lines if line.startswith("| `")]
    listed = {group: sorted(row[1].split(", ")) for row in rows for group in row[0][2:].split(", ")}
    with Composer() as composer:
        assert listed == {group: sorted(composer.options(group)) for group in ("recipe", *OPTION_KEYS)}
