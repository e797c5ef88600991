"""How long episodes are. What play shows sets defaults, such as the discount, and never ends an episode."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import gymnasium

from herl.envs.description import Description, Verdict
from herl.envs.probing.playing import SHORT, Transition, play_whole
from herl.envs.registry import registered_time_limit
from herl.errors import RunError, UserCodeError, require


def with_limit_of_class(description: Description, env: gymnasium.Env, may_play: bool = True) -> Description:
    """Without a stated limit, take that of the class's registration, unless `env` has a later one."""
    spec, blueprint = description.spec, description.blueprint
    limit = 0 if blueprint.max_episode_steps else registered_time_limit(blueprint, env)
    if limit and may_play:
        # Some environments fail when they are stepped beyond their limit.
        with suppress(UserCodeError, RunError):
            last = play_whole(spec, blueprint.wrap(env), seed=0)[-1]
            limit = 0 if last.truncated and last.number > limit else limit
    if not limit:
        return description
    verdict = Verdict("ok", f"herl ends episodes at step {limit}, as its class's registration does")
    spec, blueprint = replace(spec, max_episode_steps=limit), replace(blueprint, max_episode_steps=limit)
    return replace(description, spec=spec, blueprint=blueprint, verdicts=(*description.verdicts, verdict))


def with_length(description: Description, played: Sequence[Transition], is_given: bool) -> Description:
    """Set the spec's `max_episode_steps`, which is 0 so far if nobody has stated a time limit."""
    spec, longest = description.spec, max(each.number for each in played)
    truncations = [each.number for each in played if each.truncated]
    terminations = [each.number for each in played if each.terminated]
    length, is_steady = spec.max_episode_steps, set(truncations) == {longest}
    require(
        length or truncations or terminations.count(longest) < 3,
        f"{spec.id} has no time limit, but its episodes report terminated at step {longest}. Report a time "
        "limit as truncated, or set task.max_episode_steps.",
    )
    require(
        length or truncations,
        f"{spec.id} has no time limit: it is registered with none, and it truncated no episode within "
        f"{longest} steps. Set task.max_episode_steps.",
    )
    if is_steady and not is_given and (len(truncations) > 1 or not length):
        length = longest
    elif not length:
        # Random play strays sooner than a trained policy, unless a clock is what ended its longest episodes.
        length = max(SHORT, longest if truncations.count(longest) >= 3 else 2 * longest)
        text = (
            f"it truncated episodes after {min(truncations)} to {max(truncations)} steps, so its time limit "
            f"is unknown. herl cuts none short, and chooses its defaults for {length} steps"
        )
        verdicts = (*description.verdicts, Verdict("ok", text))
        description = replace(description, has_time_limit=False, verdicts=verdicts)
    ends_early = bool(terminations) or min(truncations, default=length) < length
    return replace(description, spec=replace(spec, max_episode_steps=length), ends_early=ends_early)
