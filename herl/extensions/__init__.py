"""Optional features, each in its own folder. The training loop, the replay and the agents import none.

A feature enters a run through its function `wire`, which `herl.api.plan` calls. That returns an `Extension`
if the config switches the feature on, and otherwise None.
"""
