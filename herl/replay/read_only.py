"""A buffer that holds a dataset, as a checkpoint sees it."""

import zlib
from collections.abc import Iterable
from dataclasses import dataclass

from herl.core.types import Episode, StateDict
from herl.errors import require
from herl.replay.buffer import ReplayBuffer


def checksum(episodes: Iterable[Episode]) -> int:
    total = 0
    for episode in episodes:
        for values in (*episode.states, episode.action):
            total = zlib.crc32(values.tobytes(), total)
    return total


@dataclass
class ReadOnly:
    """Saves a buffer's random streams and priorities. A checksum stands in for its episodes."""

    buffer: ReplayBuffer
    checksum: int

    def state_dict(self) -> StateDict:
        return self.buffer.state_dict(copy=False) | {"store": self.checksum}

    def load_state_dict(self, state: StateDict) -> None:
        require(
            state["store"] == self.checksum,
            "The dataset is not the one that this run began with. Give that one as dataset=PATH, or train "
            "on the new one with start_from instead of resume.",
        )
        self.buffer.load_state_dict(state | {"store": self.buffer.state_dict(copy=False)["store"]})
