"""`progress.csv`: one row for each evaluation."""

import csv
from pathlib import Path

from herl.runs.folder import PROGRESS_FILE, write_text

COUNTERS = ("env_steps", "updates", "wall_seconds", "eval_episodes")
TAGS = {
    "eval_success": "eval/success_rate",
    "eval_return": "eval/return",
    "eval_distance": "eval/final_distance",
    "train_success": "train/success_rate",
    "q": "value/q",
    "critic_loss": "loss/critic",
    "rewarded_share": "replay/rewarded_share",
}


def read_progress(folder: Path) -> list[dict[str, float]]:
    """A run's rows. An unavailable value is NaN, and a line that a kill cut short is left out."""
    text = (folder / PROGRESS_FILE).read_text(encoding="utf-8-sig")
    rows = csv.DictReader(text[: text.rfind("\n") + 1].splitlines())
    return [{name: float(value or "nan") for name, value in row.items()} for row in rows]


class ProgressFile:
    """Appends rows, after dropping any beyond `first_step` that a stopped run left."""

    def __init__(self, folder: Path, first_step: int) -> None:
        self.file = folder / PROGRESS_FILE
        lines = self.file.read_text(encoding="utf-8-sig").split("\n")[1:-1] if self.file.exists() else []
        kept = [line for line in lines if line and int(line.partition(",")[0]) <= first_step]
        write_text(self.file, "\n".join([",".join([*COUNTERS, *TAGS]), *kept, ""]))

    def append(
        self, steps: int, updates: int, seconds: float, episodes: int, scalars: dict[str, float]
    ) -> None:
        values = [f"{scalars[tag]:.6g}" if tag in scalars else "" for tag in TAGS.values()]
        with self.file.open("a", encoding="utf-8") as file:
            print(steps, updates, f"{seconds:.2f}", episodes, *values, sep=",", file=file)
