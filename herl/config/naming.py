# until merged: this whole file.
from typing import Any

from herl.config import groups


def as_overrides(config: Any) -> Any:
    return groups.as_overrides(config if isinstance(config, dict) else config.to_dict())
