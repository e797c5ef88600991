"""Finding an environment by its id, class or factory, and building instances of it."""

import copy
import importlib
import inspect
import io
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, redirect_stderr, suppress
from dataclasses import dataclass, replace
from difflib import get_close_matches
from functools import partial
from pathlib import Path
from typing import Any

import gymnasium
from gymnasium.envs.registration import EnvSpec as Registration

from herl.core import waiting_for
from herl.envs.wrappers import Borrowed, TimeLimit
from herl.errors import HerlError, InputError, require, user_code, user_frames

EnvLike = str | Callable[..., gymnasium.Env] | gymnasium.Env
"""A Gymnasium id, "module:ClassName", a class or other factory, or a live instance."""
Source = Registration | Callable[..., gymnasium.Env] | gymnasium.Env
"""What an environment is built from, once its id has been looked up."""
Wrap = Callable[[gymnasium.Env], gymnasium.Env]
NO_ENV = "none"
"""The id of a run that has only a dataset."""
BUILT_IN = ("gymnasium.", "gymnasium_robotics.", "herl.envs.")
"""The packages whose environments need no module in their id, and are all simulations."""
ROBOTICS = ("gymnasium_robotics", "herl.envs.far.ant", "herl.envs.far.fetch")
"""The entry points that need gymnasium-robotics."""

for _id, _entry_point, _steps, _kwargs in (
    ("FetchReachCamera-v0", "camera.fetch:FetchCamera", 50, {"task": "FetchReach-v4"}),
    ("FetchPushCamera-v0", "camera.fetch:FetchCamera", 50, {"task": "FetchPush-v4"}),
    ("Arm-v0", "arm.env:make_arm", None, {}),
    ("MazeFar-v0", "far.maze:FarMaze", 120, {}),
    ("AntMazeFar-v0", "far.ant:FarAntMaze", 700, {}),
    ("FetchPickHigh-v0", "far.fetch:FetchPickHigh", 50, {}),
    ("FetchStack-v0", "far.fetch:FetchStack", 100, {}),
):
    gymnasium.register(_id, f"herl.envs.{_entry_point}", max_episode_steps=_steps, kwargs=_kwargs)


def name_of(env: EnvLike) -> str:
    """The `spec.id` of an environment: its Gymnasium id, or else "module:QualifiedName".

    A name with angle brackets, as for a lambda, a local class or a partial, cannot be imported again.
    """
    if isinstance(env, str):
        return env
    if isinstance(env, partial):
        # Without this suffix, a saved run would silently be rebuilt with the default arguments.
        return name_of(env.func) + (".<partial>" if env.args or env.keywords else "")
    if isinstance(env, gymnasium.Env):
        registration, env = registration_of(env), type(env.unwrapped)
        if registration:
            prefix = "" if env.__module__.startswith(BUILT_IN) else f"{env.__module__}:"
            return prefix + registration.id
    require(callable(env), f"env is {env!r:.60}. Give a preset, an id, a class, a factory or an instance.")
    if not hasattr(env, "__qualname__"):
        return f"{type(env).__module__}:{type(env).__qualname__}.<instance>"
    return f"{env.__module__}:{env.__qualname__}"


def registration_of(env: gymnasium.Env) -> Registration | None:
    """The registration from which `gymnasium.make` built an instance."""
    return gymnasium.registry.get(env.unwrapped.spec.id) if env.unwrapped.spec else None


def registered_time_limit(blueprint: "Blueprint", env: gymnasium.Env) -> int:
    """The longest limit with which the class is registered, preferably with these arguments, or else 0."""
    limits = [(False, 0)]
    for registration in gymnasium.registry.values():
        creator = registration.entry_point
        if isinstance(creator, str):
            module, _, name = creator.partition(":")
            creator = getattr(sys.modules.get(module), name, None)
        if creator is type(env.unwrapped) and registration.max_episode_steps:
            limits.append((registration.kwargs == blueprint.kwargs, registration.max_episode_steps))
    return 0 if isinstance(blueprint.source, Registration) else max(limits)[1]


def find(id: str) -> Source:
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
        found = _import(module)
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
    if name in gymnasium.registry and _is_current(gymnasium.registry[name]):
        return gymnasium.registry[name]
    stem = name.split("-v")[0]
    if versions := [each for each in gymnasium.registry.values() if each.id.split("-v")[0] == stem]:
        newest = max(versions, key=lambda each: each.version or 0)
        raise InputError(f"'{name}' is not a current environment id. Use '{newest.id}'.")
    known = [key for key, other in gymnasium.registry.items() if _is_current(other)]
    known += dir(sys.modules[module]) if module else []
    nearest = "".join(f" Did you mean '{word}'?" for word in get_close_matches(name, known, n=1))
    require(not module, f"'{name}' is neither a registered id nor a class or factory in {module}.{nearest}")
    raise InputError(
        f"No environment is registered as '{name}'.{nearest} "
        "For one of your own in my_module.py, give my_module:ItsId-v0 or my_module:ItsClass."
    )


def _is_current(registration: Registration) -> bool:
    """False for ids that need the retired mujoco-py, and for AntMaze v3, which moves its goal too early."""
    return not any(mark in str(registration.entry_point) for mark in ("MujocoPy", "ant_maze_v3"))


def _import(module: str) -> Any:
    # gymnasium-robotics prints a notice about tasks that have no goals.
    quiet = redirect_stderr(io.StringIO()) if module.startswith("gymnasium_robotics") else nullcontext()
    with _loading(module, "Importing", f"the import of {module}"), quiet:
        return importlib.import_module(module)


@contextmanager
def _loading(name: str, doing: str, awaited: str) -> Iterator[None]:
    """Run the user's code, and report a missing package as a mistake that they can mend."""
    with user_code(f"{doing} {name}"), waiting_for(awaited):
        try:
            yield
        except ModuleNotFoundError as error:
            advice = "Check its spelling, install its package, or add its folder to PYTHONPATH."
            raise InputError(f"Cannot load '{name}': there is no module '{error.name}'. {advice}") from None
        except gymnasium.error.DependencyNotInstalled as error:
            raise InputError(f"Cannot load '{name}': {error}") from None


def use_fast_joint_accessors() -> None:
    """If gymnasium-robotics is imported, replace its slow reading and writing of joints by MuJoCo's own.

    That takes about a fifth off a step of the stock Fetch environments, and gives the same numbers.
    """

    def read(field: str, model: Any, data: Any, name: str) -> Any:
        return getattr(data.joint(name), field).copy()

    def write(field: str, model: Any, data: Any, name: str, value: Any) -> None:
        getattr(data.joint(name), field)[:] = value

    if "gymnasium_robotics" in sys.modules:
        accessors = importlib.import_module("gymnasium_robotics.utils.mujoco_utils")
        for field in ("qpos", "qvel"):
            setattr(accessors, f"get_joint_{field}", partial(read, field))
            setattr(accessors, f"set_joint_{field}", partial(write, field))


@dataclass(frozen=True)
class Blueprint:
    """How to build an environment, in this process or another."""

    id: str
    source: Source
    kwargs: dict[str, Any]
    max_episode_steps: int | None = None
    """A limit that the user or the environment's author has stated."""
    wrapper: Wrap | None = None
    registration: Registration | None = None
    """The registration that a factory needs for `gymnasium.make`, and that a worker process may lack."""

    def make(self, **kwargs: Any) -> gymnasium.Env:
        """A new instance, or the live one. Further arguments, such as `render_mode`, are passed on."""
        return self.wrap(self.build(**kwargs))

    def wrap(self, env: gymnasium.Env) -> gymnasium.Env:
        """Add herl's time limit and goal wrappers to the result of `build`."""
        env = TimeLimit(env, self.max_episode_steps)
        return self.wrapper(env) if self.wrapper else env

    def with_wrapper(self, outer: Wrap) -> "Blueprint":
        """A blueprint whose instances get one more wrapper, around the others."""
        return replace(self, wrapper=lambda env: outer(self.wrapper(env) if self.wrapper else env))

    def twin(self) -> gymnasium.Env | None:
        """A second instance from `build`, or None if the source is a live instance or fails to give one."""
        with suppress(HerlError):
            return None if isinstance(self.source, gymnasium.Env) else self.build()
        return None

    def build(self, **kwargs: Any) -> gymnasium.Env:
        """An instance as its author made it."""
        source, arguments = self.source, copy.deepcopy(self.kwargs) | kwargs
        if isinstance(source, gymnasium.Env):
            arguments.pop("max_episode_steps", None)
            cause = f"{self.id} is a live instance, so it cannot be given {', '.join(arguments)}"
            require(not arguments, f"{cause}. Pass its class, or give the arguments when you build it.")
            return Borrowed(source)
        if isinstance(source, Registration) and ":" in self.id:
            _import(self.id.rpartition(":")[0])
        registration = source if isinstance(source, Registration) else self.registration
        if registration and str(registration.entry_point).startswith(ROBOTICS):
            _import("gymnasium_robotics")
        use_fast_joint_accessors()
        if self.registration:
            gymnasium.registry.setdefault(self.registration.id, self.registration)
        limit = arguments.pop("max_episode_steps", None)
        with _loading(self.id, "Building", f"a new {self.id}"):
            if isinstance(source, Registration):
                source = partial(gymnasium.make, source, self.max_episode_steps, disable_env_checker=True)
            elif limit and "max_episode_steps" in inspect.signature(source).parameters:
                arguments["max_episode_steps"] = limit
            try:
                env = source(**arguments)
            except TypeError as error:
                self._explain_arguments(error, arguments)
                raise
        advice = f"{self.id} gave a {type(env).__name__}, but an environment must be a gymnasium.Env."
        require(isinstance(env, gymnasium.Env), advice)
        # Each maze of Gymnasium-Robotics writes its model to a new temporary file, and never removes it.
        if (file := Path(getattr(env.unwrapped, "tmp_xml_file_path", ""))).match("ant_maze?*.xml"):
            file.unlink(missing_ok=True)
        for space in ("observation_space", "action_space"):
            if not isinstance(getattr(env, space, None), gymnasium.Space):
                advice = f"Set self.{space} to one of gymnasium.spaces in its constructor."
                raise InputError(f"{self.id} has no {space}. {advice}")
        return env

    def _explain_arguments(self, error: TypeError, arguments: dict[str, Any]) -> None:
        """Raise if a constructor's `TypeError` is one that `env.kwargs` can mend."""
        text = str(error).split(" was raised from")[0]
        if any(f"unexpected keyword argument '{key}'" in text for key in arguments):
            raise InputError(f"{self.id} does not take these env.kwargs: {text}.")
        # `gymnasium.make` re-raises the error. If it began inside the constructor, it is a bug in that code.
        missing = re.search(r"missing \d+ required [\w-]+ arguments?: (.*)", text)
        if missing and not user_frames(error.__context__ or error):
            settings = " ".join(f"env.kwargs.{name}=VALUE" for name in re.findall(r"'(\w+)'", missing[1]))
            raise InputError(f"The constructor of {self.id} needs arguments. Give {settings}.") from None
