import subprocess
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tensorboard.plugins.hparams.metadata import parse_session_start_info_plugin_data

from herl.runs.progress import read_progress
from herl.training.logging.tensorboard import BLUE, ORANGE, MapView


def events(run):
    return EventAccumulator(str(run)).Reload()


def test_tensorboard_gets_the_settings_and_a_map_of_goals_for_each_evaluation(train, toy):
    board = events(train(*toy, "selector=cher", "replay.n_step=2"))
    (content,) = board.PluginTagToContent("hparams").values()
    settings = parse_session_start_info_plugin_data(content).hparams
    assert (settings["selector"].string_value, settings["replay.n_step"].number_value) == ("cher", 2)
    assert [image.step for image in board.Images("eval/success_map")] == [200, 400]


def test_a_map_puts_goals_where_they_are():
    wanted, chosen = np.tile([-1.0, 7, -1], (5, 1)), np.tile([1.0, 7, 1], (5, 1))
    view = MapView(np.concatenate([wanted, chosen]), margin=0.5)
    first = view.draw([(wanted, BLUE, None), (chosen, ORANGE, None)])
    middle = len(first) // 2
    lower_left, upper_right = (
        first[middle:, :middle].min(axis=(0, 1)),
        first[:middle, middle:].min(axis=(0, 1)),
    )
    assert (lower_left.argmax(), upper_right.argmax()) == (2, 0)
    assert (view.draw([(wanted, BLUE, None)])[:middle] == 1).all()


def test_a_video_reaches_tensorboard_when_it_is_due(train, toy, monkeypatch):
    def film(command, **_):
        file = Path(next(word for word in command if word.startswith("--video=")).partition("=")[2])
        file.parent.mkdir()
        Image.new("RGB", (4, 4)).save(file)
        return subprocess.CompletedProcess(command, 0)

    monkeypatch.setattr("herl.training.logging.tensorboard.subprocess", type("Module", (), {"run": film}))
    run = train(*toy, "films.every=300")
    (image,) = events(run).Images("eval/film")
    assert (image.step, image.encoded_image_string) == (400, (run / "films/400.gif").read_bytes())


@pytest.mark.slow
def test_a_video_that_fails_warns_once_and_the_run_goes_on(train, toy, capsys):
    run = train(*toy, "films.every=200")
    assert capsys.readouterr().err.count("cannot draw itself") == 1
    assert read_progress(run)[-1]["env_steps"] == 400


def test_the_console_pools_every_figure_over_the_same_episodes(train, toy, capsys):
    first, second, _ = read_progress(train(*toy, "total_steps=600", "stop_at_success=null"))
    line = next(each for each in capsys.readouterr().out.splitlines() if each.startswith("step       400"))
    words = line.split()
    assert words[words.index("of") + 1] == "4"
    for name in ("success", "distance", "return"):
        pooled = (first[f"eval_{name}"] + second[f"eval_{name}"]) / 2
        assert float(words[words.index(name) + 1]) == pytest.approx(pooled, abs=0.006)
