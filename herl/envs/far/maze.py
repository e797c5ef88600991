"""A point in a winding maze. It needs no simulator, so a step costs microseconds."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from herl.core import Array

LAYOUT = """
#############
#S..#.....#.#
###.#.###.#.#
#...#.#...#.#
#.###.#.###.#
#.....#.....#
#.#######.#.#
#.#...#...#.#
#.###.#.#####
#.....#....G#
#############
"""
CELLS = np.array([list(row) for row in reversed(LAYOUT.split())]).T
"""[13, 11] by x and y, which points up. A cell is one unit wide."""
WALLS = CELLS == "#"
STRIDE, TOLERANCE, SCATTER = 0.5, 0.45, 0.25
PIXELS_PER_CELL = 24


class FarMaze(gymnasium.Env):
    """Go 38 cells from `S` to `G`, past three dead ends, and stay there. The reward is -1 anywhere else.

    An action moves the point by up to half a cell along x and then along y, each unless a wall is in the way.
    """

    metadata = {"render_modes": ["rgb_array"], "render_fps": 20}  # noqa: RUF012

    def __init__(self, render_mode: str | None = None) -> None:
        self.render_mode = render_mode
        place = spaces.Box(np.zeros(2), np.array(CELLS.shape, float), dtype=np.float64)
        self.observation_space = spaces.Dict(observation=place, achieved_goal=place, desired_goal=place)
        self.action_space = spaces.Box(-1, 1, (2,), np.float32)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[dict[str, Array], dict]:
        super().reset(seed=seed)
        centres = (np.argwhere(mark == CELLS)[0] + 0.5 for mark in "SG")
        self.position, self.goal = (each + self.np_random.uniform(-SCATTER, SCATTER, 2) for each in centres)
        return self._observe(), {}

    def step(self, action: Array) -> tuple[dict[str, Array], float, bool, bool, dict]:
        x, y = self.position.tolist()
        across, up = (STRIDE * min(max(each, -1), 1) for each in map(float, action))
        x += 0 if WALLS[int(x + across), int(y)] else across
        y += 0 if WALLS[int(x), int(y + up)] else up
        self.position = np.array([x, y])
        reward = float(self.compute_reward(self.position, self.goal, {}))
        return self._observe(), reward, False, False, {"is_success": reward == 0}

    def compute_reward(self, achieved_goal: Array, desired_goal: Array, info: Any) -> Array:
        offset = achieved_goal - desired_goal
        return (np.hypot(offset[..., 0], offset[..., 1]) <= TOLERANCE) - 1.0

    def render(self) -> Any:
        size = [PIXELS_PER_CELL * cells for cells in CELLS.shape]
        pixels = (np.indices(size).T[::-1] + 0.5) / PIXELS_PER_CELL
        image = np.full((*pixels.shape[:2], 3), 255, np.uint8)
        image[WALLS[pixels[..., 0].astype(int), pixels[..., 1].astype(int)]] = 70
        for centre, radius, colour in (
            (self.goal, TOLERANCE, (50, 140, 230)),
            (self.position, 0.2, (255, 128, 0)),
        ):
            image[np.linalg.norm(pixels - centre, axis=-1) <= radius] = colour
        return image

    def _observe(self) -> dict[str, Array]:
        position, goal = self.position, self.goal
        return {"observation": position.copy(), "achieved_goal": position.copy(), "desired_goal": goal.copy()}
