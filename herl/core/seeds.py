"""Every random stream of a run, derived from its one seed."""

import zlib
from typing import Literal, get_args

import numpy as np

Purpose = Literal["scoring", "training", "evaluation"]
BAND = 2**29


def derive(seed: int, stream: str) -> int:
    """The seed of a named stream. Adding a stream changes no other."""
    return int(np.random.SeedSequence([seed, zlib.crc32(stream.encode())]).generate_state(1)[0])


def episode_seeds(seed: int, purpose: Purpose, count: int, draw: str = "") -> list[int]:
    """Seeds for `reset`. Each purpose has a range of its own, so scoring never reuses a seed of a run."""
    first = derive(seed, purpose + draw)
    return [get_args(Purpose).index(purpose) * BAND + (first + index) % BAND for index in range(count)]
