"""The `perturb` keys of a command that scores, and so composes no config."""

from collections.abc import Sequence

from herl.config.compose import overridden
from herl.envs.perturbation.settings import Perturbations


def is_perturbation(override: str) -> bool:
    return override.lstrip("+").startswith("perturb.")


def read_perturbations(overrides: Sequence[str]) -> Perturbations:
    """From those of the overrides that set such a key. They are checked as for training."""
    own = list(filter(is_perturbation, overrides))
    if not own:
        return Perturbations()
    return Perturbations(**overridden({"env": {"id": "unused"}}, own)["perturb"])
