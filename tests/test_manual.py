"""The manual builds, its links and paths exist, its reference is current, and its examples run.

A comment before a block of code either names a file to save it as, or says why it cannot run here.
"""

import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import herl
from docs.make_reference import current_pages
from herl.cli.main import main
from herl.runs.folder import read_record

ROOT = Path(__file__).parent.parent
BLOCK = re.compile(r"^(?:<!-- (.*) -->\n)?```(sh|python|yaml)\n((?:.*\n)*?)```", re.MULTILINE)
TEXT = (".py", ".md", ".yaml", ".ipynb")
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
# The tutorial is followed in full, the results take hours, and Docker has experiments/container.py.
NOT_SHORTENED = ("tutorial", "results", "docker")
GUIDES = [each for each in PAGES if BLOCK.search(each.read_text("utf-8")) and each.stem not in NOT_SHORTENED]


def test_the_reference_is_current():
    for page, text in current_pages().items():
        assert page.read_text(encoding="utf-8") == text, "Run: python docs/make_reference.py"


def test_the_site_builds_and_every_link_into_it_has_a_target(tmp_path):
    shutil.copytree(ROOT / "docs", tmp_path / "docs")
    shutil.copy(ROOT / "mkdocs.yml", tmp_path)
    subprocess.run([sys.executable, "-m", "zensical", "build", "--strict"], cwd=tmp_path, check=True)
    assert "herl check" in (tmp_path / "site/search.json").read_text(encoding="utf-8")

    folders = ("herl", "configs", "examples", "experiments", "runner")
    files = [each for folder in folders for each in (ROOT / folder).rglob("*") if each.suffix in TEXT]
    texts = [each.read_text(encoding="utf-8") for each in (*files, *ROOT.glob("*.md"))]
    links = {each for text in texts for each in re.findall(r"docs/([\w-]+)\.md(?:#([\w-]+))?", text)}
    assert len(links) > 20
    for page, anchor in links:
        html = (tmp_path / "site" / page.replace("index", "") / "index.html").read_text(encoding="utf-8")
        assert not anchor or f'id="{anchor}"' in html, f"docs/{page}.md has no heading #{anchor}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_the_files_that_a_page_names_exist(page):
    folders = "herl|configs|examples|experiments|tests|docs"
    paths = re.findall(rf"(?<![\w/])(?:{folders})/[\w/-]+\.\w+", page.read_text(encoding="utf-8"))
    assert [each for each in paths if not (ROOT / each).exists()] == []


def commands(script):
    lines = (shlex.split(line, comments=True) for line in script.replace("\\\n", "").splitlines())
    return [words[1:] for words in lines if words[:1] == ["herl"]]


def shortened(words):
    if words[0] == "train" and any(each.startswith("dataset=") for each in words):
        return [*words, "total_updates=20"]
    if words[0] == "train" and "resume=runs/x" in words:
        return [*words, "total_steps=2000", "evaluation.final_episodes=2"]
    if words[0] == "train":
        return [*words, "total_steps=400", "evaluation.final_episodes=2"]
    if words[0] in ("eval", "robustness", "record") and "--replay" not in words:
        return [*words, "--episodes=2"]
    return words


def follow(page, change=shortened):
    """Run the page's `herl` commands and Python blocks in order. Returns the names that those define."""
    names = {"__name__": "__main__"}
    for comment, language, code in BLOCK.findall(page.read_text(encoding="utf-8")):
        if comment.startswith("Needs") and language == "sh":
            for words in commands(code):
                # --cfg takes a sweep only as one job in this mode.
                job = [each.replace("seed=1,2,3", "seed=1") for each in words if each not in ("-m", "--ray")]
                assert main([*job, *["hydra.mode=MULTIRUN"] * ("-m" in words), "--cfg"]) == 0
        elif comment.startswith("Needs"):
            compile(code, page.name, "exec")
        elif comment:
            Path(comment).parent.mkdir(parents=True, exist_ok=True)
            Path(comment).write_text(code)
        elif language == "python":
            exec(compile(code, page.name, "exec"), names)
        else:
            for words in commands(code):
                assert main(change(words)) == 0, shlex.join(words)
    return names


@pytest.fixture
def readers_folder(tmp_path, monkeypatch):
    shutil.copy(ROOT / "herl/envs/arm/small_arm.xml", tmp_path / "my_arm.xml")
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(ROOT), prepend=":")
    return tmp_path


@pytest.fixture(scope="module")
def solved_run(tmp_path_factory):
    return herl.train(run_dir=tmp_path_factory.mktemp("solved"), cores=1).run_dir


@pytest.mark.slow
def test_the_tutorial_ends_with_a_policy_that_picks(readers_folder):
    names = follow(ROOT / "docs/tutorial.md", change=lambda words: words)
    assert {read_record(each)["status"] for each in readers_folder.glob("runs/*/")} == {"solved"}
    assert names["done"]
    for made in ("report/index.html", "pick.gif", "runs/pick/policy.onnx", "runs/check_my_arm.png"):
        assert (readers_folder / made).stat().st_size > 1000


@pytest.mark.slow
@pytest.mark.parametrize("page", GUIDES, ids=lambda page: page.stem)
def test_the_examples_run_on_a_small_budget(page, readers_folder, request, monkeypatch):
    if "runs/x" in page.read_text(encoding="utf-8"):
        shutil.copytree(request.getfixturevalue("solved_run"), readers_folder / "runs/x")
    train, short = herl.train, shortened(["train"])[1:]
    monkeypatch.setattr(
        herl, "train", lambda overrides=(), **keys: train(overrides=[*overrides, *short], **keys)
    )
    follow(page)
