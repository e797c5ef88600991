import itertools
import pkgutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import yaml

from herl import replay
from herl.errors import InputError
from herl.structure import Reflection, Symmetry
from tests.replay.worlds import assert_same, filled, walk

ROOT = Path(__file__).parents[2]
GROUPS = ("sampler", "window", "selector")
OPTIONS = {
    # Presets that only inherit from another file need Hydra to be read.
    group: sorted(path for path in (ROOT / "configs" / group).iterdir() if "_target_" in path.read_text())
    for group in (*GROUPS, "goals")
}


def build(path):
    values = yaml.safe_load(path.read_text())
    target = values.pop("_target_")
    return target and pkgutil.resolve_name(target)(**values)


def train(buffer, numbers):
    batches = []
    for number in numbers:
        random = np.random.default_rng(number)
        buffer.add_episode(walk(random.integers(5, size=random.integers(2, 12)), goal=2, number=number))
        batches.append(buffer.sample(9, 2))
        buffer.update_priorities(batches[-1].ids, batches[-1].reward)
    return batches


@pytest.mark.parametrize("sequence", [None, replay.Sequences(4, 1)], ids=["rows", "sequences"])
@pytest.mark.parametrize(
    ("number", "paths"),
    list(enumerate(itertools.product(*(OPTIONS[group] for group in GROUPS)))),
    ids=lambda value: "-".join(path.stem for path in value) if isinstance(value, tuple) else "",
)
def test_a_reloaded_buffer_draws_the_same_batches_bit_for_bit(number, paths, sequence, tmp_path):
    def make(seed):
        goals = OPTIONS["goals"]
        return filled(
            [],
            capacity=40,
            n_step=1 + number % 3,
            goals=build(goals[number % len(goals)]),
            second_goals=replay.GoalMixture(task=1, desired=1, jitter=0.1, min_pool_size=20),
            relay=replay.Relay([0, 1]),
            symmetries=[Symmetry(Reflection.of(2, [1]), Reflection.of(2, [0]), Reflection.of(1, [0]))],
            sequence=sequence,
            seed=seed,
            **{group: build(path) for group, path in zip(GROUPS, paths, strict=True)},
        )

    original, loaded = make(seed=1), make(seed=2)
    train(original, range(12))
    original.save(tmp_path / "buffer")
    loaded.load(tmp_path / "buffer")
    batches = train(loaded, range(12, 20))
    assert_same(batches, train(original, range(12, 20)))
    assert loaded.metrics() == original.metrics()
    last, shape = batches[-1], (2, 9, 4) if sequence else (2, 9)
    for values in *last.state, *last.next_state, last.action, last.reward, last.discount, last.weight:
        assert (values.dtype, values.shape[: len(shape)]) == (np.float32, shape)


def test_looking_at_the_buffer_does_not_change_later_batches():
    def make():
        return filled(
            [5, 5], selector=replay.CurriculumSelector(growth=1), window=replay.RecentWindow(0.99, 1)
        )

    watched, alone = make(), make()
    watched.sample_unselected(50), watched.metrics(), watched.export(shuffle=True), watched.state_dict()
    assert_same(train(watched, range(3)), train(alone, range(3)))


def test_the_seed_decides_the_batches():
    first, again, other = (filled([50], seed=seed).sample(20).ids.tolist() for seed in (1, 1, 2))
    assert first == again != other


@pytest.mark.parametrize(
    "stage",
    [
        {"goals": replay.GoalMixture(future=1)},
        {"sampler": replay.EnergySampler()},
        {"selector": replay.CurriculumSelector()},
        {"relay": replay.Relay([0])},
    ],
)
def test_stages_that_work_on_goals_are_refused_without_a_task(stage):
    with pytest.raises(InputError, match="this task has none"):
        replay.ReplayBuffer(10, **stage)


def test_a_stage_serves_one_purpose():
    sampler = replay.PrioritizedSampler()
    with pytest.raises(InputError, match="in use already"):
        filled([], sampler=sampler, actor_sampler=sampler)
    with pytest.raises(InputError, match=r"must derive from herl\.replay\.Window"):
        filled([], window=replay.Sampler())


def run(*arguments):
    code = f"import sys; sys.modules.update(torch=None, gymnasium=None, hydra=None); {'; '.join(arguments)}"
    done = subprocess.run([sys.executable, "-c", code], cwd=ROOT, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.slow
def test_the_bit_flipping_example_is_solved_with_numpy_alone_and_only_with_hindsight():
    output = run("from examples.bit_flipping_dqn import train", "print(train(12, True), train(12, False))")
    with_hindsight, without = map(float, output.split()[-2:])
    assert with_hindsight >= 0.9
    assert without <= 0.3


def test_the_collectors_example_fills_one_buffer_from_several_processes():
    output = run("from examples.collectors import main", "main()")
    assert "400 transitions from collectors [0, 1]" in output


def test_the_example_stages_do_what_they_say():
    from examples.own_stage import LateRows, halfway_goal

    goals = replay.GoalMixture(custom=1, strategy=halfway_goal)
    batch = filled([8], sampler=LateRows(tries=50), goals=goals).sample(20)
    assert batch.ids.mean() > 6.5
    batch = filled([8], goals=replay.GoalMixture(custom=1, strategy=halfway_goal)).sample(100)
    assert set(batch.state.desired_goal[batch.ids == 2, 0]) == {5}
