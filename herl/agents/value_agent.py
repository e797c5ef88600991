from herl.agents.base import deployed_copy, parameter_pairs, polyak_update  # noqa: F401  # until merged
