# Implicit Q-learning, whose actor stays near the recorded actions. The default with a dataset.
_target_: herl.agents.IQL
