import pytest

from herl.core.machine import available_cores, free_memory


@pytest.mark.parametrize(
    "files",
    [{"cpu.max": "50000 100000"}, {"cpu/cpu.cfs_quota_us": "100000", "cpu/cpu.cfs_period_us": "100000"}],
)
def test_a_containers_quota_limits_the_cores(tmp_path, files):
    (tmp_path / "cpu").mkdir()
    for name, content in files.items():
        (tmp_path / name).write_text(content)
    assert available_cores(tmp_path) == 1


def test_a_container_without_a_quota_has_every_core(tmp_path):
    (tmp_path / "cpu.max").write_text("max 100000")
    assert available_cores(tmp_path) == available_cores(tmp_path / "absent")


def test_a_containers_limit_bounds_the_free_memory(tmp_path):
    (tmp_path / "memory.max").write_text("1048576\n")
    assert free_memory(tmp_path) == 2**20
