import tempfile

import pytest

from herl.envs import describe


@pytest.mark.parametrize(
    "id", ["PointMaze_UMaze-v3", pytest.param("AntMaze_UMaze-v5", marks=pytest.mark.slow)]
)
def test_a_maze_leaves_no_temporary_file(id, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    describe(id).blueprint.make().reset()
    assert list(tmp_path.iterdir()) == []
