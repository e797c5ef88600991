from herl.agents.inputs import Inputs  # noqa: F401  # until merged
