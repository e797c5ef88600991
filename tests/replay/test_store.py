import copy
import dataclasses
import tracemalloc

import numpy as np
import pytest
import torch

from herl.errors import InputError
from herl.replay import (
    Episode,
    EpisodeAssembler,
    FunctionTask,
    GoalMixture,
    PrioritizedSampler,
    ReplayBuffer,
    State,
    Step,
)
from tests.replay.worlds import assert_same, filled, line_task, walk


def at(episode, step):
    return State(*(field[step] for field in episode.states))


def stack(states):
    return State(*map(np.stack, zip(*states, strict=True)))


def play(add, plans, steps):
    """Step through one list of episodes per environment, all at once."""
    timelines = [[(each, t) for each in plan for t in range(len(each.reward))] for plan in plans]
    for now in list(zip(*timelines, strict=False))[steps]:
        ends = np.array([t + 1 == len(each.reward) for each, t in now])
        terminated = ends & [each.terminated for each, _ in now]
        after = stack([at(each, t + 1) for each, t in now])
        reward = np.array([each.reward[t] for each, t in now])
        step = Step(after, after, reward, terminated, ends & ~terminated, reward + 1)
        add(stack([at(each, t) for each, t in now]), np.stack([each.action[t] for each, t in now]), step)


PLANS = [
    [walk([0, 1], number=0), walk([5, 4, 3, 2, 1, 0, 1], number=1)],
    [walk([2, 3, 4, 5], goal=[7, 8, 5, 6], number=2, terminated=True), walk([1, 1, 2, 3, 5], number=3)],
]


def buffer_of(episodes):
    buffer = ReplayBuffer(100, line_task())
    buffer.add_episodes(episodes)
    return buffer


def test_interleaved_steps_become_whole_episodes_in_the_order_they_end():
    buffer = ReplayBuffer(100, line_task())
    play(buffer.add_vector_step, PLANS, slice(2))
    assert (len(buffer), buffer.open_rows) == (1, 3)
    play(buffer.add_vector_step, PLANS, slice(2, None))
    assert_same(buffer.export(), buffer_of([PLANS[0][0], PLANS[1][0], PLANS[0][1], PLANS[1][1]]).export())


def test_open_episodes_survive_a_save(tmp_path):
    saved, loaded = ReplayBuffer(100, line_task()), ReplayBuffer(100, line_task())
    play(saved.add_vector_step, PLANS, slice(5))
    saved.save(tmp_path / "buffer")
    loaded.load(tmp_path / "buffer")
    for buffer in saved, loaded:
        play(buffer.add_vector_step, PLANS, slice(5, None))
    assert len(loaded) == 14
    assert_same(loaded.export(), saved.export())


def test_closed_episodes_are_truncated_and_not_joined_to_the_next():
    buffer = ReplayBuffer(100, line_task())
    play(buffer.add_vector_step, PLANS[1:], slice(2))
    buffer.close_open_episodes()
    play(buffer.add_vector_step, PLANS, slice(1))
    first, second = buffer.episodes()
    assert first.states.achieved_goal[:, 0].tolist() == [2, 3, 4]
    assert not first.terminated
    assert second.states.achieved_goal[:, 0].tolist() == [0, 1]


def test_a_collector_can_assemble_episodes_for_a_buffer_elsewhere():
    messages = []
    play(EpisodeAssembler(messages.append).add, PLANS, slice(None))
    assert_same(messages, [[PLANS[0][0]], [PLANS[1][0]], [PLANS[0][1], PLANS[1][1]]])


def test_single_steps_of_two_environments_stay_apart():
    buffer, episodes = ReplayBuffer(100, line_task()), [walk([0, 1, 2]), walk([7, 6, 5], number=1)]
    for t in range(2):
        for env, each in enumerate(episodes):
            before, after = at(each, t)._asdict(), at(each, t + 1)._asdict()
            buffer.add(before, each.action[t], each.reward[t], after, truncated=t == 1, env=env)
    assert_same(buffer.export(), buffer_of(episodes).export())


def test_plain_replay_keeps_dict_observations_dtypes_and_rewards():
    buffer = ReplayBuffer(10, gamma=0.5, n_step=2)
    seen = [{"image": np.full((2, 3), t, np.uint8), "speed": t / 2} for t in range(3)]
    for t, reward in enumerate([3.0, 8.0]):
        buffer.add(seen[t], t + 4, reward, seen[t + 1], terminated=t == 1, extras={"level": "cave"})
    batch = buffer.sample(20)
    image, speed = batch.state.observation["image"], batch.state.observation["speed"]
    assert (image.dtype, image.shape, speed.dtype) == (np.uint8, (20, 2, 3), np.float32)
    assert batch.action.dtype == np.int64
    assert batch.state.desired_goal.shape == (20, 0)
    assert set(zip(batch.action, batch.reward, batch.discount, strict=True)) == {(4, 7, 0), (5, 8, 0)}
    assert set(batch.extras["level"]) == {"cave"}


def test_inputs_are_copied_from_numpy_or_torch_and_never_changed():
    episode = walk([0, 1, 2])
    untouched = copy.deepcopy(episode)
    states = State(*(torch.tensor(field, requires_grad=True) for field in episode.states))
    buffer = buffer_of([episode])
    from_torch = buffer_of([Episode(states, torch.tensor(episode.action), torch.tensor(episode.reward))])
    buffer.sample(8).state.desired_goal[:] = 5
    assert_same(episode, untouched)
    episode.states.observation[:] = 7
    assert_same(buffer.export(), from_torch.export())


def test_old_episodes_leave_whole_and_ids_keep_rising():
    buffer = filled([4, 4, 3], capacity=10)
    assert buffer.ids == range(4, 11)
    assert buffer.read([4, 10]).next_state.observation.tolist() == [[1, 1], [2, 3]]
    with pytest.raises(InputError, match="stored transitions"):
        buffer.read([3])


def test_episodes_of_one_step_fill_a_buffer_that_began_with_long_ones():
    buffer = filled([20] + [1] * 30, capacity=20)
    assert buffer.export().next_state.observation.tolist() == [[number, 1] for number in range(11, 31)]


def test_a_shuffled_export_holds_each_row_once():
    ids = filled([10, 10]).export(shuffle=True).ids.tolist()
    assert ids != sorted(ids) == list(range(20))


def test_clearing_forgets_rows_priorities_pools_and_open_episodes():
    buffer = filled([5], sampler=PrioritizedSampler(), goals=GoalMixture(task=1, min_pool_size=1))
    buffer.update_priorities([0, 1], [50.0, 0.0])
    play(buffer.add_vector_step, PLANS[1:], slice(1))
    buffer.clear()
    assert (len(buffer), buffer.open_rows) == (0, 0)
    buffer.add_episode(walk([0, 1, 2], number=7))
    buffer.update_priorities([0], [50.0])
    batch = buffer.sample(100)
    assert set(batch.state.desired_goal[:, 1]) == {7}
    assert set(batch.weight) == {1}


def test_the_memory_need_is_known_beforehand():
    episode = walk(np.arange(51))
    tracemalloc.start()
    buffer = ReplayBuffer(100_000, line_task())
    buffer.add_episode(episode)
    used, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert ReplayBuffer.bytes_needed(100_000, episode) == pytest.approx(used, rel=0.02)


def test_a_file_holds_only_the_live_rows(tmp_path):
    filled([5], capacity=1_000_000).save(tmp_path / "buffer")
    assert (tmp_path / "buffer").stat().st_size < 10_000


def changed(**changes):
    return dataclasses.replace(walk([0, 1, 2], extras={"count": np.zeros(2, np.uint8)}), **changes)


@pytest.mark.parametrize(
    ("episode", "cause"),
    [
        (changed(action=np.zeros((2, 3))), r"'action' has shape \(2, 3\) .*, but \(2, 1\)"),
        (changed(states=walk([0, 1]).states), r"'observation' has shape \(2, 2\) .*, but \(3, 2\)"),
        (changed(extras={"count": np.zeros(2)}), "'extras.count' has .* dtype float64, but .* uint8"),
        (changed(extras={"count": np.array([None, 1])}), "dtype object"),
        (changed(extras={}), r"missing: \['extras.count'\]"),
        (changed(reward=np.array([0, np.nan])), "'reward' holds NaN"),
        (changed(action=[[0], [1, 2]]), "'action' is not an array"),
        (walk([0]), "no transitions"),
        (walk(np.arange(12), extras={"count": np.zeros(11, np.uint8)}), "longer than the buffer"),
        ({"observation": []}, "Expected an Episode"),
    ],
)
def test_a_bad_episode_is_refused_together_with_its_companions(episode, cause):
    buffer = ReplayBuffer(10, line_task(), sampler=PrioritizedSampler())
    buffer.add_episode(changed())
    before = buffer.state_dict()
    with pytest.raises(InputError, match=cause):
        buffer.add_episodes([changed(), episode])
    assert_same(buffer.state_dict(), before)


def test_a_bad_step_is_refused_and_the_episode_goes_on():
    buffer, episode = ReplayBuffer(2, line_task()), walk([0, 1, 2])
    buffer.add(at(episode, 0), [0.0], -1, at(episode, 1))
    for action, cause in ([np.nan], "'action' holds NaN"), ([1.0, 2.0], "'action' has shape"):
        with pytest.raises(InputError, match=cause):
            buffer.add(at(episode, 1), action, -1, at(episode, 2), truncated=True)
    buffer.add(at(episode, 1), [1.0], -1, at(episode, 2))
    with pytest.raises(InputError, match="longer than the buffer"):
        buffer.add(at(episode, 2), [2.0], -1, at(episode, 0))
    buffer.close_open_episodes()
    assert_same(buffer.export(), buffer_of([episode]).export())


def test_the_number_of_environments_cannot_change_mid_episode():
    buffer = ReplayBuffer(100, line_task())
    play(buffer.add_vector_step, PLANS, slice(2))
    with pytest.raises(InputError, match="Close the open episodes"):
        play(buffer.add_vector_step, PLANS[:1], slice(1))


def test_a_reward_function_for_one_goal_at_a_time_is_named():
    buffer = ReplayBuffer(10, FunctionTask(lambda achieved, goal, _: -np.linalg.norm(achieved - goal)))
    with pytest.raises(InputError, match="one entry per goal"):
        buffer.add_episode(walk([0, 1, 2]))
    assert len(buffer) == 0


def test_sampling_needs_a_finished_episode():
    buffer = ReplayBuffer(100, line_task())
    play(buffer.add_vector_step, PLANS[1:], slice(2))
    with pytest.raises(InputError, match="No episode has ended"):
        buffer.sample(4)


def test_a_bad_file_leaves_the_buffer_as_it_was(tmp_path):
    buffer, path = filled([3]), tmp_path / "buffer"
    before = buffer.state_dict()
    filled([5], capacity=50).save(path)
    with pytest.raises(InputError, match="capacity is 1000 here and 50 there"):
        buffer.load(path)
    path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(InputError, match="cut off"):
        buffer.load(path)
    assert_same(buffer.state_dict(), before)


def test_a_load_that_fails_halfway_is_undone():
    buffer = filled([3], goals=GoalMixture(task=1))
    before = buffer.state_dict()
    with pytest.raises(InputError, match="no task pools"):
        buffer.load_state_dict(filled([5, 5]).state_dict())
    assert_same(buffer.state_dict(), before)


def pairs(buffer):
    batch = buffer.export()
    return list(zip(batch.state.observation.ravel(), batch.next_state.observation.ravel(), strict=True))


def test_a_step_that_begins_elsewhere_keeps_the_last_ones_next_state(capsys):
    buffer = ReplayBuffer(10)
    buffer.add([0.1], 0, 0, [1.1])
    buffer.add(np.float32([1.1]), 0, 0, [2.0])
    for start in 10.0, 20.0:
        buffer.add([start], 0, 0, [start + 1])
    assert capsys.readouterr().err.count("does not begin where the last one ended") == 1
    buffer.close_open_episodes()
    assert pairs(buffer)[2:] == [(10, 11), (20, 21)]
    assert [len(episode.reward) for episode in buffer.episodes()] == [2, 1, 1]


def test_a_gap_in_one_of_several_environments_ends_only_its_episode(capsys):
    buffer, flags = ReplayBuffer(10), np.zeros(2, bool)

    def add(*starts):
        before, after = (State(np.add(starts, step), *np.zeros((2, 2, 0))) for step in (0, 1))
        buffer.add_vector_step(before, np.zeros(2), Step(after, after, np.zeros(2), flags, flags, flags))

    add(0, 10)
    add(1, 20)
    assert "new episode" in capsys.readouterr().err
    assert (pairs(buffer), buffer.open_rows) == ([(10, 11)], 3)


def test_flat_arrays_become_episodes_where_they_join_up():
    buffer, starts = ReplayBuffer(10, gamma=0.5), np.array([0.0, 1, 2, 3, 10, 20, 21])
    ids = buffer.add_transitions(starts, starts, -starts, starts + 1, starts == 1, starts == 2)
    assert pairs(buffer) == list(zip(starts, starts + 1, strict=True))
    assert [len(episode.reward) for episode in buffer.episodes()] == [2, 1, 1, 1, 2]
    assert buffer.read(ids).discount.tolist() == [0.5, 0, 0.5, 0.5, 0.5, 0.5, 0.5]


def test_an_export_loads_as_flat_arrays_with_its_goals():
    first, second = filled([3, 1, 4]), ReplayBuffer(100, line_task())
    batch = first.export()
    second.add_transitions(batch.state._asdict(), batch.action, batch.reward, batch.next_state)
    assert_same(list(second.episodes()), list(first.episodes()))


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"next_state": [1.0, np.inf]}, "'observation' holds NaN or infinity"),
        ({"state": [0.0, 1e39]}, "too large for float32"),
        ({"next_state": [1.0]}, "'observation' has shape"),
        ({"terminated": [0, np.nan]}, "'terminated' must be True or False"),
        ({"truncated": True}, r"'truncated' must be .* shape \(2,\)"),
        ({"priority": [1, 2, 3]}, "one for each transition"),
        ({"priority": [1, np.nan]}, "priority is NaN"),
    ],
)
def test_bad_flat_arrays_are_refused_whole(change, cause):
    buffer = ReplayBuffer(10)
    good = {"state": [0.0, 5.0], "action": [0, 0], "reward": [0, 0], "next_state": [1.0, 6.0]}
    with pytest.raises(InputError, match=cause):
        buffer.add_transitions(**good | change)
    assert len(buffer) == 0


def test_a_tilde_in_a_path_is_the_home_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.setenv("USERPROFILE", str(tmp_path / "home"))
    buffer = filled([])
    filled([5]).save("~/buffer.npz")
    buffer.load("~/buffer.npz")
    assert (len(buffer), [path.name for path in tmp_path.rglob("*")]) == (5, ["home", "buffer.npz"])


def wide(steps, first):
    """An episode with 4 kB in each state."""
    observations = np.arange(first, first + steps + 1, dtype=np.float32)[:, None].repeat(1000, axis=1)
    return Episode(State(observations, *np.zeros((2, steps + 1, 0))), np.zeros(steps), np.zeros(steps))


def test_saving_and_loading_hold_no_second_copy(tmp_path):
    saved, loaded = ReplayBuffer(5000), ReplayBuffer(5000)
    saved.add_episodes(wide(100, 1000 * number) for number in range(70))
    size = ReplayBuffer.bytes_needed(5000, wide(100, 0))
    tracemalloc.start()
    saved.save(tmp_path / "buffer")
    _, saving = tracemalloc.get_traced_memory()
    loaded.load(tmp_path / "buffer")
    _, loading = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert saving < 0.25 * size
    assert loading < 1.25 * size
    assert_same(loaded.state_dict(), saved.state_dict())


def test_a_full_buffer_keeps_its_transitions_while_it_makes_room_for_shorter_episodes():
    buffer, lengths = ReplayBuffer(1000), [500] * 3 + [2] * 200
    for number, length in enumerate(lengths):
        buffer.add_episode(wide(length, 1000 * number))
    expected = np.concatenate([1000 * number + np.arange(length) for number, length in enumerate(lengths)])
    np.testing.assert_array_equal(buffer.export().next_state.observation[:, -1], expected[buffer.ids] + 1)


def test_damage_in_the_middle_of_the_transitions_leaves_the_buffer_as_it_was(tmp_path):
    buffer, path = ReplayBuffer(1000), tmp_path / "buffer"
    buffer.add_episode(wide(900, 0))
    buffer.save(path)
    buffer.add_episode(wide(200, 5))
    before, content = buffer.state_dict(), bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)
    with pytest.raises(InputError, match="buffer is cut off or damaged"):
        buffer.load(path)
    assert_same(buffer.state_dict(), before)
