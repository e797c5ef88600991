from herl.runs.comparison import *  # noqa: F403  # until merged
