import os
import zipfile

import numpy as np
import pytest

from herl.core import serialization
from herl.errors import InputError


def rename_step(state):
    state["steps"] = state.pop("step")


def scale_steps(state, factor):
    state["steps"] *= factor


CHECKPOINT = serialization.Format("checkpoint", [print])


@pytest.fixture
def path(tmp_path):
    serialization.write(tmp_path / "file", CHECKPOINT, {"weights": np.arange(100.0), "step": 7})
    return tmp_path / "file"


def test_nested_values_come_back_as_they_were(path):
    plain = {"none": None, "list": [1, 2.5, "text", [True]], 3: (np.inf, {}), "array": {"array": 0}}
    plain["random"] = np.random.default_rng(0).bit_generator.state
    arrays = [np.arange(6, dtype=np.uint8).reshape(2, 3).T, np.zeros((0, 4), np.float32), np.array(True)]
    serialization.write(path, CHECKPOINT, {"plain": plain, "arrays": arrays, "scalar": np.float32(0.5)})
    state = serialization.read(path, CHECKPOINT)
    assert (state["plain"], state["scalar"]) == (plain, 0.5)
    for found, expected in zip(state["arrays"], arrays, strict=True):
        np.testing.assert_array_equal(found, expected, strict=True)
        assert found.flags.writeable


@pytest.mark.parametrize("value", [object(), np.array([{}]), {1.5: 0}])
def test_what_would_need_pickle_is_refused_by_name(path, value):
    with pytest.raises(InputError, match=r"state\.agent\[1\]"):
        serialization.write(path, CHECKPOINT, {"agent": [0, value]})


def test_a_failed_write_leaves_the_old_file_and_nothing_else(path, monkeypatch):
    def full_disk(descriptor):
        raise OSError("No space left on device")

    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OSError, match="No space"):
        serialization.write(path, CHECKPOINT, {"step": 8})
    assert serialization.read(path, CHECKPOINT)["step"] == 7
    assert list(path.parent.iterdir()) == [path]


@pytest.mark.parametrize(
    ("kind", "cause"), [("policy", "not a herl policy file"), ("checkpoint", "newer herl")]
)
def test_another_kind_or_a_newer_version_is_named(path, kind, cause):
    with pytest.raises(InputError, match=cause):
        serialization.read(path, serialization.Format(kind))


def test_an_older_file_goes_through_just_the_later_migrations_in_order(path):
    later = [lambda state, _: state.clear(), lambda state, _: rename_step(state), scale_steps]
    assert serialization.read(path, serialization.Format("checkpoint", later), 10)["steps"] == 70


def test_missing_and_foreign_files_are_named(tmp_path):
    (tmp_path / "text").write_text("hello")
    with zipfile.ZipFile(tmp_path / "zip", "w") as archive:
        archive.writestr("other", "")
    for name, cause in ("absent", "There is no"), ("text", "not a herl"), ("zip", "not a herl"):
        with pytest.raises(InputError, match=cause):
            serialization.read(tmp_path / name, CHECKPOINT)


def test_a_file_cut_off_anywhere_is_refused(path):
    whole = path.read_bytes()
    for size in range(0, len(whole), 23):
        path.write_bytes(whole[:size])
        with pytest.raises(InputError, match="cut off"):
            serialization.read(path, CHECKPOINT)


def test_a_damaged_byte_never_changes_what_is_read(path):
    whole, refused = path.read_bytes(), 0
    for at in range(0, len(whole), 7):
        path.write_bytes(whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :])
        try:
            state = serialization.read(path, CHECKPOINT)
        except InputError:
            refused += 1
        else:
            assert (state["step"], state["weights"].tolist()) == (7, list(range(100)))
    assert refused > 120
