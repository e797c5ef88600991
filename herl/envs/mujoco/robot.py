"""Old import paths."""  # until merged

from typing import TYPE_CHECKING  # until merged

if TYPE_CHECKING:  # until merged
    from herl.envs.direct_backend import Robot as Robot  # until merged
else:  # until merged
    Robot = object  # until merged
