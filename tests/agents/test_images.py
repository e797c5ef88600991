import numpy as np
import pytest
import torch
from torch import nn

from herl.agents.images import BORDER, ImageEncoder, shifted
from herl.core.spec import Entry
from herl.core.types import Episode, State
from herl.replay import GoalMixture, ReplayBuffer


def what_the_network_gets(images, symbols=0):
    """[B, C, H, W] from images [B, ...]."""
    encoder = ImageEncoder(
        Entry((), images.shape[1:], is_image=True, symbols=symbols), 8, 0, lambda *size: nn.Flatten()
    )
    return encoder(images.flatten(1).float()).reshape(len(images), -1, encoder.height, encoder.width)


@pytest.mark.parametrize(
    "arrange",
    [
        lambda images: images,
        lambda images: images.permute(0, 2, 3, 1),
        lambda images: images.reshape(-1, 2, 3, 8, 10).permute(0, 1, 3, 4, 2),
    ],
    ids=["channels first", "channels last", "stacked frames"],
)
def test_every_order_of_axes_gives_the_same_channels(arrange):
    images = torch.randint(256, (2, 6, 8, 10), generator=torch.Generator().manual_seed(0))
    torch.testing.assert_close(what_the_network_gets(arrange(images)), (images - 128) / 64)


def test_symbols_become_one_hot():
    seen = what_the_network_gets(torch.tensor([[[0, 2], [1, 1]]]), symbols=3)
    assert seen[0].tolist() == [[[1, 0], [0, 0]], [[0, 0], [1, 1]], [[0, 1], [0, 0]]]


def test_a_shift_keeps_every_pixel_and_takes_every_place():
    images = torch.arange(6.0).reshape(1, 2, 3, 1).repeat(200, 1, 1, 1)
    moved = shifted(images, 1, torch.Generator().manual_seed(0))
    assert torch.equal(moved[moved != BORDER], images.flatten())
    assert len(moved.unique(dim=0)) == 9
    assert torch.equal(shifted(images, 1, None)[:, 1:-1, 1:-1], images)


def test_pixels_are_stored_once_as_bytes_and_come_back_whole():
    random = np.random.default_rng(0)
    observation = np.column_stack([random.normal(size=11), random.integers(256, size=(11, 999))]).astype(
        np.float32
    )
    episode = Episode(
        State(observation, np.zeros((11, 1)), np.zeros((11, 1))), np.zeros((10, 1)), np.zeros(10)
    )
    pixels = {"observation": [slice(1, 1000)]}
    assert 999 < ReplayBuffer.bytes_needed(10_000, episode, pixels) / 10_000 < 1400
    buffer = ReplayBuffer(100, goals=GoalMixture(original=1), pixels=pixels)
    buffer.add_episodes([episode])
    batch = buffer.sample(20)
    np.testing.assert_array_equal(batch.state.observation, observation[batch.ids])
    np.testing.assert_array_equal(batch.next_state.observation, observation[batch.ids + 1])
