"""What the page, the terminal and the tables say of intervals, ties and reference scores."""

import json
import re

import numpy as np
import pytest
from made_up_returns import records_with

from rlyard.evaluation.aggregates import across_tasks
from rlyard.evaluation.claims import references_of
from rlyard.evaluation.episodes import runs_of
from rlyard.evaluation.leaderboard import print_tables, rank
from rlyard.evaluation.references import add_references, combined
from rlyard.evaluation.report.page import Origin, TaskResults, render
from rlyard.evaluation.tables import as_latex, as_markdown, score_table
from rlyard.pipeline.params.parsing import parse_params
from rlyard.system.errors import UserError
from rlyard.tasks.reference_scores import ReferenceScore

EPISODES = np.tile([[-20.0, 20.0]], 15)
SWINGS = np.tile([[-3.0, 0, 3.0]], 10)
SHOP = {"a": 650.5 + EPISODES + SWINGS, "b": 650 + EPISODES, "random": 300 + EPISODES}


def references(**scores):
    return {name: ReferenceScore.model_validate(each) for name, each in scores.items()}


def results(tests, given=None, name="shop", lower_is_better=False, **more):
    records, given = records_with(tests, **more), references(**given or {})
    rows = rank(name, records, lambda *_: None, lower_is_better)
    why = add_references(rows, given, "random", more.get("unit", "episodes"))
    return TaskResults(name, rows, {}, runs=runs_of(records), references=given, why_unscaled=why)


def page_of(task):
    """Return the page's headline and its text."""
    page = render([task], Origin(None, False, "", [])).replace("\N{MINUS SIGN}", "-")
    headline = re.search("<h1>(.*)</h1>", page, re.DOTALL)[1].strip()
    return headline, " ".join(re.sub("<[^>]*>", "", page.replace("<td", " <td")).split())


def table_of(*tasks):
    rows = [row for task in tasks for row in task.rows]
    return score_table(rows, across_tasks(rows, {task.name: "random" for task in tasks}))


def test_a_close_race_is_called_a_tie_everywhere(capsys):
    headline, text = page_of(task := results(SHOP))
    assert headline == "No clear best for shop: a or b"
    assert "differs by -0.5 (95% interval -1.4 to +0.4, over episodes)" in text
    print_tables(json.loads(json.dumps(task.rows)))
    printed = " ".join(capsys.readouterr().out.split())
    assert "it can't be told apart from b." in printed and "7.6ᵉ" in printed
    table = table_of(task)
    assert "| b | **650.0 (642.4, 657.6)ᵉ** | -0.5 (-1.4, 0.4)ᵉ |" in as_markdown(table)
    assert "| random | 300.0 (" in as_markdown(table) and "ᵉ episodes" in table.caption
    assert as_latex(table).isascii()


def test_a_clear_lead_is_crowned_with_what_its_interval_covers(capsys):
    seeds = np.array([[-1], [0], [1]])
    task = results(SHOP | {"a": SHOP["a"] + 30 + seeds, "b": SHOP["b"] + seeds})
    headline, text = page_of(task)
    assert headline == "Best for shop: a" and "over episodes and seeds" in text
    assert "luck of training" not in text and "$^{es}$" in as_latex(table_of(task))
    print_tables(results(SHOP | {"a": SHOP["a"] + 30}).rows)
    printed = capsys.readouterr().out
    assert "b, differs by -30.5 (95% interval -31.4 to -29.6, over episodes)" in printed
    assert "Best: a." in printed and "may be the luck of training" in printed


def test_two_seeds_set_a_learner_apart_from_a_rule_but_not_from_another_learner(capsys):
    seeds = np.array([[-1], [1]])
    task = results(SHOP | {"a": SHOP["a"] + 100 + seeds, "b": SHOP["b"] + seeds})
    headline, text = page_of(task)
    assert headline == "No clear best for shop: a or b" and "so add a third" in text
    print_tables(task.rows)
    assert "so add a third" in capsys.readouterr().out


def test_one_episode_crowns_nobody():
    headline, text = page_of(results({agent: own[:, :1] for agent, own in SHOP.items()}))
    assert headline == "b leads for shop, but the test can't confirm it" and "too short" in text


def test_a_long_list_of_ties_is_cut_in_the_headline_and_whole_below_it():
    headline, text = page_of(results({f"v{n}": SHOP["b"] for n in range(9)}))
    assert headline == "No clear best for shop: v0, v1, v2, v3 or 5 more"
    assert "apart from v1, v2, v3, v4, v5, v6, v7 or v8" in text
    assert "comparison is stricter" in text and "stricter" not in page_of(results(SHOP))[1]


def test_records_without_episodes_still_rank_and_newer_ones_are_refused():
    records = records_with(SHOP)
    earlier = [{key: each[key] for key in ("agent", "seed", "split", "score")} for each in records]
    assert {row["interval"] for row in rank("shop", earlier, lambda *_: None, False)} == {None}
    with pytest.raises(UserError, match=r"evaluation\.json"):
        runs_of([records[0] | {"format_version": 3}])


def test_references_are_shown_and_give_a_scale_that_other_methods_do_not_move():
    given = {"paper": {"score": 600, "source": "<i>Table 2"}, "optimal": 800}
    task = results(SHOP, given)
    assert "| optimal (reference) | 800.0 |  | 1.00 |" in as_markdown(table_of(task))
    assert "paper (reference) 600.0 0.60 &lt;i&gt;Table 2" in page_of(task)[1]
    assert references_of(task.rows, "validation") == {"paper": 600, "optimal": 800}
    for own in (task, results(SHOP | {"better": SHOP["b"] + 100}, given)):
        assert across_tasks(own.rows, {"shop": "random"})["normalised_scores"]["shop"]["b"] == [0.7]
    caption = table_of(task, results(SHOP, name="maze")).caption
    assert "Reference scores normalise them, except on maze" in caption


@pytest.mark.parametrize(
    ("given", "lower_is_better", "expected"),
    [
        ({"random": 150, "expert": 1150}, False, 0.5),
        ({"low": {"score": 600, "normalised": 0}, "high": 700}, False, 0.5),
        ({"human": {"score": 475, "normalised": 1}, "record": 1000}, False, 2),
        ({"bound": 100, "paper": 200}, True, -1.75),
        ({"poor": 100}, False, "poor (100) is no better than random (300)"),
        ({"random": 100}, False, "there is none besides random"),
    ],
)
def test_the_ends_of_the_scale(given, lower_is_better, expected):
    task = results(SHOP, given, lower_is_better=lower_is_better)
    (row,) = (row for row in task.rows if (row["agent"], row["split"]) == ("b", "test"))
    if isinstance(expected, str):
        assert "normalised_score" not in row and expected in page_of(task)[1]
    else:
        assert row["normalised_score"] == pytest.approx(expected)


def test_a_test_period_s_reference_is_not_drawn_on_other_days():
    task = results(SHOP, {"paper": 700, "ours": {"score": 690, "validation": 710}}, unit="days")
    assert references_of(task.rows, "validation") == {"ours": 710}


def test_the_user_replaces_or_hides_the_references_of_a_kind_of_task():
    found = combined(references(a=1, b=2, c=3), {"a": None} | references(b=5))
    assert {name: each.score for name, each in found.items()} == {"b": 5, "c": 3}


@pytest.mark.parametrize(
    ("scores", "message"),
    [
        ({"best": "high"}, r"reference_scores\.shop\.best\.score is 'high'"),
        ({"best": float("nan")}, "finite"),
        ({"best": True}, "true or false"),
        ({"best": [1, 2]}, r"reference_scores\.shop\.best is"),
        (5, r"reference_scores\.shop is 5"),
        ({"best": {"score": 1, "sorce": "x"}}, "Did you mean source"),
        ({name: {"score": 1, "normalised": 1} for name in "ab"}, "only one of a, b"),
        ({str(end): {"score": 1, "normalised": end} for end in (0, 1)}, "must differ"),
    ],
)
def test_a_bad_reference_is_refused_by_its_key(scores, message):
    with pytest.raises(UserError, match=message):
        parse_params({"tasks": ["district"], "seeds": [0], "reference_scores": {"shop": scores}})
