"""The manual agrees with the code: its examples run, and its generated pages are current.

A page's Python blocks run in order, in an empty folder with the files that they name. Each call of
`rlyard.train` is cut down to a few steps. A mark on the line above a block changes how it is run:

    <!-- example: file PATH -->                 It is saved as that file, and imported.
    <!-- example: system -->                    It is slow, so only `make test-system` runs it.
    <!-- example: tf-agents -->                 `make test-system` runs it in that side environment.
    <!-- example: fragment, since REASON -->    It is not run.
"""

import functools
import importlib
import json
import pkgutil
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path
from typing import NamedTuple

import gymnasium
import numpy as np
import pytest
from api_toys import SHORT, write_log
from commands import call
from made_up_sites import write_home
from ruamel.yaml import YAML

import rlyard
from rlyard.agents.registry import algorithms
from rlyard.tasks.loading import task_kinds

ROOT = Path(__file__).parents[1]
DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", ROOT / "benchmarks/README.md", *sorted(DOCS.rglob("*.md"))]
BLOCK = re.compile(r"^(?:<!-- example: ([^\n]+) -->\n)?```python\n(.*?)^```", re.M | re.S)
TEMPLATES = {
    "algorithms": ["Example", "Requirements", "Method", "Settings", "Metrics", "Results"],
    "tasks": ["Example", "Data", "Rules", "Score", "Controllers", "Settings"],
}


class Block(NamedTuple):
    mark: str  # This file's docstring lists the marks.
    code: str


def blocks_of(page):
    return [Block(*found) for found in BLOCK.findall(page.read_text())]


def pages_with(mark):
    found = [page for page in PAGES if any(block.mark == mark for block in blocks_of(page))]
    return [pytest.param(page, id=str(page.relative_to(ROOT))) for page in found]


def write_pendulum_log(file):
    env = gymnasium.make("Pendulum-v1", max_episode_steps=20)
    write_log(file, env, lambda observation: -observation[1:2], episodes=4)


def write_table(file):
    rows = np.random.default_rng(0).normal(size=(60, 4))
    ends = np.arange(60)[:, None] % 20 == 19
    header = "T,RH,valve,gain,truncated"
    np.savetxt(file, np.hstack([rows, ends]), "%.3g", ",", header=header, comments="")


def write_data_set(folder):
    write_pendulum_log("steps.npz")
    call(Path.cwd(), "rlyard", "data", "import", "steps.npz", "--to", folder)


def write_rllib_log(file):
    write_pendulum_log("steps.npz")
    log = np.load("steps.npz")
    names = {"obs": "observations", "new_obs": "next_observations", "dones": "timeouts"}
    names |= {"actions": "actions", "rewards": "rewards"}
    batch = {key: log[name].tolist() for key, name in names.items()}
    batch |= {"type": "SampleBatch", "eps_id": [step // 20 for step in range(80)]}
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr("steps.json", json.dumps(batch))


# The reader's own files, by the text with which an example names each.
READERS_FILES = {
    '"logs.npz"': lambda: write_pendulum_log("logs.npz"),
    '"log.csv"': lambda: write_table("log.csv"),
    '"home.csv"': lambda: write_home(Path("home.csv")),
    '"data/district/offline"': lambda: write_data_set("data/district/offline"),
    "pendulum_expert_sac_50eps.zip": lambda: write_rllib_log("pendulum_expert_sac_50eps.zip"),
    "from my_games": lambda: Path("my_games.py").write_text("from team_toys import Crew as make"),
}


@functools.cache
def shortened(env):
    """Return a named task with few days or short episodes, and any other environment as it is."""
    if env in ("district", "heat"):
        return rlyard.make_env(env, days=3)
    if env in ("CartPole-v1", "Pendulum-v1"):
        episodes = dict.fromkeys(("train", "validation", "test"), 2)
        return rlyard.make_env(env, max_episode_steps=20, episodes=episodes)
    return env


@pytest.fixture
def small_budgets(monkeypatch):
    """Make the real `train` and `evaluate` quick, with few steps, episodes and days."""
    train, evaluate = rlyard.train, rlyard.evaluate

    def short_train(algorithm, env=None, **settings):
        return train(algorithm, shortened(env), **(settings | SHORT.get(algorithm, {})))

    def short_evaluate(policy, env, **settings):
        return evaluate(policy, shortened(env), **settings)

    monkeypatch.setattr(rlyard, "train", short_train)
    monkeypatch.setattr(rlyard, "evaluate", short_evaluate)


@pytest.fixture
def run_page(tmp_path, monkeypatch, small_budgets):
    """Return a function that runs a page's files, and its blocks that have one of some marks."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "argv", ["example.py"])
    modules = set(sys.modules)

    def run(page, *marks):
        names = {"__name__": "example"}
        for mark, code in blocks_of(page):
            if mark.startswith("file "):
                file = tmp_path / Path(mark.removeprefix("file ")).name
                file.write_text(code)
                importlib.invalidate_caches()
                importlib.import_module(file.stem)
            elif mark in marks:
                for text, write in READERS_FILES.items():
                    if text in code:
                        write()
                importlib.invalidate_caches()
                exec(compile(code, str(page), "exec"), names)

    yield run
    for file in tmp_path.glob("*.py"):
        if file.stem not in modules:
            sys.modules.pop(file.stem, None)


NEW_ALGORITHM = DOCS / "guides/add-algorithm.md"


@pytest.mark.parametrize("page", [p for p in pages_with("") if p.values[0] != NEW_ALGORITHM])
def test_the_examples_run(page, run_page):
    run_page(page, "")


@pytest.mark.system
@pytest.mark.parametrize("page", pages_with("system"))
def test_the_slow_examples_run(page, run_page):
    run_page(page, "system")


@pytest.mark.system
@pytest.mark.parametrize("page", pages_with("tf-agents"))
def test_the_examples_for_tf_agents_run(page, tmp_path):
    # Each runs in a process of its own, since one must come before TensorFlow computes.
    for mark, code in blocks_of(page):
        if mark == "tf-agents":
            (tmp_path / "example.py").write_text(code)
            call(tmp_path, "rlyard", "python", "tf-agents", "example.py")


@pytest.mark.system
def test_the_guide_s_four_files_add_an_algorithm_that_learns(tmp_path):
    script = f"import rlyard.agents\nrlyard.agents.__path__.append({str(tmp_path)!r})\n"
    shutil.copytree(ROOT / "examples/hill", tmp_path / "hill")
    script += "".join(code for mark, code in blocks_of(NEW_ALGORITHM) if not mark)
    ran = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr
    assert float(ran.stdout.split()[-1]) > 50  # Random play earns about 22.


def test_an_example_is_left_out_only_for_a_stated_reason():
    known = re.compile(r"|system|tf-agents|file \S+\.py|fragment, since .+")
    for page in PAGES:
        blocks = blocks_of(page)
        assert len(blocks) == page.read_text().count("```python"), page
        assert all(known.fullmatch(block.mark) for block in blocks), page


def test_the_generated_pages_are_current():
    command = [sys.executable, "-m", "tools.manual", "--check"]
    ran = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr


def test_every_listed_meaning_belongs_to_a_key():
    meanings = YAML(typ="safe").load(ROOT / "tools/manual/meanings.yaml")
    for name in meanings.keys() - {"any"}:
        model = pkgutil.resolve_name(f"rlyard.{name}")
        takes_any_key = model.model_config.get("extra") == "allow"
        assert takes_any_key or meanings[name].keys() <= model.model_fields.keys(), name


def test_every_page_that_a_file_names_exists():
    command = ["git", "grep", "-oIE", r"docs/[A-Za-z0-9_/-]+\.md", "--", ".", ":!tests/released"]
    command.append(":!src/rlyard/migrations/workspace_files.json")  # It quotes earlier releases.
    lines = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=True).stdout
    assert [line for line in lines.split() if not (ROOT / line.split(":")[1]).exists()] == []


def test_the_readme_links_to_every_page():
    readme = (ROOT / "README.md").read_text()
    assert [page for page in PAGES[1:] if f"({page.relative_to(ROOT)})" not in readme] == []


@pytest.mark.parametrize("folder", TEMPLATES)
def test_the_pages_follow_their_template(folder):
    for page in (DOCS / folder).glob("*.md"):
        assert re.findall(r"^## (.+)", page.read_text(), re.M) == TEMPLATES[folder], page


def test_every_algorithm_and_kind_of_task_has_a_page():
    text = "".join(page.read_text().split("## Settings")[0] for page in DOCS.glob("algorithms/*"))
    names = {each.variant_of or name for name, each in algorithms().items()}
    assert [name for name in names if f"`{name}`" not in text] == []
    assert {page.stem for page in DOCS.glob("tasks/*")} == set(task_kinds())
