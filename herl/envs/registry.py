"""Finding an environment by its id, class or factory, and building instances of it."""

import copy
import importlib
import inspect
import io
import os
import re
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stderr, suppress
from dataclasses import dataclass
from difflib import get_close_matches
from functools import partial
from itertools import dropwhile
from pathlib import Path
from typing import Any

import gymnasium
from gymnasium.envs.registration import EnvSpec as Registration

from herl.core.waiting import SignalExit, waiting_for
from herl.envs import camera, far
from herl.envs.gym.wrappers import Borrowed, TimeLimit
from herl.envs.mujoco.joints import repair_joint_accessors
from herl.errors import HerlError, InputError, UserCodeError, require

EnvLike = str | Callable[..., gymnasium.Env] | gymnasium.Env
"""A Gymnasium id, "module:ClassName", a class or other factory, or a live instance."""
NO_ENV = "none"
"""The id of a run that has only a dataset."""
BUILT_IN = ("gymnasium.", "gymnasium_robotics.", "herl.envs.")
"""The packages whose environments need no import, and are all simulations."""

camera.register()
far.register()


@contextmanager
def user_code(doing: str) -> Iterator[None]:
    """Report an exception or a call of `sys.exit` as a failure of the user's code, with their traceback."""
    try:
        yield
    except (HerlError, SignalExit):
        raise
    except (Exception, SystemExit) as error:
        frames = _their_frames(error) or traceback.extract_tb(error.__traceback__)[-2:]
        lines = traceback.format_list(frames) + traceback.format_exception_only(error)
        cause = f", because it called sys.exit({error.code!r})" if isinstance(error, SystemExit) else ""
        raise UserCodeError(f"{doing} failed{cause}:\n{''.join(lines).rstrip()}") from error


def is_in_plumbing(error: UserCodeError) -> bool:
    """Whether it arose in herl or in a wrapper of Gymnasium's, which the environment must have surprised."""
    return error.__cause__ is not None and not _their_frames(error.__cause__)


def _their_frames(error: BaseException) -> list[traceback.FrameSummary]:
    plumbing = tuple(f"{Path(file).parent}{os.sep}" for file in (__file__, gymnasium.__file__))
    plumbing += (contextmanager.__code__.co_filename,)
    frames = traceback.extract_tb(error.__traceback__)
    return list(dropwhile(lambda frame: frame.filename.startswith(plumbing), frames))


def name_of(env: EnvLike) -> str:
    """The `spec.id` of an environment: its Gymnasium id, or else "module:QualifiedName".

    A name with angle brackets, as for a lambda, a local class or a partial, cannot be imported again.
    """
    if isinstance(env, str):
        return env
    if isinstance(env, partial):
        # Without the mark, a saved run would silently be rebuilt with the default arguments.
        return name_of(env.func) + (".<partial>" if env.args or env.keywords else "")
    if isinstance(env, gymnasium.Env):
        registration, env = registration_of(env), type(env.unwrapped)
        if registration:
            return (
                registration.id
                if env.__module__.startswith(BUILT_IN)
                else f"{env.__module__}:{registration.id}"
            )
    require(callable(env), f"env must be a Gymnasium id, a class, a factory or a gymnasium.Env, not {env!r}.")
    if not hasattr(env, "__qualname__"):
        return f"{type(env).__module__}:{type(env).__qualname__}.<instance>"
    return f"{env.__module__}:{env.__qualname__}"


def registration_of(env: gymnasium.Env) -> Registration | None:
    """The registration from which `gymnasium.make` built an instance."""
    return gymnasium.registry.get(env.unwrapped.spec.id) if env.unwrapped.spec else None


def registered_time_limit(blueprint: "Blueprint", env: gymnasium.Env) -> int:
    """The longest limit with which the class is registered, preferably with these arguments, or else 0."""
    matches = [
        registration
        for registration in gymnasium.registry.values()
        if registration.max_episode_steps and _loaded_entry_point(registration) is type(env.unwrapped)
    ]
    limits = [(each.kwargs == blueprint.kwargs, each.max_episode_steps or 0) for each in matches]
    return max(limits)[1] if limits and not isinstance(blueprint.source, Registration) else 0


def _loaded_entry_point(registration: Registration) -> Any:
    if not isinstance(registration.entry_point, str):
        return registration.entry_point
    module, _, name = registration.entry_point.partition(":")
    return getattr(sys.modules.get(module), name, None)


def find(id: str) -> Registration | Callable[..., gymnasium.Env] | gymnasium.Env:
    """What an id names: a registration or, in the module of its `module:` prefix, a class or factory."""
    require(
        id != NO_ENV,
        "There is no environment to play in. For a policy that was trained on a dataset alone, give one: "
        "herl.evaluate(policy, env=...), or env.id=NAME on the command line.",
    )
    module, _, name = id.rpartition(":")
    from_python = (
        f"'{id}' was defined in a script, a notebook or a function, so herl cannot import it. "
        "Pass it from Python: herl.evaluate(policy, env=...) or herl.train(env=..., resume=...)."
    )
    require("<" not in id, from_python)
    if module:
        _import(module)
        found: Any = sys.modules[module]
        for part in name.split("."):
            found = getattr(found, part, None)
        if name not in gymnasium.registry and (callable(found) or isinstance(found, gymnasium.Env)):
            return found
    require(module != "__main__" or name in gymnasium.registry, from_python)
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
    known = [key for key, other in gymnasium.registry.items() if _is_current(other)]
    known += dir(sys.modules[module]) if module else []
    nearest = "".join(f" Did you mean '{word}'?" for word in get_close_matches(name, known, n=1))
    require(not module, f"'{name}' is neither a registered id nor a class or factory in {module}.{nearest}")
    raise InputError(
        f"No environment is registered as '{name}'.{nearest} "
        f"For an environment of your own, name the module that registers or defines it: my_module:{name}"
    )


def _is_current(registration: Registration) -> bool:
    """False for ids that need the retired mujoco-py, and for AntMaze v3, which moves its goal too early."""
    return not any(mark in str(registration.entry_point) for mark in ("MujocoPy", "ant_maze_v3"))


def _import(module: str) -> None:
    with (
        user_code(f"Importing {module}"),
        _packages_needed(f"'{module}'"),
        waiting_for(f"the import of {module}"),
    ):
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
    source: Registration | Callable[..., gymnasium.Env] | gymnasium.Env
    kwargs: dict[str, Any]
    max_episode_steps: int | None = None
    """A limit that the user or the environment's author has stated."""
    wrapper: Callable[[gymnasium.Env], gymnasium.Env] | None = None
    registration: Registration | None = None
    """The one that a factory passes to `gymnasium.make`. A worker process may not have it yet."""

    def make(self, **kwargs: Any) -> gymnasium.Env:
        """A new instance, or the live one. Further arguments, such as `render_mode`, are passed on."""
        return self.wrap(self.build(**kwargs))

    def wrap(self, env: gymnasium.Env) -> gymnasium.Env:
        """Add herl's time limit and goal wrappers to the result of `build`."""
        env = TimeLimit(env, self.max_episode_steps)
        return self.wrapper(env) if self.wrapper else env

    def twin(self) -> gymnasium.Env | None:
        """A further result of `build`, unless the source is a live instance or cannot give another."""
        with suppress(HerlError):
            return None if isinstance(self.source, gymnasium.Env) else self.build()
        return None

    def build(self, **kwargs: Any) -> gymnasium.Env:
        """An instance as its author made it."""
        source, arguments = self.source, copy.deepcopy(self.kwargs) | kwargs
        if isinstance(source, gymnasium.Env):
            arguments.pop("max_episode_steps", None)
            require(
                not arguments,
                f"{self.id} is a live instance, so it cannot be given {', '.join(arguments)}. "
                "Pass its class instead, or give the arguments when you build it.",
            )
            return Borrowed(source)
        if isinstance(source, Registration) and ":" in self.id:
            _import(self.id.rpartition(":")[0])
        registration = source if isinstance(source, Registration) else self.registration
        if registration and str(registration.entry_point).startswith(("gymnasium_robotics", *far.ROBOTS)):
            _import("gymnasium_robotics")
        repair_joint_accessors()
        if self.registration:
            gymnasium.registry.setdefault(self.registration.id, self.registration)
        limit = arguments.pop("max_episode_steps", None)
        with user_code(f"Building {self.id}"), _packages_needed(self.id), waiting_for(f"a new {self.id}"):
            if isinstance(source, Registration):
                source = partial(gymnasium.make, source, self.max_episode_steps, disable_env_checker=True)
            elif limit and "max_episode_steps" in inspect.signature(source).parameters:
                arguments["max_episode_steps"] = limit
            try:
                env = source(**arguments)
            except TypeError as error:
                self._explain_arguments(error, arguments)
                raise
        require(
            isinstance(env, gymnasium.Env),
            f"{self.id} gave a {type(env).__name__}, but an environment must be a gymnasium.Env.",
        )
        # Each maze of Gymnasium-Robotics writes its model to a new temporary file, and never removes it.
        if (file := Path(getattr(env.unwrapped, "tmp_xml_file_path", ""))).match("ant_maze?*.xml"):
            file.unlink(missing_ok=True)
        for space in ("observation_space", "action_space"):
            require(
                isinstance(getattr(env, space, None), gymnasium.Space),
                f"{self.id} has no {space}. Set self.{space} to one of gymnasium.spaces in its constructor.",
            )
        return env

    def _explain_arguments(self, error: TypeError, arguments: dict[str, Any]) -> None:
        """Raise if a constructor's `TypeError` is one that `env.kwargs` can mend."""
        text = str(error).split(" was raised from")[0]
        require(
            not any(f"unexpected keyword argument '{key}'" in text for key in arguments),
            f"{self.id} does not take these env.kwargs: {text}.",
        )
        # `gymnasium.make` raises the error anew. One from deeper inside the constructor is the user's own.
        missing = re.search(r"missing \d+ required [\w-]+ arguments?: (.*)", text)
        if missing and not _their_frames(error.__context__ or error):
            settings = " ".join(f"env.kwargs.{name}=VALUE" for name in re.findall(r"'(\w+)'", missing[1]))
            raise InputError(f"The constructor of {self.id} needs arguments. Give {settings}.") from None
