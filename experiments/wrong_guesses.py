"""How often the recipe would accept a false effector, and how often it misses the true one.

    python experiments/wrong_guesses.py

On each robot and seed of play, the false effectors are all other runs of neighbouring entries that move, and
the true one's coordinates swapped. `studies/wrong_guesses.yaml` shows what such a guess would cost.
"""

from collections import Counter
from contextlib import closing

from study import write_result

from herl.envs import describe, make_vector_env
from herl.recipe.effector import Effector, Search
from herl.recipe.measuring import Trials, push_the_object

SEEDS = range(41_000, 46_000, 1000)
ROBOTS = {
    # The effector as a position, and the same as an offset if the observation has that.
    "examples.puck:Puck-v0": ((0, 1), (4, 5)),
    "experiments.suite:ArmPush-v0": ((19, 20), None),
    "experiments.suite:HiddenPickAndPlace-v0": ((0, 1, 2), (6, 7, 8)),
}


def count(id: str, position: tuple, offset: tuple | None) -> Counter:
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
    return counts


if __name__ == "__main__":
    results = {id: dict(count(id, *truth)) for id, truth in ROBOTS.items()}
    print(*(f"{id}: {counts}" for id, counts in results.items()), sep="\n")
    write_result("guesses_rejected", {"robots": results})
