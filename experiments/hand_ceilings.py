"""The share of the stock HandReach and PenRotate goals that no policy can be expected to reach.

    python experiments/hand_ceilings.py

HandReach: bounded least squares brings the fingertips as near to each goal as the joints' limits allow, from
several starts. Fingers may pass through each other, which favours the hand. MuJoCo's limits are soft, so a
finger that another one pushes could go a little further.

PenRotate: for some goals, the environment's own test of success refuses a pen that lies exactly at them. It
goes through Euler angles, which can change the quaternion's sign.
"""

import gymnasium
import gymnasium_robotics
import mujoco
import numpy as np
from mujoco.minimize import least_squares
from study import write_result

from herl.envs.robotics.hand import COUPLING_TENDON, FINGERTIPS

GOALS = 1000
STARTS = 4


class Fingertips:
    """From each actuator's joint angle and each coupling tendon's length to the fingertips' positions."""

    def __init__(self, model):
        self.model, self.data = model, mujoco.MjData(model)
        self.sites = [model.site(name).id for name in FINGERTIPS]
        self.driven = model.actuator_trnid[:, 0]
        tendons = [at for at in range(model.ntendon) if model.tendon(at).name.endswith(COUPLING_TENDON)]
        wraps = model.tendon_adr[tendons] + np.arange(2)[:, None]
        self.coupled, self.weights = model.wrap_objid[wraps], model.wrap_prm[wraps]
        self.bounds = np.concatenate([model.jnt_range[self.driven], model.tendon_range[tendons]]).T

    def __call__(self, settings):
        """[15] from [24]."""
        angles, (last, before), weights = self.data.qpos, self.coupled, self.weights
        angles[self.driven], lengths = np.split(settings, [len(self.driven)])
        following = (lengths - weights[1] * angles[before]) / weights[0]
        angles[last] = following.clip(*self.model.jnt_range[last].T)
        mujoco.mj_kinematics(self.model, self.data)
        return self.data.site_xpos[self.sites].ravel()


def least_distance(fingertips, goal, enough, random):
    """Metres. The search ends once it is under `enough`."""

    def millimetres(settings):
        return 1000 * np.array([fingertips(column) - goal for column in settings.T]).T

    least = np.inf
    for start in range(STARTS):
        guess = random.uniform(*fingertips.bounds) if start else fingertips.bounds.mean(0)
        found, _ = least_squares(guess, millimetres, fingertips.bounds, max_iter=60, verbose=0)
        least = min(least, np.linalg.norm(fingertips(found) - goal))
        if least < enough:
            break
    return least


def hand_reach():
    env = gymnasium.make("HandReach-v3").unwrapped
    fingertips, random = Fingertips(env.model), np.random.default_rng(0)
    goals = [env.reset(seed=seed)[0]["desired_goal"] for seed in range(GOALS)]
    distances = np.array([least_distance(fingertips, goal, env.distance_threshold, random) for goal in goals])
    beyond = distances >= env.distance_threshold
    moved = np.linalg.norm((goals - env.initial_goal).reshape(GOALS, -1, 3), axis=-1)[:, :-1].argmax(1)
    return {
        "out_of_reach": beyond.mean(),
        "by_finger": {name: int(beyond[moved == at].sum()) for at, name in enumerate(FINGERTIPS[:-1])},
    }


def pen():
    env = gymnasium.make("HandManipulatePenRotate-v1").unwrapped
    goals = [env.reset(seed=seed)[0]["desired_goal"] for seed in range(GOALS)]
    return {"out_of_reach": np.mean([env.compute_reward(goal, goal, {}) < 0 for goal in goals])}


if __name__ == "__main__":
    gymnasium.register_envs(gymnasium_robotics)
    figures = {"goals": GOALS, "HandReach": hand_reach(), "PenRotate": pen()}
    print(figures)
    write_result("hand_ceilings", figures)
