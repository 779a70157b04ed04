"""The benchmarks' shared checks can fail, and reuse nothing that other code has made."""

import importlib
import json
import math
import re
import subprocess
import sys
from pathlib import Path

import pytest

BENCHMARKS = Path(__file__).parents[1] / "benchmarks"


def git(root, *arguments):
    who = ("-c", "user.name=Test", "-c", "user.email=test@example.org")
    return subprocess.check_output(["git", *who, *arguments], cwd=root, text=True).strip()


@pytest.fixture
def checkout(tmp_path):
    for name in ("benchmarks/figures.json", "src/learner.py"):
        (tmp_path / name).parent.mkdir()
        (tmp_path / name).write_text("{}")
    git(tmp_path, "init", "-q")
    git(tmp_path, "add", ".")
    git(tmp_path, "commit", "-qm", "Start")
    return tmp_path


@pytest.fixture
def figures(checkout, monkeypatch):
    monkeypatch.syspath_prepend(BENCHMARKS)
    module = importlib.import_module("figures")
    monkeypatch.setattr(module, "FILE", checkout / "benchmarks/figures.json")
    yield module
    for name in ("figures", "runs"):
        sys.modules.pop(name, None)


def run(figures, kind, values, publish=False, **options):
    with figures.checking("trial.py", publish) as own:
        getattr(own, kind)("result", values, **options)


def test_a_published_figure_names_its_commit_and_processor(figures, checkout):
    run(figures, "score", [1, 2], publish=True)
    assert json.loads(figures.FILE.read_text())["trial"]["result"] == {
        "values": [1, 2],
        "commit": git(checkout, "rev-parse", "--short=7", "HEAD"),
        "processor": figures.processor(),
    }


def test_edited_code_publishes_nothing(figures, checkout):
    (checkout / "src/learner.py").write_text("edited")
    with pytest.raises(SystemExit, match=r"learner\.py"):
        run(figures, "score", 1, publish=True)


@pytest.mark.parametrize(
    ("kind", "published", "passes", "fails", "options"),
    [
        ("score", 100, 96, 94, {}),
        ("score", -100, -104, -106, {}),
        ("score", 0.8, 0.804, 0.806, {"margin": 0.005, "lower_is_better": True}),
        ("score", [90, 100, 110], [76] * 3, [75] * 3, {}),  # Three standard errors are 24.5.
        ("score", [10, 10, 280], [51] * 3, [49] * 3, {}),  # Half of the figure is the most.
        ("cost", 10, 14, 16, {}),
        ("speed", 150, 101, 99, {}),
    ],
)
def test_a_result_fails_beyond_its_allowance(figures, kind, published, passes, fails, options):
    run(figures, kind, published, publish=True, **options)
    before = figures.FILE.read_text()
    run(figures, kind, passes, **options)
    with pytest.raises(SystemExit, match="worse than the published"):
        run(figures, kind, fails, **options)
    assert figures.FILE.read_text() == before


def test_another_processor_may_be_three_times_as_slow(figures, monkeypatch):
    run(figures, "cost", 10, publish=True)
    monkeypatch.setattr(figures, "processor", lambda: "Another")
    run(figures, "cost", 29)
    with pytest.raises(SystemExit, match="The limit is 30"):
        run(figures, "cost", 31)


@pytest.mark.parametrize("publish", [False, True])
def test_a_result_that_is_no_number_fails_and_is_not_published(figures, publish):
    with pytest.raises(SystemExit, match="not a finite number"):
        run(figures, "score", math.nan, publish)
    assert figures.FILE.read_text() == "{}"


def test_one_seed_does_not_replace_a_figure_of_three(figures):
    run(figures, "score", [1, 2, 3], publish=True)
    run(figures, "score", 3)
    with pytest.raises(SystemExit, match="fewer seeds"):
        run(figures, "score", 3, publish=True)


def test_the_distance_from_the_reference_is_printed(figures, capsys):
    run(figures, "score", 157, reference=figures.Reference("the goal", 200))
    assert "43 below the goal (200)" in capsys.readouterr().out


def test_a_kept_run_is_repeated_once_the_code_has_changed(figures, checkout, monkeypatch):
    runs, results = importlib.import_module("runs"), iter([{"run": 1}, {"run": 2}])
    monkeypatch.setattr(runs, "ROOT", checkout)

    def in_a_new_process():
        runs._code_stamp.cache_clear()
        return runs.once(checkout / "kept/run.json", lambda: next(results))["run"]

    assert [in_a_new_process(), in_a_new_process()] == [1, 1]
    (checkout / "src/learner.py").write_text("edited")
    assert in_a_new_process() == 2


def test_every_benchmark_has_published_figures_and_is_in_the_manual():
    published = json.loads((BENCHMARKS / "figures.json").read_text())
    pages = (BENCHMARKS / "README.md", BENCHMARKS.parent / "docs/results.md")
    named = set(re.findall(r"(\w+)\.py", "".join(page.read_text() for page in pages)))
    scripts = {file.stem for file in BENCHMARKS.glob("*.py") if "__main__" in file.read_text()}
    assert published.keys() == scripts - {"faults"}  # That only passes or fails.
    assert scripts <= named
