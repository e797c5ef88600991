"""Train each variant of a study on each seed, and write its result file, table and curves.

    python experiments/study.py experiments/studies/push_ablation.yaml

A study's file has `common` overrides, `variants` (name: overrides) and `seeds`. Optionally:
    extends         another study, whose keys hold unless this one has them
    jobs            runs side by side
    reuse_processes train through `herl.train`, so that short runs do not each import torch
    score_episodes  fresh stock episodes on which `herl eval` then scores each policy
    compare         variant: baseline, for ratios of their steps and seconds

Finished runs are skipped and broken ones resumed. The runs, `table.md` and `curves.png` go into
`runs/studies/NAME/`, and the figures into `experiments/results/NAME.json`.
"""

import argparse
import json
import shlex
import subprocess
import sys
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor, wait
from contextlib import redirect_stdout, suppress
from multiprocessing import get_context
from pathlib import Path
from time import perf_counter

import psutil
import yaml
from tables import ratio_table, table

import herl
from herl.core import machine
from herl.runs import comparison
from herl.runs.comparison import read_run
from herl.runs.folder import has_begun, read_record
from herl.runs.progress import read_progress

HERL = (sys.executable, "-m", "herl")
RESULTS = Path(__file__).parent / "results"
SCORING_SEED = 7
Trainer = Callable[[list[str]], dict]


def measure(
    folder: Path, overrides: list[str], score_episodes: int = 0, train: Trainer | None = None
) -> dict:
    """One run. By default it is a process of its own, timed from outside."""
    summary = folder / "measured.json"
    if summary.exists() and (known := json.loads(summary.read_text()))["overrides"] == overrides:
        return known["result"]
    if summary.exists():
        sys.exit(f"{folder} was trained with other overrides. Delete it to train it again.")
    resumed = has_begun(folder)
    measured = (train or train_as_command)(
        [f"resume={folder}"] if resumed else [*overrides, f"run_dir={folder}"]
    )
    record, rows = read_record(folder), read_progress(folder)
    result = {
        "solved": record["status"] == "solved",
        "env_steps": record["env_steps"],
        "seconds": round(record["wall_seconds"], 1),
        "last_success": rows[-1]["eval_success"],
    } | ({} if resumed else measured)
    if score_episodes:
        result["scored_success"] = score(folder, score_episodes)["success_rate"]
    summary.write_text(json.dumps({"overrides": overrides, "result": result}))
    print(folder, result, flush=True)
    return result


def train_as_command(arguments: list[str], code: Path | None = None) -> dict:
    """The seconds and peak memory of `herl train` and all its processes. `code` is another checkout."""
    begun, peak = perf_counter(), 0
    process = psutil.Popen([*HERL, "train", *arguments], stdout=subprocess.DEVNULL, cwd=code)
    with ThreadPoolExecutor(1) as pool:
        ended = pool.submit(lambda: (process.wait(), perf_counter()))
        while not wait([ended], timeout=0.5).done:
            with suppress(psutil.NoSuchProcess):
                family = [process, *process.children(recursive=True)]
                peak = max(peak, sum(each.memory_info().rss for each in family))
    status, finished = ended.result()
    if status:
        sys.exit(f"This run failed: herl train {shlex.join(arguments)}")
    return {"seconds": round(finished - begun, 1), "peak_mebibytes": peak // 2**20}


def train_here(arguments: list[str]) -> dict:
    with redirect_stdout(None):
        herl.train(overrides=arguments)
    return {}


def score(folder: Path, episodes: int, seed: int = SCORING_SEED) -> dict:
    command = [*HERL, "eval", folder, "--json", f"--episodes={episodes}", f"--seed={seed}"]
    return json.loads(subprocess.check_output([*command, f"--workers={machine.available_cores()}"]))


def write_result(name: str, result: dict, *packages: str) -> None:
    """JSON with one line for each innermost record, which keeps the files short."""
    result = result | {"versions": machine.versions(*packages), "hardware": machine.hardware()}
    RESULTS.mkdir(exist_ok=True)
    (RESULTS / f"{name}.json").write_text(_dumps(result) + "\n")


def _dumps(value: object, indent: str = "") -> str:
    if not isinstance(value, dict) or not any(isinstance(each, dict) for each in value.values()):
        return json.dumps(value)
    inner = indent + "  "
    lines = [f"{inner}{json.dumps(str(key))}: {_dumps(each, inner)}" for key, each in value.items()]
    return "{\n" + ",\n".join(lines) + f"\n{indent}}}"


def read_study(file: Path) -> dict:
    study = yaml.safe_load(file.read_text())
    return (read_study(file.with_stem(study["extends"])) if "extends" in study else {}) | study


def run_study(file: Path, runs: Path) -> dict:
    study = read_study(file)
    jobs = study.get("jobs", 1)
    shared = [f"cores={max(1, machine.available_cores() // jobs)}"] if jobs > 1 else []

    def folder(name: str, seed: int) -> Path:
        return runs / file.stem / "".join(each if each.isalnum() else "_" for each in name) / str(seed)

    def run(job: tuple[str, int]) -> dict:
        name, seed = job
        overrides = [
            *shlex.split(f"{study.get('common', '')} {study['variants'][name]}"),
            *shared,
            f"seed={seed}",
        ]
        train = train_in_pool if study.get("reuse_processes") else train_as_command
        return measure(folder(name, seed), overrides, study.get("score_episodes", 0), train)

    def train_in_pool(arguments: list[str]) -> dict:
        return processes.submit(train_here, arguments).result()

    wanted = [(name, seed) for seed in study["seeds"] for name in study["variants"]]
    with ProcessPoolExecutor(jobs, get_context("spawn")) as processes, ThreadPoolExecutor(jobs) as pool:
        results = dict(zip(wanted, pool.map(run, wanted), strict=True))
    variants = {name: {seed: results[name, seed] for seed in study["seeds"]} for name in study["variants"]}
    text = table(variants) + (f"\n\n{ratio_table(variants, study['compare'])}" if "compare" in study else "")
    (runs / file.stem / "table.md").write_text(text + "\n")
    print(text)
    groups: dict[tuple[str, str], list] = {}
    for name, seed in wanted:
        environment = read_record(folder(name, seed))["env_id"]
        groups.setdefault((environment, name), []).append(read_run(folder(name, seed), {}))
    comparison.draw(groups, "env_steps", "eval_success", runs / file.stem / "curves.png")
    return variants


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("studies", type=Path, nargs="+")
    parser.add_argument("--runs", type=Path, default=Path("runs/studies"))
    arguments = parser.parse_args()
    for each in arguments.studies:
        write_result(each.stem, {"runs": run_study(each, arguments.runs)})
