"""Delay, noise and physics against what a plain environment does."""

from contextlib import closing
from copy import copy
from functools import cache
from types import SimpleNamespace

import gymnasium
import mujoco
import numpy as np
import pytest

from herl.envs import TaskOverrides, describe
from herl.envs.perturbations import POWERS, Perturbations, RandomPhysics, make_perturbed_env
from herl.errors import InputError
from tests.discrete_envs import Corridor
from tests.toy_envs import PointReach, box

SLIDER = """
<mujoco><option timestep="0.01"/><worldbody>
  <geom type="plane" size="5 5 1" friction="0.2"/>
  <body pos="0 0 0.1">
    <joint name="x" type="slide" axis="1 0 0"/><joint type="slide" axis="0 0 1"/>
    <geom type="sphere" size="0.1" mass="2" friction="0.2"/>
  </body>
</worldbody><actuator><motor joint="x" gear="20"/></actuator></mujoco>
"""


class Slider(gymnasium.Env):
    """A force of 20 N pushes 2 kg for a second, against a friction of 0.2. It observes its speed."""

    action_space, observation_space = box(1, 1), box(1)

    def __init__(self, model=None):
        self.model = model or mujoco.MjModel.from_xml_string(SLIDER)
        self.data = mujoco.MjData(self.model)

    def reset(self, *, seed=None, options=None):
        mujoco.mj_resetData(self.model, self.data)
        return self.data.qvel[:1].copy(), {}

    def step(self, action):
        self.data.ctrl[:] = action
        mujoco.mj_step(self.model, self.data, 100)
        return self.data.qvel[:1].copy(), 0.0, False, False, {}


@cache
def described(env, limit):
    return describe(env, overrides=TaskOverrides(max_episode_steps=limit))


def play(description, actions, seeds=(0,), backend="gymnasium", workers=0, **settings):
    """The first states, and a step for each action. All environments get the same actions."""
    perturb = Perturbations(**settings)
    with closing(make_perturbed_env(description, len(seeds), perturb, backend, workers=workers)) as envs:
        first, steps = envs.reset(seeds), []
        for action in actions:
            envs.send(np.tile(action, (len(seeds), 1)))
            steps.append(envs.receive())
    return first, steps


def moves(first, steps):
    """[T, N, G]"""
    starts = [first, *(step.start for step in steps)]
    return np.array([step.reached[1] - start[1] for step, start in zip(steps, starts, strict=False)])


def test_actions_arrive_late_and_never_in_the_next_episode():
    actions = np.arange(1, 9)[:, None] * np.full(3, 0.01)
    moved = moves(*play(described(PointReach, 4), actions, action_delay=2))[:, 0, 0]
    assert moved / PointReach.speed == pytest.approx([0, 0, 0.01, 0.02, 0, 0, 0.05, 0.06])


def test_a_range_is_drawn_from_in_each_episode_by_its_seed_alone():
    def delays(seeds):
        moved = moves(*play(described(PointReach, 4), np.full((120, 3), 0.1), seeds, action_delay=(1, 3)))
        return (moved[:, -1, 0] == 0).reshape(-1, 4).sum(1).tolist()

    assert set(delays([5])) == {1, 2, 3}
    assert delays([5]) == delays([9, 5]) != delays([6])


def test_action_noise_has_its_std():
    moved = moves(*play(described(PointReach, 4), np.zeros((200, 3)), action_noise=0.1)) / PointReach.speed
    assert (moved.mean(), moved.std()) == pytest.approx((0, 0.1), abs=0.012)


def test_noise_on_a_discrete_action_is_the_chance_of_a_random_one():
    moved = moves(*play(described(Corridor, 1), [[-1, 1, -1]] * 400, action_noise=0.6))
    # Two of the three actions move, unless they meet one of the ends of eight cells.
    assert moved.any(-1).mean() == pytest.approx(0.6 * 2 / 3 * 7 / 8, abs=0.07)
    with pytest.raises(InputError, match="Set it to at most 1"):
        play(described(Corridor, 1), [], action_noise=2.0)


def test_observation_noise_reaches_the_policy_but_not_the_outcome():
    actions = np.random.default_rng(0).uniform(-1, 1, (200, 3))
    (first, plain), (seen, noisy) = (
        play(described(PointReach, 4), actions, observation_noise=s) for s in (0, 0.5)
    )
    assert (first.observation != seen.observation).all()
    for true, step in zip(plain, noisy, strict=True):
        np.testing.assert_equal(
            (true.reached, true.reward, true.success), (step.reached, step.reward, step.success)
        )
    errors = np.array([step.start for step in noisy]) - np.array([step.start for step in plain])
    assert errors.std((0, 2, 3)) == pytest.approx([0.5, 0.5, 0], abs=0.05)


def test_one_hot_entries_get_no_noise():
    first, _ = play(described(Corridor, 1), [], observation_noise=0.5)
    assert set(np.unique(first)) == {0, 1}


def speeds(episodes=1, **settings):
    return [
        step.reached.observation[0, 0]
        for step in play(described(Slider, 1), [[1.0]] * episodes, **settings)[1]
    ]


@pytest.mark.parametrize(
    ("settings", "acceleration"),
    [
        ({}, 20 / 2 - 0.2 * 9.81),
        ({"mass": 2.0}, 20 / 4 - 0.2 * 9.81),
        ({"friction": 2.0}, 20 / 2 - 0.4 * 9.81),
        ({"actuator_gain": 0.5, "friction": 0.5}, 10 / 2 - 0.1 * 9.81),
    ],
)
def test_the_physics_follow_newton_in_every_episode(settings, acceleration):
    assert speeds(3, **settings) == pytest.approx([acceleration] * 3, rel=0.06)


@pytest.mark.parametrize("workers", [0, pytest.param(1, marks=pytest.mark.slow)])
def test_physics_are_drawn_anew_by_the_seed(workers):
    drawn = speeds(10, mass=(1.0, 2.0))
    assert len(set(drawn)) == 10
    assert 2.9 < min(drawn) < max(drawn) < 8.2
    assert speeds(10, mass=(1.0, 2.0), workers=workers) == drawn


def test_what_follows_from_the_masses_is_what_mujoco_would_derive():
    model = copy(described("HandReach-v3", 3).template.model)
    RandomPhysics("Hand", Perturbations(mass=3.0), lambda: [model]).begin_episode()
    derived = copy(model)
    mujoco.mj_setConst(derived, mujoco.MjData(derived))
    for field in POWERS["mass"]:
        np.testing.assert_allclose(getattr(model, field), getattr(derived, field), rtol=1e-6, err_msg=field)


def test_the_direct_back_end_draws_and_applies_the_same_physics():
    description = described("HandReach-v3", 3)

    def path(backend, **settings):
        steps = play(description, np.full((6, 20), 0.5), (1, 2), backend, **settings)[1]
        return np.array([step.reached.observation for step in steps])

    settings = {"mass": (1.0, 3.0), "friction": 0.5, "actuator_gain": (0.2, 0.8)}
    direct = path("direct", **settings)
    np.testing.assert_allclose(direct, path("gymnasium", **settings), atol=1e-4)
    assert np.abs(direct - path("direct")).max((0, 2)).min() > 0.1


def test_a_live_instance_gets_its_model_back():
    env = Slider()
    (step,) = play(described(env, 1), [[1.0]], mass=2.0)[1]
    assert step.reached.observation[0, 0] < 4
    assert env.model.body_mass[1] == 2


def test_physics_that_cannot_be_perturbed_are_refused():
    with pytest.raises(InputError, match=r"holds no MuJoCo simulation\. Leave out perturb\.mass"):
        play(described(PointReach, 4), [], mass=2.0)
    idle = Slider(mujoco.MjModel.from_xml_string(SLIDER.replace('<motor joint="x" gear="20"/>', "")))
    with pytest.raises(InputError, match=r"Leave out perturb\.actuator_gain"):
        play(described(idle, 1), [], actuator_gain=2.0)
    shared = mujoco.MjModel.from_xml_string(SLIDER)
    with pytest.raises(InputError, match="share one MuJoCo model"):
        play(described(lambda: Slider(shared), 1), [], seeds=(0, 1), mass=2.0)


RAIL = """
<mujoco><option gravity="0 0 0"/>
<extension><plugin plugin="mujoco.pid"/></extension>
<worldbody><body>
  <joint name="x" type="slide" axis="1 0 0" {joint}/><geom size="0.1" mass="2"/>
</body></worldbody>
<tendon><fixed name="rope" {tendon}><joint joint="x" coef="1"/></fixed></tendon>
<actuator>{actuator}</actuator></mujoco>
"""
MUSCLE = '<muscle name="drive" joint="x" lengthrange="-1 1" timeconst="1e-3 1e-3"/>'


def acceleration(actuator, joint="", tendon="", **settings):
    """Of 2 kg at rest on a rail, with a control of 1."""
    model = mujoco.MjModel.from_xml_string(RAIL.format(actuator=actuator, joint=joint, tendon=tendon))
    if settings:
        RandomPhysics("Rail", Perturbations(**settings), lambda: [model]).begin_episode()
    data = mujoco.MjData(model)
    data.ctrl[:], data.act[:] = 1, 1
    mujoco.mj_forward(model, data)
    return data.qacc[0]


@pytest.mark.parametrize(
    ("actuator", "limits", "expected"),
    [
        ('<position joint="x" kp="8"/>', {}, 4),
        ('<position joint="x" kp="100" forcerange="-6 6"/>', {}, 3),
        ('<position joint="x" kp="100"/>', {"joint": 'actuatorfrcrange="-6 6"'}, 3),
        (
            '<motor tendon="rope" gear="1"/>',
            {"tendon": 'actuatorfrclimited="true" actuatorfrcrange="-0.2 0.2"'},
            0.1,
        ),
        ('<velocity joint="x" kv="8"/>', {}, 4),
        ('<intvelocity joint="x" kp="8" actrange="-2 2"/>', {}, 4),
        ('<cylinder joint="x" area="3" bias="1 0 0"/>', {}, 2),
    ],
)
def test_half_the_gain_gives_half_the_force(actuator, limits, expected):
    assert acceleration(actuator, **limits) == pytest.approx(expected)
    assert acceleration(actuator, **limits, actuator_gain=0.5) == pytest.approx(expected / 2)


@pytest.mark.parametrize(
    ("kind", "actuator"),
    [
        ("dcmotor", '<dcmotor name="drive" joint="x" motorconst="0.5" resistance="2"/>'),
        (
            "plugin",
            '<plugin name="drive" joint="x" plugin="mujoco.pid"><config key="kp" value="9"/></plugin>',
        ),
        ("muscle", MUSCLE),
        ("user", '<general name="drive" joint="x" biastype="user"/>'),
    ],
)
def test_an_actuator_without_a_single_gain_is_refused_by_name(kind, actuator):
    with pytest.raises(InputError, match=rf"the {kind} actuator 'drive'.*Leave out perturb\.actuator_gain"):
        acceleration(actuator, actuator_gain=0.5)


@pytest.mark.parametrize(
    ("actuator", "armature"),
    [
        ('<motor joint="x"/>', {"joint": 'armature="3"'}),
        ('<motor joint="x"/>', {"tendon": 'armature="3"'}),
        ('<motor joint="x" armature="3"/>', {}),
        ('<motor tendon="rope" armature="3"/>', {}),
        (MUSCLE, {}),
    ],
)
def test_twice_the_mass_halves_the_acceleration(actuator, armature):
    plain = acceleration(actuator, **armature)
    assert plain == pytest.approx(1 / 5) or (actuator == MUSCLE and plain < -1)
    assert acceleration(actuator, **armature, mass=2.0) == pytest.approx(plain / 2)


class NestedSlider(Slider):
    """Keeps its simulation as dm_control does, and nearer to hand a model that it never steps."""

    model = property(lambda self: self.world["physics"].data.ptr.model)
    data = property(lambda self: self.world["physics"].data.ptr)

    def __init__(self):
        self.scratch = Slider().model
        self.world = {"physics": SimpleNamespace(data=SimpleNamespace(ptr=Slider().data))}


def test_the_model_that_is_stepped_is_perturbed_wherever_it_is_kept():
    (step,) = play(described(NestedSlider, 1), [[1.0]], mass=2.0)[1]
    assert step.reached.observation[0, 0] == pytest.approx(20 / 4 - 0.2 * 9.81, rel=0.06)


def test_each_camera_environment_gets_the_physics_of_the_stock_task_under_its_own_factor(monkeypatch):
    blind = SimpleNamespace(frame=lambda data: np.zeros((32, 32, 3), np.uint8))
    monkeypatch.setattr("herl.envs.camera.fetch._camera", lambda task, size: blind)

    def path(id, **settings):
        steps = play(described(id, 5), [[1.0, 0, 0, 0]] * 3, (0, 1), **settings)[1]
        return np.array([step.reached.achieved_goal for step in steps])

    heavy = path("FetchReachCamera-v0", mass=(20.0, 50.0))
    np.testing.assert_allclose(heavy, path("FetchReach-v4", mass=(20.0, 50.0)), atol=1e-7)
    plain = path("FetchReachCamera-v0")
    np.testing.assert_allclose(plain, path("FetchReach-v4"), atol=1e-7)
    assert np.abs(heavy - plain).max() > 1e-4
