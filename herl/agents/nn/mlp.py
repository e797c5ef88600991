from herl.agents.networks import MLP  # noqa: F401  # until merged
