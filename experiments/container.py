"""Build the Dockerfile, and use the image to train, stop, resume, film and export.

    python experiments/container.py
    python experiments/container.py --tool buildah --base IMAGE -- --build-arg NAME=VALUE

It takes the first of Docker, Podman and Buildah that works. What follows `--` goes to the build command.
The image, the containers and the runs are removed at the end. It needs psutil, but not herl, on the host.
"""

import argparse
import csv
import json
import shutil
import signal
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path
from uuid import uuid4

import psutil

ROOT = Path(__file__).parents[1]
NAME = f"herl-check-{uuid4().hex[:8]}"
"""Of the image, the volume and the container that is stopped."""
SECONDS_TO_WAIT = 600

DESCRIBE_IMAGE = """
import json, os, platform
from importlib.metadata import version

versions = {name: version(name) for name in ("herl", "torch", "numpy", "mujoco", "onnxruntime")}
system = platform.freedesktop_os_release()["PRETTY_NAME"]
print(json.dumps({"system": system, "user": os.getuid(), "python": platform.python_version(), **versions}))
"""
MEASURE_FILM = """
import json, imageio.v2 as imageio, numpy as np

frames = np.array([frame for frame in imageio.get_reader("runs/reach.mp4")], np.float32)
change = np.abs(frames[-1] - frames[0]).max()
print(json.dumps({"frames": len(frames), "contrast": int(frames[0].std()), "largest_change": int(change)}))
"""
PLAY_EXPORTED_POLICY = """
import json, gymnasium, gymnasium_robotics, numpy as np, onnxruntime

session, env, successes = onnxruntime.InferenceSession("runs/reach.onnx"), gymnasium.make("FetchReach-v4"), []
for seed in range(20):
    (observation, _), truncated = env.reset(seed=seed), False
    while not truncated:
        inputs = {key: value[None].astype(np.float32) for key, value in observation.items()}
        observation, _, _, truncated, info = env.step(session.run(None, inputs)[0][0])
    successes.append(float(info["is_success"]))
print(json.dumps({"episodes": len(successes), "success": sum(successes) / len(successes)}))
"""


def output_of(*command: str) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout.strip()


def check(condition: object, failure: str) -> None:
    if not condition:
        sys.exit(f"Failed: {failure}")


class Engine:
    """Docker or Podman. Each command gets a new container, and the runs lie in a volume."""

    def __init__(self, tool: str, cleanup: ExitStack) -> None:
        self.run = [tool, "run", "--rm", "--network=none", f"--volume={NAME}:/work/runs"]
        self.tool = tool
        output_of(tool, "volume", "create", NAME)
        cleanup.callback(output_of, tool, "volume", "rm", NAME)

    def herl(self, *words: str) -> list[str]:
        return [*self.run, f"--name={NAME}", NAME, *words]

    def program(self, name: str, *words: str) -> list[str]:
        return [*self.run, f"--entrypoint={name}", NAME, *words]

    def stop(self, _: psutil.Popen) -> None:
        output_of(self.tool, "stop", "-t", "120", NAME)


class Buildah:
    """Buildah needs no daemon. All commands share one working container, which keeps the runs."""

    def __init__(self, cleanup: ExitStack) -> None:
        self.container = output_of("buildah", "from", "--pull-never", NAME)
        cleanup.callback(output_of, "buildah", "rm", self.container)
        # `buildah run` ignores the image's entry point.
        image = json.loads(output_of("buildah", "inspect", "--type=image", NAME))
        self.entry_point = image["OCIv1"]["config"]["Entrypoint"]

    def herl(self, *words: str) -> list[str]:
        return self.program(*self.entry_point, *words)

    def program(self, name: str, *words: str) -> list[str]:
        return ["buildah", "run", self.container, "--", name, *words]

    def stop(self, process: psutil.Popen) -> None:
        """Buildah has no `stop`, so this signals the entry point's process, as an engine would."""
        children = process.children(recursive=True)
        next(child for child in children if child.name() == self.entry_point[0]).terminate()


Image = Engine | Buildah


def python(image: Image, code: str) -> dict:
    return json.loads(output_of(*image.program("python", "-c", code)).splitlines()[-1])


def status_of(image: Image, run: str) -> str:
    return json.loads(output_of(*image.program("cat", f"{run}/run.json")))["status"]


def evaluations_of(image: Image, run: str) -> list[dict]:
    return list(csv.DictReader(output_of(*image.program("cat", f"{run}/progress.csv")).splitlines()))


def train(image: Image) -> dict:
    subprocess.run(image.herl("train", "seed=1", "run_dir=runs/reach"), check=True)
    status, last = status_of(image, "runs/reach"), evaluations_of(image, "runs/reach")[-1]
    check(status == "solved", f"FetchReach ended as {status}.")
    return {"status": status, "env_steps": int(last["env_steps"]), "success": float(last["eval_success"])}


def stop(image: Image) -> dict:
    endless = "total_steps=1e6", "stop_at_success=null"
    process = psutil.Popen(image.herl("train", "seed=2", *endless, "run_dir=runs/stopped"))
    has_policy = image.program("test", "-e", "runs/stopped/policy.pt")
    deadline = time.monotonic() + SECONDS_TO_WAIT
    try:
        while subprocess.run(has_policy, capture_output=True).returncode:
            check(process.poll() is None and time.monotonic() < deadline, "The run was never evaluated.")
            time.sleep(1)
    finally:
        if process.poll() is None:
            image.stop(process)
    code, status = int(process.wait(SECONDS_TO_WAIT)), status_of(image, "runs/stopped")
    check(code == 128 + signal.SIGTERM, f"After SIGTERM, the exit status was {code}.")
    check(status == "interrupted", f"After SIGTERM, the run's status was {status}.")
    return {"exit_status": code, "status": status}


def resume(image: Image) -> dict:
    before = evaluations_of(image, "runs/stopped")
    budget = int(before[-1]["env_steps"]) + 5000
    subprocess.run(image.herl("train", "resume=runs/stopped", f"total_steps={budget}"), check=True)
    status, after = status_of(image, "runs/stopped"), evaluations_of(image, "runs/stopped")
    check(after[: len(before)] == before, "The resumed run lost or changed its earlier evaluations.")
    check(status == "finished" and int(after[-1]["env_steps"]) >= budget, "The resumed run ended early.")
    return {"status": status, "evaluations_before": len(before), "evaluations_after": len(after)}


def film(image: Image) -> dict:
    subprocess.run(image.herl("eval", "runs/reach", "--episodes=1", "--video=runs/reach.mp4"), check=True)
    found = python(image, MEASURE_FILM)
    check(found["frames"] >= 50, "The video is shorter than an episode.")
    check(found["contrast"] > 20 and found["largest_change"] > 50, "The video is blank, or stands still.")
    return found


def export(image: Image) -> dict:
    subprocess.run(image.herl("export", "runs/reach", "-o", "runs/reach.onnx"), check=True)
    found = python(image, PLAY_EXPORTED_POLICY)
    check(found["success"] >= 0.8, f"The exported policy succeeded in {found['success']} of its episodes.")
    return found


def find_tool() -> str:
    # Docker's client may be installed where no engine runs.
    for tool in ("docker", "podman", "buildah"):
        if shutil.which(tool) and subprocess.run([tool, "info"], capture_output=True).returncode == 0:
            return tool
    sys.exit("None of Docker, Podman and Buildah works here.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--tool", choices=("docker", "podman", "buildah"))
    parser.add_argument("--base", metavar="IMAGE", help="in place of the Dockerfile's base image")
    parser.add_argument("--note", default="", help="for the result file: what is special about this build")
    parser.add_argument("options", nargs="*", help="for the build command")
    arguments = parser.parse_args()
    tool, options = arguments.tool or find_tool(), arguments.options
    if arguments.base:
        options = [*options, f"--build-arg=BASE_IMAGE={arguments.base}"]

    with ExitStack() as cleanup:
        subprocess.run([tool, "build", f"--tag={NAME}", *options, ROOT], check=True)
        cleanup.callback(output_of, tool, "rmi", NAME)
        image = Buildah(cleanup) if tool == "buildah" else Engine(tool, cleanup)
        result = {
            "tool": output_of(tool, "--version"),
            "base": arguments.base or "the Dockerfile's",
            "note": arguments.note,
            "image": python(image, DESCRIBE_IMAGE),
        }
        check(result["image"]["user"] != 0, "The image runs as root.")
        result |= {step.__name__: step(image) for step in (train, stop, resume, film, export)}
    text = json.dumps(result, indent=2)
    (ROOT / "experiments/results/container.json").write_text(text + "\n")
    print(text)


if __name__ == "__main__":
    main()
