"""Optional features, each in its own folder. The training loop, the replay and the agents import none.

A feature enters a run as an `Extension`, which `herl.api.plan` builds if the config switches it on.
"""
