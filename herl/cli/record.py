"""Save a policy's episodes as demonstrations for another run, or as a dataset for offline training.

examples:
  herl record runs/x -o shown.npz --episodes 50 --successful
  herl train env=fetch_pick_and_place demonstrations.path=shown.npz agent.cloning=1
  herl record runs/x -o noisy.npz --episodes 500 --noise 0.5
  herl train env=fetch_push dataset=noisy.npz
"""

import argparse
from contextlib import closing
from pathlib import Path

from herl.errors import require


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("run", type=Path, metavar="RUN", help="a run folder or a policy.pt")
    add("overrides", nargs="*", metavar="KEY=VALUE", help="of env.id, env.kwargs and task")
    add("-o", "--output", type=Path, required=True, metavar="FILE", help="the file to write")
    add("--episodes", type=int, default=100, metavar="N", help="how many to play; default: 100")
    add("--seed", type=int, default=0, metavar="N", help="picks the episodes; default: 0")
    add("--noise", type=float, default=0.0, metavar="STD", help="on the actions, which span -1 to 1")
    add("--successful", action="store_true", help="keep only those that end in success")


def run(arguments: argparse.Namespace) -> int:
    from herl.api.evaluate import is_perturbation, open_env, open_policy
    from herl.core.seeds import episode_seeds
    from herl.demonstrations import save_episodes
    from herl.envs import make_vector_env
    from herl.envs.description import IF_SIMULATED
    from herl.evaluation.rollout import play

    require(arguments.episodes > 0, "--episodes must be at least 1.")
    require(arguments.seed >= 0, "--seed must be 0 or more.")
    require(0 <= arguments.noise <= 100, "--noise must be a standard deviation between 0 and 100.")
    require(not any(map(is_perturbation, arguments.overrides)), "herl record takes no perturb settings.")
    file = arguments.output
    require(not file.exists(), f"{file} exists. Choose another name, or delete it.")
    policy = open_policy(arguments.run)
    description = open_env(policy, None, arguments.overrides)
    require(
        not (arguments.noise and description.may_be_real),
        f"{description.spec.id} may be a real robot, so herl adds no --noise to its actions. {IF_SIMULATED}",
    )
    # They will be trained on, so they must not be the episodes that `herl eval` scores.
    seeds = episode_seeds(arguments.seed, "training", arguments.episodes, "demonstrations")
    with closing(make_vector_env(description, 1, backend="gymnasium", workers=0)) as env:
        played = list(play(policy, env, seeds, noise=arguments.noise))
    successes = [each for each in played if each.statistics["success"] == 1]
    kept = [each.episode for each in (successes if arguments.successful else played) if each.episode]
    require(kept, "No episode reported success. Train the policy further, or leave out --successful.")
    save_episodes(file, kept)
    print(f"Saved {len(kept)} of {arguments.episodes} episodes to {file}.")
    if arguments.noise:
        print(f"With the noise, {len(successes)} ended in success.")
    return 0
