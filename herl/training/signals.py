from herl.core.stopping import *  # noqa: F401, F403, RUF100  # until merged
