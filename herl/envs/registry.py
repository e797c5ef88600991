"""Finding an environment by its id and building instances of it."""

import copy
import importlib
import io
import os
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stderr
from dataclasses import dataclass
from difflib import get_close_matches
from itertools import dropwhile
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
from gymnasium.envs.registration import EnvSpec as Registration

from herl.errors import HerlError, InputError, UserCodeError, require


@contextmanager
def user_code(doing: str) -> Iterator[None]:
    """Report an exception as the fault of the user's code, with their traceback."""
    try:
        yield
    except HerlError:
        raise
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        plumbing = tuple(f"{Path(file).parent}{os.sep}" for file in (__file__, gymnasium.__file__))
        theirs = list(dropwhile(lambda frame: frame.filename.startswith(plumbing), frames))
        lines = traceback.format_list(theirs or frames[-2:]) + traceback.format_exception_only(error)
        raise UserCodeError(f"{doing} failed:\n{''.join(lines).rstrip()}") from error


def find(id: str) -> Registration:
    """Gymnasium's record of an id, which may have a `module:` prefix."""
    module, _, name = id.rpartition(":")
    if module:
        _import(module)
    if name not in gymnasium.registry:
        _import("gymnasium_robotics")
    require(
        not name.startswith("FrankaKitchen"),
        f"{name} is not fit for hindsight: its goals are fixed, and its reward is stateful, as it depends on "
        "which subtasks are already done. Register a version whose reward depends on the goals alone.",
    )
    versions = sorted(
        (other for other in gymnasium.registry.values() if other.id.split("-v")[0] == name.split("-v")[0]),
        key=lambda other: other.version or 0,
    )
    if name in gymnasium.registry and _is_current(gymnasium.registry[name]):
        return gymnasium.registry[name]
    if versions:
        raise InputError(f"'{name}' is not a current environment id. Use '{versions[-1].id}'.")
    current = [key for key, other in gymnasium.registry.items() if _is_current(other)]
    nearest = "".join(f" Did you mean '{word}'?" for word in get_close_matches(name, current, n=1))
    raise InputError(
        f"No environment is registered as '{name}'.{nearest} "
        f"For an environment from another package, name the module that registers it: my_module:{name}"
    )


def _is_current(registration: Registration) -> bool:
    """The first kind needs the retired mujoco-py. The second moves its goal before it rewards reaching it."""
    return not any(mark in str(registration.entry_point) for mark in ("MujocoPy", "ant_maze_v3"))


def _import(module: str) -> None:
    with user_code(f"Importing {module}"), _packages_needed(f"'{module}'"):
        if module.startswith("gymnasium_robotics"):
            # It prints a notice about tasks that have no goals.
            with redirect_stderr(io.StringIO()):
                importlib.import_module(module)
        else:
            importlib.import_module(module)


@contextmanager
def _packages_needed(subject: str) -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        raise InputError(
            f"Cannot load {subject}: there is no module '{error.name}'. "
            "Check its spelling, install its package, or add its folder to PYTHONPATH."
        ) from None
    except gymnasium.error.DependencyNotInstalled as error:
        raise InputError(f"Cannot load {subject}: {error}") from None


@dataclass(frozen=True)
class Blueprint:
    """How to build an environment, in this process or another."""

    id: str
    registration: Registration
    kwargs: dict[str, Any]
    max_episode_steps: int | None = None
    wrapper: Callable[[gymnasium.Env], gymnasium.Env] | None = None

    def make(self, **kwargs: Any) -> gymnasium.Env:
        """A new instance. Further arguments, such as `render_mode`, go to the environment."""
        if module := self.id.rpartition(":")[0]:
            _import(module)
        if str(self.registration.entry_point).startswith("gymnasium_robotics"):
            _import("gymnasium_robotics")
        arguments = copy.deepcopy(self.kwargs) | kwargs
        with user_code(f"Building {self.id}"), _packages_needed(self.id):
            try:
                env = gymnasium.make(
                    self.registration, self.max_episode_steps, disable_env_checker=True, **arguments
                )
            except TypeError as error:
                if not any(f"unexpected keyword argument '{key}'" in str(error) for key in arguments):
                    raise
                cause = str(error).split(" was raised from")[0]
                raise InputError(f"{self.id} does not take these env.kwargs: {cause}.") from None
            return self.wrapper(env) if self.wrapper else env


def twin(template: gymnasium.Env, model: Any = None) -> Any:
    """A Fetch or Hand environment with its own simulator state that shares the template's compiled model."""
    import mujoco

    # copy.copy would call the constructor, which compiles the model again.
    env: Any = object.__new__(type(template))
    vars(env).update(vars(template))
    env.model = model or env.model
    env.data = mujoco.MjData(env.model)
    env.np_random = np.random.default_rng()
    return env
