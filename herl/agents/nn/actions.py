from herl.agents.networks import Actions, Greedy  # noqa: F401  # until merged
