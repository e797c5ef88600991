"""How a checkpoint holds a buffer without its episodes."""

import zlib
from collections.abc import Iterable

from herl.core.types import Episode, StateDict
from herl.errors import require
from herl.replay.buffer import ReplayBuffer


class ReadOnly:
    """Saves a buffer that holds these `episodes` for good, with their checksum in place of the store."""

    def __init__(self, buffer: ReplayBuffer, episodes: Iterable[Episode]) -> None:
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
