"""Reading what a run saved."""

import torch


def weights(folder):
    stored = torch.load(folder / "policy.pt", weights_only=True)["weights"]
    return torch.cat([value.flatten().double() for value in stored.values()])
