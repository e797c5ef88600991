from herl.training.logging.reports import *  # noqa: F401, F403, RUF100  # until merged
