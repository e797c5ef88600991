from herl.core.imports import *  # noqa: F401, F403, RUF100  # until merged
