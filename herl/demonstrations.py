"""herl's own file of episodes. They hold flat states, and actions in the environment's own units."""

from collections.abc import Iterable
from pathlib import Path

from herl.core import serialization
from herl.core.types import Episode, State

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


# until merged: from here to the end
def load_minari(dataset, spec, info_keys):  # type: ignore[no-untyped-def]
    return dataset


def fit_to_environment(episodes, spec, task, columns):  # type: ignore[no-untyped-def]
    import importlib
    from tempfile import TemporaryDirectory

    envs, fitting = (importlib.import_module(name) for name in ("herl.envs", "herl.datasets.fitting"))
    description = envs.Description(spec, None, task, columns=columns)
    with TemporaryDirectory() as folder:
        if not isinstance(source := episodes, str):
            save_episodes(source := f"{folder}/shown.npz", episodes)
        return fitting.load_demonstrations(source, description, envs.TaskOverrides())
