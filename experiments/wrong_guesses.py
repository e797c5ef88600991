"""How often the recipe accepts a false effector or a false mirror, and how often it misses a true one.

    python experiments/wrong_guesses.py

On each robot and seed of play, the false effectors are all other runs of neighbouring entries that move, and
the true one's coordinates swapped. The false mirrors are each true one with a sign of one action, or of the
effector's position, wrong. `studies/wrong_guesses.yaml` shows what such a guess would cost.
"""

from collections import Counter
from contextlib import closing
from dataclasses import replace

import numpy as np
from study import write_result

from herl.envs import describe, make_vector_env
from herl.recipe.effector import Effector, Search
from herl.recipe.measuring import Trials, push_the_object

SEEDS = range(41_000, 46_000, 1000)
ROBOTS = {
    # The effector as a position, the same as an offset if the observation has that, and the true mirrors.
    "examples.puck:Puck-v0": ((0, 1), (4, 5), (0, 1)),
    "experiments.suite:ArmPush-v0": ((19, 20), None, (1,)),
    "experiments.suite:HiddenPickAndPlace-v0": ((0, 1, 2), (6, 7, 8), (0, 1)),
}


def with_wrong_sign(reflection, index):
    sign, offset = reflection.sign.copy(), reflection.offset.copy()
    sign[index], offset[index] = 1, 0
    return replace(reflection, sign=sign, offset=offset)


def count(id: str, position: tuple, offset: tuple | None, axes: tuple) -> Counter:
    description, counts = describe(id), Counter()
    with closing(make_vector_env(description, 1, workers=0)) as env:
        for seed in SEEDS:
            scene = push_the_object(Trials(env, seed), description, description.tolerance)
            counts["plays"] += 1
            if scene is None or scene.effector.indices not in (position, offset):
                continue
            counts["true effector found"] += 1
            search = Search(scene.motion)
            swapped = Effector((position[1], position[0], *position[2:]), 0)
            for guess in [swapped, *search.candidates()]:
                if guess != Effector(position, 0) and guess.indices != offset:
                    counts["false effectors"] += 1
                    counts["false effectors accepted"] += search.confirms(guess)
            guesses = scene.guess_mirrors()
            false = [each for axis, each in guesses.items() if axis not in axes]
            for axis in axes:
                counts["true mirrors"] += 1
                if true := guesses.get(axis):
                    counts["true mirrors accepted"] += scene.is_mirror(true)
                    action = np.flatnonzero(true.action.sign < 0)[0]
                    false.append(replace(true, action=with_wrong_sign(true.action, action)))
                    false.append(replace(true, observation=with_wrong_sign(true.observation, position[axis])))
            counts["false mirrors"] += len(false)
            counts["false mirrors accepted"] += sum(scene.is_mirror(each) for each in false)
    return counts


if __name__ == "__main__":
    results = {id: dict(count(id, *truth)) for id, truth in ROBOTS.items()}
    print(*(f"{id}: {counts}" for id, counts in results.items()), sep="\n")
    write_result("guesses_rejected", {"robots": results})
