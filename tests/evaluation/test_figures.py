"""The charts that compare methods stay legible, and a sweep gets one of its own."""

import itertools

import numpy as np
import pytest

from rlyard.evaluation.costs import curve_points
from rlyard.evaluation.episodes import runs_of, stored_sample
from rlyard.evaluation.leaderboard import rank
from rlyard.evaluation.report.comparisons import looks_of, overlay
from rlyard.evaluation.report.figures import sweep_results
from rlyard.evaluation.report.page import Origin, TaskResults, render, titles_for
from rlyard.evaluation.report.score_axis import Level, ScoreAxis, Span, spans_around
from rlyard.evaluation.report.split_chart import split_chart
from rlyard.evaluation.report.study import write_study
from rlyard.evaluation.report.sweep_chart import ValueAxis, sweep_chart
from rlyard.evaluation.report.variants import Variant
from rlyard.tasks.scorer import Sample

CONTEXTS = {f"dt-context-{n}": Variant({"context": str(n)}, "dt") for n in (12, 1, 4)}
MEANS = {"random": -1971, "dt-context-1": -690, "dt-context-4": -660, "dt-context-12": -660.5}


def offline_cost(agent, seed):
    return None if seed is None else {"env_steps": 15_000, "train_seconds": 30}


def results_of(means, variants, seeds=1, cost_of=offline_cost, name="shop", seed_noise=0):
    """Return made-up results, whose controllers share most of the luck of each episode."""
    rng, records = np.random.default_rng(0), []
    for split in ("train", "validation", "test"):
        luck = rng.normal(0, 60, 100)
        for agent, mean in means.items():
            for seed in [None] if agent == "random" else range(seeds):
                own = rng.normal(0, 15, 100)
                returns = mean + luck + own - own.mean() + rng.normal(0, seed_noise)
                record = {"agent": agent, "split": split, "seed": seed, "score": returns.mean()}
                records.append(record | stored_sample(Sample(returns, "episodes")))
    rows = rank(name, records, cost_of, lower_is_better=False)
    return TaskResults(
        name,
        rows,
        {},
        algorithm_of=dict.fromkeys(variants, "dt"),
        points=curve_points(rows, cost_of),
        runs=runs_of(records),
        variants=variants,
    )


def markers_of(axes):
    """Return the pixels at which the panel has a method's marker."""
    axes.figure.draw_without_rendering()
    lines = [each for each in axes.lines if each.get_marker() in [*"osD^vPX"]]
    filled = (each for each in lines if each.get_fillstyle() != "none")
    return np.concatenate([axes.transData.transform(each.get_xydata()) for each in filled])


def least_distance(points):
    return min(np.hypot(*(a - b)) for a, b in itertools.combinations(points, 2))


@pytest.mark.parametrize("sign", [1, -1])
def test_far_off_scores_stay_on_the_axis_and_leave_most_of_it_to_the_leaders(sign):
    spans = [Span(*[sign * score] * 3) for score in (-660, -662, -664, -670, -1400, -1971)]
    axis = ScoreAxis.around(spans, marks=[sign * 500], lower_is_better=sign < 0)
    places = axis.place_of(sign * np.array([-1971, -1400, -670, -660, 500]))
    assert 0 < places.min() < places.max() < 1 and (sign * np.diff(places) > 0).all()
    assert abs(places[3] - places[2]) > 0.5 and "compressed" in axis.note()


@pytest.mark.parametrize(
    "scores",
    [[0, 3, 5, 9], [500, 500, 500], [0], [20, 500, 500], [1, 9], [840, 839, 750, 640, 470, 100]],
)
def test_scores_with_nothing_to_gain_from_it_have_no_compressed_band(scores):
    axis = ScoreAxis.around([Span(score, score, score) for score in scores])
    assert not axis.bands and axis.limits[0] < min(scores) <= max(scores) < axis.limits[1]


def test_any_scores_get_an_axis_that_shows_them_all_in_order():
    rng = np.random.default_rng(0)
    for _ in range(300):
        size, centre = 10.0 ** rng.integers(-6, 9), rng.choice([0, 1e3])
        scores = np.sort(size * (centre + rng.standard_cauchy(rng.integers(1, 9)).round(1)))
        spans = [Span(score, score - size * rng.random(), score) for score in scores]
        places = ScoreAxis.around(spans, lower_is_better=rng.random() < 0.5).place_of(scores)
        assert 0 < places[0] <= places[-1] < 1
        assert np.array_equal(np.sign(np.diff(places)), np.sign(np.diff(scores)))


def test_one_very_wide_interval_does_not_set_the_axis():
    estimates = [(10, (9, 11)), (12, (11, 13)), (11, (-900, 900))]
    assert ScoreAxis.around(spans_around(estimates, [3] * 3)).limits[1] < 16


@pytest.mark.parametrize(
    ("values", "scale", "places"),
    [
        ("0.001 1e-5 0.0001", "log", {"1e-5": 0, "0.0001": 0.5, "0.001": 1}),
        ("4 1 2 3 5", "linear", {"1": 0, "2": 0.25, "3": 0.5, "4": 0.75, "5": 1}),
        ("0 0.0001 0.1", "even", {"0": 0, "0.0001": 0.5, "0.1": 1}),
        ("null 5 -3", "", {"-3": 0, "5": 0.5, "null": 1}),
        ("true false", "", {"true": 0, "false": 1}),
        ("7", "even", {"7": 0.5}),
    ],
)
def test_swept_values_get_the_scale_that_keeps_them_apart(values, scale, places):
    axis = ValueAxis.of(values.split())
    assert (axis.scale, list(axis.places)) == (scale, list(places))
    assert axis.places == pytest.approx(places)


def test_a_sweep_s_rows_are_compared_with_each_other_on_the_same_episodes():
    task = results_of(MEANS | {"ppo": -600}, CONTEXTS)
    (result,) = sweep_results(task).values()
    assert result.summary == (
        "Validation chose context=4. On test, it can't be told apart from context=12. "
        "On test, context=1 did clearly worse. With one seed, that may be the luck of training."
    )
    assert {row["agent"] for row in task.rows if row.get("among_best")} == {"ppo"}
    figure = sweep_chart(result, "", {"test": [Level("random", -1971)]})
    _, scores, differences = figure.axes
    assert differences.lines[0].get_ydata() == pytest.approx([-30, 0, -0.5])
    assert [label.get_text() for label in scores.get_xticklabels()] == ["1", "4", "12"]
    assert np.ptp(markers_of(scores)[:, 1]) > 0.25 * scores.bbox.height
    assert scores.get_ylim()[0] < -1971


def test_equal_scores_leave_every_marker_visible():
    values = list(itertools.product("12", "ab", ["true", "false"]))
    variants = {"-".join(v): Variant(dict(zip("xyz", v, strict=True)), "dt") for v in values}
    task = results_of({"random": -1971} | dict.fromkeys(variants, -660), variants)
    sweep = sweep_chart(sweep_results(task)["dt"], "", {})
    curves = overlay(task.points, task.rows, looks_of(list(variants)), [], str)
    assert len(sweep.axes) == 2 * 3
    for axes, count in ((sweep.axes[1], 4), (curves.axes[0], 8), (curves.axes[1], 8)):
        assert len(markers := markers_of(axes)) == count and least_distance(markers) > 7


def test_a_learner_with_only_previews_has_a_marker_at_its_final_score():
    task = results_of(MEANS, CONTEXTS)
    previews = [each._replace(split="preview", score=0) for each in task.points]
    axes = overlay(previews, task.rows, looks_of(list(CONTEXTS)), [], str).axes[0]
    assert len(markers_of(axes)) == 3 and axes.get_ylim()[1] < -600


def test_a_variant_s_label_has_the_changes_that_hold_on_every_task():
    variants = CONTEXTS | {"wide": Variant({"width": "128", "updates": "9"})}
    first = results_of(MEANS | {"wide": -700}, variants)
    second = results_of({"wide": 1}, {"wide": Variant({"width": "128", "updates": "5"})})
    title_of = titles_for([first, second])
    assert title_of("dt-context-4") == "Decision Transformer (context=4)"
    assert title_of("wide") == "wide (width=128)"
    labels = split_chart(first.rows, title_of, "random").axes[0].get_yticklabels()
    assert "wide (width=128)" in [each.get_text() for each in labels]


def test_the_page_has_each_sweep_and_keeps_its_values_as_text(tmp_path):
    odd = {f"x-{n}": Variant({"mode": text}, "x") for n, text in enumerate(["<i>", r"$\frac$"])}
    task = results_of(MEANS | dict.fromkeys(odd, -800), CONTEXTS | odd, seeds=2)
    study = write_study([task], {"shop": "random"}, tmp_path)
    page = render([task], Origin(None, False, "", []), study=study)
    files = {"shop.png", "shop-curves.svg", "shop-sweep-dt.svg", "shop-sweep-x.svg"}
    assert {each.name for each in (tmp_path / "plots").iterdir()} == files
    assert "<h3>Sweep of Decision Transformer, by context</h3>" in page
    assert "mode=&lt;i&gt;" in page and "<i>" not in page
