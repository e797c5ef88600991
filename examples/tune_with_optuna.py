"""Search for the settings that reach the highest success within a budget.

    pip install ".[tune]"
    python examples/tune_with_optuna.py runs/search --trials 20 env=fetch_push total_steps=30000

The study is kept in the folder. Repeat the command to add trials, or run it several times at once.
"""

import argparse
from pathlib import Path

import optuna
from optuna.storages.journal import JournalFileBackend, JournalFileOpenLock, JournalStorage

from herl.cli.sweep import objective
from herl.errors import RunError


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", type=Path)
    parser.add_argument("overrides", nargs="*", default=[], metavar="KEY=VALUE", help="for every trial")
    parser.add_argument("--trials", type=int, default=20)
    arguments = parser.parse_intermixed_args()

    def run(trial: optuna.Trial) -> float:
        trial.suggest_float("agent.learning_rate", 1e-4, 1e-2, log=True)
        trial.suggest_float("agent.tau", 0.005, 0.2, log=True)
        trial.suggest_int("replay.n_step", 1, 4)
        chosen = [f"{key}={value}" for key, value in trial.params.items()]
        # Stopping early would give every good trial about the same score.
        fixed = ["stop_at_success=null", f"run_dir={arguments.folder / str(trial.number)}"]
        return objective([*arguments.overrides, *chosen, *fixed])

    arguments.folder.mkdir(parents=True, exist_ok=True)
    journal = str(arguments.folder / "study.log")
    # Optuna's default lock is a symbolic link, which needs privileges on Windows.
    storage = JournalStorage(JournalFileBackend(journal, JournalFileOpenLock(journal)))
    study = optuna.create_study(storage=storage, study_name="herl", direction="maximize", load_if_exists=True)
    # A trial that diverges raises RunError, and the search goes on.
    study.optimize(run, n_trials=arguments.trials, catch=RunError)
    print(
        f"Best success {study.best_value:.2f}:",
        *(f"{key}={value}" for key, value in study.best_params.items()),
    )


if __name__ == "__main__":
    main()
