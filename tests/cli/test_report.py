"""Seeing why a policy fails: the report, replaying an episode, the console and TensorBoard."""

import csv
import re

import numpy as np
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import herl
from herl.cli.main import main
from herl.evaluation import rollout


def test_the_table_has_the_episodes_of_evaluate_and_each_can_be_replayed(train, toy, tmp_path):
    run = train(*toy, name="<b>run")
    assert main(["eval", str(run), "--episodes=12", f"--report={tmp_path / 'out'}"]) == 0
    rows = list(csv.DictReader((tmp_path / "out/episodes.csv").read_text().splitlines()))
    score = herl.evaluate(run, episodes=12)
    assert [int(row["success"]) for row in rows] == score.success.tolist()
    assert [float(row["goal_1"]) for row in rows] == pytest.approx([each.goal[1] for each in score.outcomes])
    (again,) = herl.evaluate(run, replay=[int(rows[5]["seed"])]).outcomes
    np.testing.assert_array_equal(again.path, score.outcomes[5].path)
    page = (tmp_path / "out/index.html").read_text("utf-8")
    assert ("&lt;b&gt;run" in page, "There are no videos" in page, "http" in page) == (True, True, False)
    assert page.count(", seed ") == 4 * 12 + len({row["outcome"] for row in rows})


def test_a_report_on_episodes_that_all_diverge_at_once_names_the_cause(
    train, toy, tmp_path, monkeypatch, capsys
):
    run, play = train(*toy), rollout.play

    def diverging(*arguments, **options):
        return (each._replace(episode=None) for each in play(*arguments, **options))

    monkeypatch.setattr(rollout, "play", diverging)
    assert main(["eval", str(run), "--episodes=2", f"--report={tmp_path / 'out'}"]) != 0
    assert "diverged in every episode's first step" in capsys.readouterr().err


@pytest.mark.slow
def test_each_kind_of_episode_has_a_video(train, toy, tmp_path):
    run = train(*toy, "env.id=FetchReach-v4", "task.max_episode_steps=5")
    assert main(["eval", str(run), "--episodes=4", f"--report={tmp_path / 'out'}"]) == 0
    videos = re.findall(r'<img src="(.*?)"', (tmp_path / "out/index.html").read_text("utf-8"))
    assert videos
    assert all((tmp_path / "out" / each).stat().st_size > 10_000 for each in videos)


def test_a_run_shows_a_pooled_success_a_map_and_its_failures(train, toy, capsys):
    run, said = train(*toy), capsys.readouterr().out
    assert re.findall(r"success \S+ of (\d+) +distance", said) == ["2", "6"]
    assert "The failures among 4 episodes" in said
    assert [image.step for image in EventAccumulator(str(run)).Reload().Images("eval/success_map")] == [
        200,
        400,
    ]
