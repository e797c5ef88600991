import json
import os
import shutil
import subprocess
import sys
from ctypes.util import find_library

import gymnasium
import imageio.v2 as imageio
import numpy as np
import pytest
from PIL import Image

import herl
from herl.cli.main import main
from herl.core.seeds import episode_seeds
from tests.toy_envs import Plane


class Drawn(Plane):
    """Frame t is a grey of brightness 10 t. It talks, and does not report success."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 10}  # noqa: RUF012

    def __init__(self, render_mode=None):
        super().__init__()
        self.render_mode = render_mode
        print("from Python")
        os.write(1, b"from a library\n")

    def report(self, action):
        return {}

    def render(self):
        return np.full((16, 24, 3), 10 * self.steps, np.uint8)


@pytest.fixture
def drawn(train, toy):
    gymnasium.register("Drawn-v0", Drawn, max_episode_steps=5)
    yield train(*toy, "env.id=Drawn-v0")
    del gymnasium.registry["Drawn-v0"]


@pytest.fixture
def evaluate(capfd):
    def run(*words):
        capfd.readouterr()
        assert main(["eval", "--json", *map(str, words)]) == 0
        return json.loads(capfd.readouterr().out)

    return run


def test_an_empty_arm_section_changes_no_score(train, toy, evaluate):
    run = train(*toy, "total_steps=4")
    assert evaluate(run, "--episodes=2", "arm=null") == evaluate(run, "--episodes=2")


def test_the_score_is_that_of_a_plain_loop_over_the_runs_own_environment(train, toy, evaluate):
    run = train(*toy, "env.kwargs.tolerance=1.0", "task.max_episode_steps=12")
    policy, env = herl.load_policy(run), gymnasium.make("PointReach-v0", 12, tolerance=1.0)
    rewards, distances = np.zeros((30, 12)), []
    for episode, seed in enumerate(episode_seeds(7, "scoring", 30)):
        observation, _ = env.reset(seed=seed)
        for step in range(12):
            observation, rewards[episode, step], *_ = env.step(policy(observation))
        distances.append(np.linalg.norm(observation["achieved_goal"] - observation["desired_goal"]))

    result = evaluate(run / "policy.pt", "--episodes", 30, "--seed", 7)
    assert result["episodes"] == 30
    assert 0 < result["success_rate"] == pytest.approx(np.mean(rewards[:, -1] == 0))
    assert result["ever_success_rate"] == pytest.approx(np.mean((rewards == 0).any(axis=1)))
    assert result["mean_return"] == pytest.approx(rewards.sum(axis=1).mean())
    assert result["mean_final_distance"] == pytest.approx(np.mean(distances), abs=1e-5)


def test_other_arguments_reach_the_environment_unless_they_change_its_spaces(train, toy, evaluate, capfd):
    run = train(*toy)
    hopeless = evaluate(run, "env.kwargs.tolerance=1e-9", "env.kwargs.max_episode_steps=7", "--episodes", 3)
    assert hopeless["mean_return"] == -7
    assert main(["eval", str(run), "env.kwargs.size=5"]) == 1
    assert "other observations or actions" in capfd.readouterr().err


class SelfTimed(Plane):
    """It keeps its own time limit, and notes its other arguments."""

    built = None

    def __init__(self, max_episode_steps=4, **arguments):
        super().__init__(tolerance=1e-9)
        self.limit, SelfTimed.built = max_episode_steps, arguments

    def step(self, action):
        *outcome, _, info = super().step(action)
        return *outcome, self.steps >= self.limit, info


def test_arguments_are_read_and_passed_on_as_for_training(train, toy, evaluate):
    own = ("env.kwargs.max_episode_steps=9", "env.kwargs.physics={mass:2,drag:3}")
    run = train(*toy, f"env.id={__name__}:SelfTimed", *own)
    assert evaluate(run, "--episodes", 2)["mean_return"] == -9
    changes = ("env.kwargs.max_episode_steps=12", "env.kwargs.physics.mass=5", "env.kwargs.wind=off")
    assert evaluate(run, *changes, "--episodes", 2)["mean_return"] == -12
    assert SelfTimed.built == {"physics": {"mass": 5, "drag": 3}, "wind": "off"}


def test_a_policy_away_from_its_run_keeps_its_time_limit(train, toy, evaluate, tmp_path):
    alone = shutil.copy(train(*toy, "task.max_episode_steps=6") / "policy.pt", tmp_path / "alone.pt")
    assert evaluate(alone, "env.kwargs.tolerance=1e-9", "--episodes", 2)["mean_return"] == -6


def test_json_stays_valid_when_the_environment_prints_and_reports_no_success(drawn, evaluate):
    result = evaluate(drawn, "--episodes", 2)
    assert result["success_rate"] is None
    assert result["success_interval"] is None


def test_a_video_shows_every_state_of_its_episodes(drawn, evaluate, tmp_path):
    for name in ("film.gif", "film.mp4"):
        evaluate(drawn, "--episodes", 4, "--video", tmp_path / "new" / name, "--video-episodes", 2)
        frames = np.array(imageio.mimread(tmp_path / "new" / name))
        assert frames.shape[:3] == (12, 16, 24)
        assert frames[:, 0, 0, 0] == pytest.approx([0, 10, 20, 30, 40, 50] * 2, abs=4)
    with Image.open(tmp_path / "new/film.gif") as gif:
        assert gif.info["duration"] == 100


def test_a_mistake_names_its_fix(train, toy, capfd, monkeypatch, tmp_path):
    run = train(*toy)
    monkeypatch.setitem(sys.modules, "imageio_ffmpeg", None)
    for words, fix in {
        ("--episodes", "0"): "at least 1",
        ("seed=3",): "keys of env.kwargs, arm, task or perturb",
        ("--video", tmp_path / "film.avi"): ".mp4 or .gif",
        ("--video", tmp_path / "film.mp4"): 'pip install ".[video]"',
        ("--video", tmp_path / "film.gif"): "render_modes",
    }.items():
        assert main(["eval", str(run), *map(str, words)]) == 1
        assert fix in capfd.readouterr().err
    assert not list(tmp_path.glob("film*"))


@pytest.mark.skipif(sys.platform != "linux", reason="other systems always have a display")
@pytest.mark.slow
def test_a_robot_is_rendered_without_a_display(train, toy, tmp_path, monkeypatch, capfd):
    run = train(*toy, "env.id=FetchReach-v4", "total_steps=4", "task.max_episode_steps=2")
    words = ["eval", str(run), "--episodes=1", f"--video={tmp_path / 'robot.gif'}"]
    monkeypatch.delenv("DISPLAY", raising=False)
    monkeypatch.delenv("WAYLAND_DISPLAY", raising=False)
    monkeypatch.setenv("MUJOCO_GL", "glfw")
    assert main(words) == 1
    assert "apt-get install libosmesa6" in capfd.readouterr().err

    monkeypatch.delenv("MUJOCO_GL")
    done = subprocess.run([sys.executable, "-m", "herl", *words], capture_output=True, text=True)
    if "cannot draw with egl or osmesa" in done.stderr:
        pytest.skip("neither EGL nor OSMesa is installed")
    assert done.returncode == 0, done.stderr
    assert imageio.mimread(tmp_path / "robot.gif")[0][..., :3].std() > 20


OWN_RENDERER = """
import mujoco
from tests.toy_envs import Plane

class Ball(Plane):
    metadata = {"render_modes": ["rgb_array"]}

    def __init__(self, render_mode=None):
        super().__init__()
        self.render_mode, self.renderer = render_mode, None

    def render(self):
        model = mujoco.MjModel.from_xml_string("<mujoco><worldbody><geom size='1'/></worldbody></mujoco>")
        self.renderer = self.renderer or mujoco.Renderer(model, 16, 16)
        return self.renderer.render()
"""


@pytest.mark.skipif(not (find_library("EGL") or find_library("OSMesa")), reason="needs EGL or OSMesa")
@pytest.mark.slow
def test_a_module_that_has_imported_mujoco_draws_without_a_display(train, toy, tmp_path, monkeypatch):
    (tmp_path / "own_renderer.py").write_text(OWN_RENDERER)
    monkeypatch.syspath_prepend(tmp_path)
    run = train(*toy, "env.id=own_renderer:Ball", "total_steps=4", "task.max_episode_steps=2")
    variables = {
        key: value for key, value in os.environ.items() if not key.endswith(("DISPLAY", "MUJOCO_GL"))
    }
    done = subprocess.run(
        [sys.executable, "-m", "herl", "eval", run, "--episodes=1", f"--video={tmp_path / 'ball.gif'}"],
        env=variables | {"PYTHONPATH": os.pathsep.join(sys.path)},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    assert "Traceback" not in done.stderr
