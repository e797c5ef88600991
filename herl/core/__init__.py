"""What all layers share. The names that most files need, errors included, can be imported from here."""

from herl.core.imports import find_modules_here, require_extra
from herl.core.notice import Notice, warn, with_progress
from herl.core.ranges import Count, Positive, PositiveOrInfinite, Rate, Share, Weight, Width, checks_ranges
from herl.core.seeds import derive, episode_seeds
from herl.core.serialization import Format, naming_damage, replacing, user_path
from herl.core.spec import PARTS, Entry, EnvSpec, spans
from herl.core.stopping import Abandoned, StopRequest, abandon_if_overdue, waiting_for
from herl.core.types import (
    HIDDEN,
    Array,
    Batch,
    Episode,
    Extras,
    GoalTask,
    SavesAttributes,
    State,
    StateDict,
    Stateful,
    Step,
    VectorEnv,
)
from herl.errors import HerlError, InputError, RunError, require, suggest, user_code
