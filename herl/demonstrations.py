"""herl's own file of episodes. They hold flat states, and actions in the environment's own units."""

from collections.abc import Iterable
from pathlib import Path

from herl.core import Episode, State, serialization

FORMAT = serialization.Format("demonstrations")


def save_episodes(path: str | Path, episodes: Iterable[Episode]) -> None:
    """Write a file that serves as `demonstrations.path` or as `dataset`."""
    stored = [vars(episode) | {"states": list(episode.states)} for episode in episodes]
    for fields in stored:
        del fields["stranded"]
    serialization.write(path, FORMAT, {"episodes": stored})


def load_episodes(path: str | Path) -> list[Episode]:
    stored = serialization.read(path, FORMAT)["episodes"]
    return [Episode(**fields | {"states": State(*fields["states"])}) for fields in stored]
