"""Tasks that are seen through a camera. Importing `herl.envs` registers them."""

import gymnasium


def register() -> None:
    for task in ("Reach", "Push"):
        gymnasium.register(
            f"Fetch{task}Camera-v0",
            "herl.envs.camera.fetch:FetchCamera",
            max_episode_steps=50,
            kwargs={"task": f"Fetch{task}-v4"},
        )
