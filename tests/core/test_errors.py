import sys

import pytest

from herl.errors import SignalExit, UserCodeError, suggest, user_code, user_frames


def test_the_message_has_the_users_frames_and_none_of_herls():
    with pytest.raises(UserCodeError, match=r"(?s)^Stepping failed:.*test_errors\.py.*KeyError") as caught:
        user_code("Stepping")(lambda: {}["gear"])()
    assert [frame.name for frame in user_frames(caught.value.__cause__)] == ["<lambda>"]


def test_an_error_inside_herl_has_no_frames_of_the_user():
    with pytest.raises(UserCodeError) as caught:
        user_code("Suggesting")(suggest)("word", None)
    assert user_frames(caught.value.__cause__) == []


def test_an_exit_is_blamed_on_the_users_code_unless_a_signal_caused_it():
    with pytest.raises(UserCodeError, match=r"called sys\.exit\(3\)"), user_code("Stepping"):
        sys.exit(3)
    with pytest.raises(SignalExit), user_code("Stepping"):
        raise SignalExit(143)
