"""What finding the automatic recipe adds to the pushing runs of `own_robots.yaml`.

    python experiments/recipe_cost.py

Run it on the machine that ran that study. Probing is left out, since `recipe=plain` needs it too.
"""

import json
import statistics
from contextlib import redirect_stdout
from functools import partial
from timeit import repeat

from study import RESULTS, write_result

from herl.envs import describe
from herl.recipe import find_recipe

TASKS = {
    "Puck": "examples.puck:Puck-v0",
    "PandaPush": "panda_gym:PandaPush-v3",
    "HiddenPush": "experiments.suite:HiddenPush-v0",
    "ArmPush": "experiments.suite:ArmPush-v0",
}

if __name__ == "__main__":
    runs, costs = json.loads((RESULTS / "own_robots.json").read_text())["runs"], {}
    for name, env_id in TASKS.items():
        with redirect_stdout(None):
            seconds = statistics.median(repeat(partial(find_recipe, describe(env_id)), number=1, repeat=3))
        whole = statistics.median(run["seconds"] for run in runs[name].values())
        costs[name] = {"seconds": round(seconds, 2), "adds": round(seconds / (whole - seconds), 3)}
        print(name, costs[name], flush=True)
    write_result("recipe_cost", {"tasks": costs})
