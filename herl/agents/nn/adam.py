from herl.agents.networks import Adam  # noqa: F401  # until merged
