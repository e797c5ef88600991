"""Score runs of Slide and the Shadow Hand, and draw their curves beside the published figures.

    herl train env=hand_block seed=911 run_dir=runs/block
    python experiments/hard_tasks.py runs/block

These runs take hours, so they are added one by one to `results/hard_tasks.json`. A run takes the place of one
with the same task, label and seed. Without runs, this only draws `docs/images/hard_tasks.png` again.
"""

import argparse
import json
from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter
from study import RESULTS, score, write_result

from herl.config.stored import read_config
from herl.runs.folder import read_record
from herl.runs.progress import read_progress

EPISODES = 400
PRESET = "preset"
PICTURE = Path(__file__).parents[1] / "docs" / "images" / "hard_tasks.png"
PUBLISHED = {
    "FetchSlide-v4": ("mrl", {320e3: 0.6, 1e6: 0.8, 2.5e6: 0.88}),
    "HandReach-v3": ("HER", {2e6: 0.4}),
    "HandManipulatePenRotate-v1": ("DTGSH", {8e6: 0.21}),
    "HandManipulateBlockRotateXYZ-v1": ("DTGSH", {8e6: 0.62}),
    "HandManipulateEggFull-v1": ("mrl", {3.3e6: 0.18, 5e6: 0.37, 8e6: 0.6, 15e6: 0.85}),
}
"""The best that we know of for so few steps. docs/results.md has the sources."""


def measure(folder):
    record, scored = read_record(folder), score(folder, EPISODES)
    return {
        "env_steps": record["env_steps"],
        "minutes": round(record["wall_seconds"] / 60, 1),
        "cores": read_config(folder)["cores"] or record["hardware"]["cores"],
        "processor": record["hardware"]["processor"],
        "episodes": EPISODES,
        "success": scored["success_rate"],
        "ever_success": scored["ever_success_rate"],
        "curve": [[int(row["env_steps"]), round(row["eval_success"], 3)] for row in read_progress(folder)],
    }


def draw(tasks):
    figure = Figure(figsize=(4 * len(tasks), 3), layout="constrained")
    for index, task in enumerate(tasks):
        panel, (source, points) = figure.add_subplot(1, len(tasks), 1 + index), PUBLISHED[task]
        variants = sorted(tasks[task].items(), key=lambda each: each[0] != PRESET)
        for colour, (label, seeds) in enumerate(variants):
            curves = [zip(*run["curve"], strict=True) for run in seeds.values()]
            lines = [panel.plot(*curve, f"C{colour}", linewidth=1)[0] for curve in curves]
            lines[0].set_label(label)
        panel.plot(list(points), list(points.values()), "ko:", label=f"{source}, published")
        panel.set(title=task, xlabel="environment steps", ylabel="success", xlim=(0, None), ylim=(0, 1))
        panel.xaxis.set_major_formatter(EngFormatter(sep=""))
        panel.spines[["top", "right"]].set_visible(False)
        panel.grid(alpha=0.3)
        panel.legend(frameon=False, fontsize="small")
    figure.savefig(PICTURE, dpi=90)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("runs", nargs="*", type=Path)
    parser.add_argument("--label", default=PRESET, help="what sets these runs apart from the preset")
    arguments = parser.parse_args()
    measured = [(read_config(folder), measure(folder)) for folder in arguments.runs]
    tasks = json.loads((RESULTS / "hard_tasks.json").read_text())["tasks"]
    for config, run in measured:
        tasks.setdefault(config["env"]["id"], {}).setdefault(arguments.label, {})[str(config["seed"])] = run
    write_result("hard_tasks", {"tasks": tasks})
    draw(tasks)
