"""Old import paths."""  # until merged

from herl.envs.opengl import use_opengl  # noqa: F401  # until merged


def working_opengl(window: bool) -> bool:  # until merged
    return window  # until merged
