"""The online learners at equal steps, against values worked out by hand."""

import csv

from browser import opened

from rlyard.evaluation.costs import counting_start, curve_points
from rlyard.evaluation.leaderboard import rank
from rlyard.evaluation.report.page import Origin, TaskResults, render
from rlyard.evaluation.report.study import write_study

# By learner: each seed's validations, as scores by their steps.
CURVES = {
    "ppo": [{600: 1, 1001: 50, 3000: 90}, {600: 3, 1001: 60, 3000: 80}],
    "dreamer": [{250: 2, 500: 40, 1000: 30}, {250: 4, 490: 20, 1010: 99}],
    "sac": [{500: 5, 1000: 7}, {500: 6, 1000: 8}],
    "mbmpo": [{100: 70}, {100: 70}],
    "bc": [{50: 9}, {50: 9}],
}
WITH_DATA = ("mbmpo", "bc")


def results(curves=CURVES, has_validations=True, starts=None):
    def cost_of(agent, seed):
        if agent == "random":
            return {"env_steps": 0, "train_seconds": 0}
        own = curves[agent][seed]
        validations = [
            {"split": "validation", "env_steps": steps, "cpu_seconds": steps / 10, "score": score}
            for steps, score in own.items()
        ]
        cost = {"env_steps": max(own), "train_seconds": 1}
        cost |= {"learned_from": ["expert"]} if agent in WITH_DATA else {}
        cost |= {"validations": validations} if has_validations else {}
        cost |= {"start": starts[agent]} if agent in (starts or ()) else {}
        return counting_start(cost, "old")

    runs = [(a, n, max(own.values())) for a in curves for n, own in enumerate(curves[a])]
    records = [
        {"agent": agent, "split": split, "seed": seed, "score": score}
        for agent, seed, score in [*runs, ("random", None, 0)]
        for split in ("validation", "test")
    ]
    rows = rank("maze", records, cost_of, lower_is_better=False)
    online = curves.keys() - {"bc"}
    return TaskResults("maze", rows, {}, points=curve_points(rows, cost_of), online=online)


def test_each_seed_gives_its_last_score_within_the_steps_that_all_have_reached():
    equal = results().equal_steps
    found = {(each.agent, each.limit): (each.scores, each.steps) for each in equal.readings}
    assert found == {  # Only Dreamer has a score within 250 steps, so there is no such column.
        ("dreamer", 500): ([40, 20], (490, 500)),
        ("sac", 500): ([5, 6], (500, 500)),
        ("ppo", 1000): ([1, 3], (600, 600)),
        ("dreamer", 1000): ([30, 20], (490, 1000)),
        ("sac", 1000): ([7, 8], (1000, 1000)),
    }
    assert equal.with_data == ["mbmpo"] and equal.totals_differ


def test_a_mean_is_never_of_only_some_seeds():
    curves = CURVES | {"ppo": [{400: 1, 3000: 2}, {600: 1, 3000: 2}]}
    assert results(curves).equal_steps.reading("ppo", 500) is None


def test_finishing_a_rollout_does_not_make_the_steps_unequal():
    curves = {"sac": [{1000: 1}], "ppo": [{512: 1, 1024: 2}], "bc": [{50: 1}]}
    equal = results(curves).equal_steps
    assert not equal.totals_differ and equal.reading("ppo", 1000).interval is None


def test_results_without_validations_give_a_page_with_only_the_warning(tmp_path):
    task = results({name: CURVES[name] for name in ("ppo", "sac")}, has_validations=False)
    study = write_study([task], {"maze": "random"}, tmp_path)
    page = render([task], Origin(None, False, "", []), study=study)
    assert "had unequal steps" in page and "At equal steps" not in page
    assert "No task has two" in (tmp_path / "equal_steps.md").read_text()


def test_the_page_and_the_tables_show_the_steps_that_were_used(tmp_path):
    study = write_study([task := results()], {"maze": "random"}, tmp_path)
    with (tmp_path / "equal_steps.csv").open() as file:
        lines = [",".join(line) for line in csv.reader(file)]
    start = "maze,dreamer,1000,490,1000,2,25.0,-38.53"  # 25 less 12.706 standard errors of 5.
    assert any(line.startswith(start) for line in lines) and len(lines) == 6
    assert "| 1,000 | 2.00 (-10.71, 14.71)ˢ (at 600) |" in (tmp_path / "equal_steps.md").read_text()
    assert "unequal steps on maze" in (tmp_path / "table.tex").read_text()
    (tmp_path / "page.html").write_text(render([task], Origin(None, False, "", []), study=study))
    with opened(tmp_path / "page.html", 400) as page:
        ppo = page.locator(".equal-steps tbody tr").first.locator("td").all_inner_texts()
        assert ppo == ["not validated yet", "2.000 (\N{MINUS SIGN}10.7 to 14.7)\nat 600"]
        assert "PPO had 3,000; MB-MPO had 100 with offline data" in page.inner_text(".unequal")


def test_a_start_s_steps_count_and_one_with_data_or_no_count_is_left_out():
    curves = {name: [{500: 1, 1000: 2}] for name in ("fresh", "warm", "taught", "unknown")}
    start = {"env_steps": 500, "used_data": False, "is_complete": True}
    starts = {"warm": start, "taught": start | {"used_data": True}}
    task = results(curves, starts=starts | {"unknown": start | {"is_complete": False}})
    equal = task.equal_steps
    assert equal.totals == {"fresh": 1000, "warm": 1500, "taught": 1500, "unknown": 1500}
    assert [(e.agent, e.limit, e.scores) for e in equal.readings] == [
        ("fresh", 1000, [2]),
        ("warm", 1000, [1]),
    ]
    page = render([task], Origin(None, False, "", []))
    assert "taught, warm started from old, whose 500 steps are counted too." in page
    assert "unknown had more than 1,500" in page and "steps are not known: unknown." in page
