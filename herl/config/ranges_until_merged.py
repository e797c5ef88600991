# until merged: this whole file. Each annotation belongs on that argument of that class's constructor.
import math
from typing import Annotated, Any

from pydantic import Field


def whole(most: int = 10**18) -> Any:
    return Annotated[int, Field(ge=1, le=most)]


def positive(most: float = 10**18) -> Any:
    return Annotated[float, Field(gt=0, le=most)]


OrInfinite = Annotated[float, Field(ge=0, le=math.inf)]
RANGES: dict[str, dict[str, Any]] = {
    "ValueAgent": {
        "hidden": tuple[whole(16_384), ...],  # type: ignore[misc]
        "learning_rate": positive(),
        "tau": positive(1),
        "averaging": positive(1),
    },
    "ActorCritic": {"critics": whole(1000), "policy_delay": whole()},
    "TD3": {"smoothing_clip": OrInfinite},
    "SAC": {
        "temperature": positive(),
        "target_entropy": Annotated[float, Field(ge=-(10**18), le=10**18)] | None,
    },
    "TQC": {"quantiles": whole(1000)},
    "IQL": {"expectile": positive()},
    "Recurrent": {"memory": whole(16_384), "sequence_length": whole(10_000)},
    "Inputs": {
        "clip": positive(math.inf),
        "min_deviation": positive() | None,
        "direction_scale": positive() | None,
        "detail_weight": positive(),
    },
    "Actions": {"relative": positive(2) | None, "scale": positive(1)},
    "TaskOverrides": {"max_episode_steps": whole(1_000_000) | None},
    "GoalMixture": {"pool_size": whole(100_000_000)},
    "CurriculumSelector": {
        "ratio": positive(100),
        "group_size": whole(4096),
        "trials": whole(1000),
        "bandwidth": OrInfinite,
    },
    "EnergySampler": {"max_travel": OrInfinite | None},
    "EpisodeSampler": {"rows": whole(1_000_000) | None},
    "MovingSampler": {
        "horizon": whole(1_000_000),
        "threshold": OrInfinite,
        "max_travel": OrInfinite | None,
    },
    "RecentWindow": {"horizon": whole(1_000_000), "period": whole(1_000_000)},
}


def applied(owner: Any, name: str, key: Any) -> Any:
    if not getattr(owner, "__module__", "").startswith("herl.") or "Annotated" in repr(key.annotation):
        return key
    found = [RANGES.get(each.__name__, {}) for each in getattr(owner, "__mro__", ())]
    return key._replace(annotation=next((each[name] for each in found if name in each), key.annotation))
