from herl.training.logging.tensorboard import *  # noqa: F401, F403, RUF100  # until merged
