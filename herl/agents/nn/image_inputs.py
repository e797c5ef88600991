from herl.agents.images import EstimatedInputs, ImageInputs, with_images  # noqa: F401  # until merged
