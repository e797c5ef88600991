"""Train each variant of a study on each seed, and write its result file and table.

    python experiments/study.py experiments/studies/push_techniques.yaml

A study's file has `common` overrides, `variants` (name: overrides) and `seeds`. Optionally `jobs`, the runs
side by side, and `score_episodes`, fresh stock episodes on which `herl eval` then scores each policy.
Finished runs are skipped and broken ones resumed. Runs are kept under `runs/studies/`.
"""

import argparse
import json
import os
import shlex
import statistics
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from time import perf_counter

import yaml

from herl import machine
from herl.reporting.progress import read_progress
from herl.run_folder import RECORD_FILE, read_record

HERL = (sys.executable, "-m", "herl")
RESULTS = Path(__file__).parent / "results"
SCORING_SEED = 7


def measure(folder: Path, overrides: list[str], score_episodes: int = 0) -> dict:
    """One run as a process of its own, timed from outside."""
    summary = folder / "measured.json"
    if summary.exists() and (known := json.loads(summary.read_text()))["overrides"] == overrides:
        return known["result"]
    if summary.exists():
        sys.exit(f"{folder} was trained with other overrides. Delete it to train it again.")
    resumed = (folder / RECORD_FILE).exists()
    arguments = [f"resume={folder}"] if resumed else [*overrides, f"run_dir={folder}"]
    begun = perf_counter()
    process = subprocess.Popen([*HERL, "train", *arguments], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    seconds = perf_counter() - begun
    if status:
        sys.exit(f"This run failed: herl train {shlex.join(arguments)}")
    record, rows = read_record(folder), read_progress(folder)
    result = {
        "solved": record["status"] == "solved",
        "env_steps": record["env_steps"],
        "seconds": round(record["wall_seconds"] if resumed else seconds, 1),
        "last_success": rows[-1]["eval_success"],
        "peak_mebibytes": usage.ru_maxrss // 1024,
    }
    if score_episodes:
        command = [*HERL, "eval", folder, "--json", f"--episodes={score_episodes}", f"--seed={SCORING_SEED}"]
        command += [f"--workers={machine.available_cores()}"]
        result["scored_success"] = json.loads(subprocess.check_output(command))["success_rate"]
    summary.write_text(json.dumps({"overrides": overrides, "result": result}))
    print(folder, result, flush=True)
    return result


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


def table(variants: dict[str, dict[int, dict]]) -> str:
    """Markdown. A run that spent its budget is marked with >, and counts with that budget."""

    def cell(runs: list[dict], key: str, unit: float, form: str, bound: bool = True) -> str:
        def mark(solved: bool) -> str:
            return ">" if bound and not solved else ""

        each = ", ".join(f"{mark(run['solved'])}{run[key] / unit:{form}}" for run in runs)
        middle = statistics.median(run[key] for run in runs) / unit
        most_solved = 2 * sum(run["solved"] for run in runs) > len(runs)
        return f"**{mark(most_solved)}{middle:{form}}** ({each})" if len(runs) > 1 else each

    lines = ["| Variant | Thousand steps | Seconds | Success |", "|---|---|---|---|"]
    for name, by_seed in variants.items():
        runs = list(by_seed.values())
        success = "scored_success" if "scored_success" in runs[0] else "last_success"
        cells = (
            cell(runs, "env_steps", 1000, ".0f"),
            cell(runs, "seconds", 1, ".0f"),
            cell(runs, success, 1, ".2f", bound=False),
        )
        lines.append(f"| {name} | {' | '.join(cells)} |")
    return "\n".join(lines)


def run_study(file: Path, runs: Path) -> dict:
    study = yaml.safe_load(file.read_text())
    jobs = study.get("jobs", 1)
    shared = [f"cores={max(1, machine.available_cores() // jobs)}"] if jobs > 1 else []

    def run(job: tuple[str, int]) -> dict:
        name, seed = job
        overrides = [
            *shlex.split(f"{study.get('common', '')} {study['variants'][name]}"),
            *shared,
            f"seed={seed}",
        ]
        folder = runs / file.stem / "".join(each if each.isalnum() else "_" for each in name) / str(seed)
        return measure(folder, overrides, study.get("score_episodes", 0))

    wanted = [(name, seed) for seed in study["seeds"] for name in study["variants"]]
    with ThreadPoolExecutor(jobs) as pool:
        results = dict(zip(wanted, pool.map(run, wanted), strict=True))
    variants = {name: {seed: results[name, seed] for seed in study["seeds"]} for name in study["variants"]}
    print(table(variants))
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
