"""The figures for a paper, against values worked out by hand."""

import numpy as np
import pytest
from browser import opened
from scipy.stats import mannwhitneyu, trim_mean

from rlyard.evaluation.aggregates import (
    across_tasks,
    estimate_improvement,
    estimate_mean,
    estimate_profile,
    interquartile_mean,
    probability_of_improvement,
)
from rlyard.evaluation.costs import curve_points, teacher_steps
from rlyard.evaluation.leaderboard import rank
from rlyard.evaluation.report.page import Origin, TaskResults, render
from rlyard.evaluation.report.study import write_study
from rlyard.evaluation.tables import as_latex, as_markdown, score_table


def cost_of(agent, seed):
    if seed is None:
        return None
    steps = [{"split": "validation", "env_steps": 100 * n, "cpu_seconds": n} for n in (1, 2, 3)]
    scored = [each | {"score": each["cpu_seconds"] + seed} for each in steps]
    return {"env_steps": 300, "train_seconds": 3, "validations": scored}


def rows_of(task, agents, lower_is_better=False, **more):
    records = [
        {"agent": agent, "split": split, "score": score, "seed": seed if scores[1:] else None}
        | more
        for agent, scores in agents.items()
        for seed, score in enumerate(scores)
        for split in ("train", "validation", "test")
    ]
    return rank(task, records, cost_of, lower_is_better)


RETURNS = rows_of("walk", {"random": [10], "a": [100, 120], "b": [40, 60], "lone": [20, 20]})
COSTS = rows_of("bill", {"random": [1.0], "a": [0.9, 0.8], "b": [0.8, 0.8], "oracle": [0.1]}, True)
BASELINES = {"walk": "random", "bill": "random"}


@pytest.mark.parametrize("seed", range(5))
def test_the_statistics_are_scipy_s(seed):
    rng = np.random.default_rng(seed)
    first, second = rng.integers(5, size=(2, 3, 3 + seed)).astype(float)
    assert interquartile_mean(list(first)) == pytest.approx(trim_mean(first, 0.25, axis=None))
    chances = mannwhitneyu(first, second, axis=1).statistic / first.shape[1] ** 2
    assert probability_of_improvement(list(first), list(second)) == pytest.approx(chances.mean())


def test_scores_are_normalised_between_the_baseline_and_the_best_legal_method():
    across = across_tasks([*RETURNS, *COSTS], BASELINES)
    assert across["normalised_scores"]["walk"]["b"] == pytest.approx([0.3, 0.5])
    assert across["normalised_scores"]["bill"]["a"] == pytest.approx([0.5, 1])
    means = across["interquartile_mean"]
    assert list(means) == ["a", "b", "random"] and across["methods_left_out"] == ["lone"]
    assert means["a"]["value"] == pytest.approx(0.95) and means["random"]["interval"] is None
    # Seeds are drawn within each task, so two of b's four runs always score 1.
    assert means["b"]["bootstrap_interval"] == pytest.approx([0.65, 0.75])
    low, high = means["b"]["interval"]
    assert low < 0.5 and high > 0.9  # Only the two seeds of one task vary.
    assert across["probability_of_improvement"]["a"]["b"]["value"] == pytest.approx((1 + 0.25) / 2)


def test_a_profile_has_the_share_of_runs_above_each_score_with_every_task_weighing_the_same():
    runs = [np.array([0.1, 0.5, 0.5, 0.9]), np.array([0.7])]
    profile = estimate_profile(runs, np.array([0, 0.5, 0.8, 1]))
    assert profile["shares"] == [1, (1 / 4 + 1) / 2, 1 / 8, 0]
    assert np.less(*profile["band"]).all()
    assert estimate_profile(runs[1:], np.zeros(1))["band"] is None


@pytest.mark.parametrize(("tasks", "seeds"), [(2, 2), (3, 3), (6, 5)])
def test_intervals_across_tasks_cover_the_truth_with_few_seeds(tasks, seeds):
    rng, trials, misses = np.random.default_rng(0), 1000, np.zeros(3)
    levels = np.linspace(-1, 1, tasks)[:, None]  # By symmetry, the IQM is 0 and half are above it.
    for _ in range(trials):
        first, second = map(list, levels + rng.standard_normal((2, tasks, seeds)))
        found = [
            (estimate_mean(first, rng)["interval"], 0),
            (estimate_improvement(first, second)["interval"], 0.5),
            (np.ravel(estimate_profile(first, np.zeros(1))["band"]), 0.5),
        ]
        misses += [not low <= truth <= high for (low, high), truth in found]
    assert misses.max() <= 0.07 * trials


def test_estimates_are_never_mixed_with_measured_scores():
    guessed = rows_of("plant", {"random": [0], "a": [1, 2]}, estimate_low=0, estimate_high=3)
    across = across_tasks([*RETURNS, *guessed], {"walk": "random", "plant": "random"})
    assert list(across["references"]) == ["walk"] and list(across["tasks_left_out"]) == ["plant"]
    assert across_tasks(guessed, {"plant": "random"})["estimated"]


def test_the_tables_have_means_and_intervals_and_keep_names_as_text():
    rows = [*RETURNS, *rows_of("b_1", {"random": [-1.0], r"x|\input{y}_&": [-0.4, -0.2]})]
    table = score_table(rows, across_tasks(rows, {"walk": "random"}))
    markdown, latex = as_markdown(table), as_latex(table)
    assert "| a | **110.0 (-17.1, 237.1)ˢ** |  |" in markdown
    assert r"x\|\\input{y}\_\&" in markdown
    name = r"x\textbar{}\textbackslash{}input\{y\}\_\&"
    assert name + r" &  & \textbf{$-$0.300 ($-$1.571, 0.971)$^{s}$} \\" in latex
    assert r"b\_1" in latex and latex.isascii()


def test_each_teacher_counts_once_with_its_most_steps():
    taught = {
        "low": {"teacher": "ppo", "env_steps": 10},
        "high": {"teacher": "ppo", "env_steps": 30},
    }
    taught["exact"] = {"teacher": "apg"}
    costs = {"ppo": {"env_steps": 99}, "apg": {"env_steps": 500}}
    assert teacher_steps(["low", "random"], taught, costs.get) == 10
    assert teacher_steps(["low", "high", "exact"], taught, costs.get) == 530
    costs["ppo"]["start"] = {"env_steps": 7}
    assert teacher_steps(["low"], taught, costs.get) == 17


@pytest.mark.parametrize("width", [1100, 400])
def test_a_page_of_many_tasks_and_variants_fits_its_window(tmp_path, width):
    agents = {f"<i>a_long_variant_{n}": [n + 1, n + 2] for n in range(11)} | {"random": [0]}
    rows = {f"task-{n}": rows_of(f"task-{n}", agents) for n in range(3)}
    tasks = [TaskResults(n, own, {}, points=curve_points(own, cost_of)) for n, own in rows.items()]
    study = write_study(tasks, dict.fromkeys(rows, "random"), tmp_path)
    (tmp_path / "page.html").write_text(render(tasks, Origin(None, False, "", []), study=study))
    assert len((tmp_path / "curves.csv").read_text().splitlines()) == 1 + 3 * 11 * 2 * 3
    with opened(tmp_path / "page.html", width) as page:
        assert page.inner_text("h1") == "3 tasks compared" and not page.locator("i").count()
        assert page.locator("img").count() == 5
