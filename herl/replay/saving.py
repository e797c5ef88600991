"""The file format of a saved buffer, and how a checkpoint holds a buffer without its episodes."""

import zlib
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING

from herl.core.serialization import Format
from herl.core.types import Episode, StateDict
from herl.errors import require

if TYPE_CHECKING:
    from herl.replay.buffer import ReplayBuffer


def _from_1(state: StateDict) -> None:
    """Version 2 may hold `Pieces`, and the priorities of open episodes. Neither is required."""


FORMAT = Format("replay buffer", [_from_1])


def require_same_setup(state: StateDict, own: StateDict) -> None:
    """Refuse the state of a buffer whose capacity or classes of stages differ from `own`."""
    require(isinstance(state, Mapping) and "setup" in state, "This is not the state of a replay buffer.")
    saved = state["setup"]
    differences = [
        f"{name} is {own.get(name)} here and {saved.get(name)} there"
        for name in sorted(saved.keys() | own.keys())
        if saved.get(name) != own.get(name)
    ]
    require(not differences, f"The saved buffer differs: {'; '.join(differences)}. Build this one alike.")


class ReadOnly:
    """Saves a buffer that holds these `episodes` for good, with their checksum in place of the store."""

    def __init__(self, buffer: "ReplayBuffer", episodes: Iterable[Episode]) -> None:
        self.buffer, self.checksum = buffer, 0
        for episode in episodes:
            for values in (*episode.states, episode.action):
                self.checksum = zlib.crc32(values.tobytes(), self.checksum)

    def state_dict(self) -> StateDict:
        return self.buffer.state_dict(copy=False) | {"store": self.checksum}

    def load_state_dict(self, state: StateDict) -> None:
        require(
            state["store"] == self.checksum,
            "The dataset is not the one that this run began with. Give that one as dataset=PATH, or train "
            "on the new one with start_from instead of resume.",
        )
        self.buffer.load_state_dict(state | {"store": self.buffer.state_dict(copy=False)["store"]})
