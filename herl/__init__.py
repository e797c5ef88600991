"""Goal-conditioned reinforcement learning with hindsight replay."""
