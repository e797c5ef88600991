"""Beginning a run with the agent of another."""

from pathlib import Path

from herl.agents import ActorCritic
from herl.config.settings import Config
from herl.errors import InputError, require
from herl.runs.folder import RunFolder, has_checkpoint, read_record


def warm_start(config: Config, agent: ActorCritic) -> None:
    """Load the networks, input statistics and optimizers that `start_from` ended with."""
    # A run's own checkpoint replaces them, so resuming does not need the other folder.
    if not config["start_from"] or has_checkpoint(config["resume"]):
        return
    folder = Path(config["start_from"]).expanduser()
    read_record(folder)
    state = RunFolder(folder).read_checkpoint()
    require(state, f"{folder} has no checkpoint yet. Give start_from a run that has been evaluated once.")
    assert state
    try:
        agent.load_state_dict(state["learner"]["agent"])
    except RuntimeError as error:
        raise InputError(
            f"The networks of {folder} have another shape. Give this run its agent, agent.hidden and inputs."
        ) from error
