from herl.core.stopping import *  # noqa: F401, F403, RUF100  # until merged
from herl.errors import SignalExit  # noqa: F401, F403, RUF100  # until merged
