"""Robots that herl knows nothing of, for `recipe=auto`. The other tasks of the suite are named in its study.

herl train env=custom env.id=experiments.suite:HiddenPush-v0
"""

import gymnasium

for name in ("Push", "PickAndPlace", "Slide"):
    gymnasium.register(
        f"Hidden{name}-v0",
        f"{__name__}.disguise:Disguise",
        max_episode_steps=50,
        kwargs={"id": f"Fetch{name}-v4"},
    )
gymnasium.register("ArmPush-v0", f"{__name__}.arm:ArmPush", max_episode_steps=50)
gymnasium.register("HiddenArm-v0", f"{__name__}.hidden_arm:HiddenArm", max_episode_steps=90)
for name in ("Canal", "Hover", "Ring"):
    gymnasium.register(f"{name}-v0", f"{__name__}.straying:{name}", max_episode_steps=60)
for name in ("Drawer", "Valve"):
    gymnasium.register(f"{name}-v0", f"{__name__}.joints:{name}", max_episode_steps=60)
gymnasium.register("PushT-v0", f"{__name__}.push_t:PushT", max_episode_steps=300)
for name in ("Pillar", "Curling", "Sticky", "Distant"):
    gymnasium.register(f"{name}-v0", f"{__name__}.traps:{name}", max_episode_steps=60)
