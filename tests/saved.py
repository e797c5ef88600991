"""Reading what a run saved."""

import torch


def weights(folder, name="policy.pt"):
    stored = torch.load(folder / name, weights_only=True)["weights"]
    return torch.cat([value.flatten().double() for value in stored.values()])
