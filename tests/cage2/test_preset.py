"""The `cage2` preset with all of its learners, cut to a few steps and episodes."""

import json

import pytest
from browser import opened
from in_process import run_command, run_stages

from rlyard.pipeline.running.launch import ready_params
from rlyard.tasks.cage2.scenario import CASE_NAMES

pytestmark = pytest.mark.system
SMALL = {
    "cage2.episodes": {"train": 1, "validation": 3, "test": 2},
    "train.ppo": {"steps": 8192, "environments": 64},
    "train.bc.updates": 20,
    "collect.episodes": 16,
    "train_dt.updates": 10,
    "train_dt.warmup_updates": 2,
    "train_world_model.steps": 64,
    "train_world_model.prefill": 0,
    "train_world_model.pretrain": 2,
    "train_mbmpo.iterations": 1,
    "train_mbmpo.steps": 100,
    "train_mbmpo.meta_steps": 1,
    "train_mbmpo.warm_up": 1,
    "train_mbmpo.ensemble.max_updates": 10,
    "train_red": {"rounds": 1, "games": 4, "validation_games": 4, "test_games": 4},
}


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    parent = tmp_path_factory.mktemp("cage2")
    run_command(parent, "init", "study", "--preset", "cage2")
    ready_params(parent / "study", SMALL).write()
    run_stages(parent / "study")
    return parent / "study"


def rows_on_test(root):
    rows = json.loads((root / "reports/leaderboard.json").read_text())
    return {row["agent"]: row for row in rows if row["split"] == "test"}


def test_the_referee_confirms_every_learner(root):
    rows = rows_on_test(root)
    confirmed = {agent for agent, row in rows.items() if row.get("confirmed_episodes") == 18}
    assert confirmed == {"ppo", "bc", "dt", "dreamer", "mbmpo"}
    assert rows.keys() - confirmed == {"sleep", "random", "restore_rule"}
    for row in rows.values():
        assert row["score"] == pytest.approx(sum(row[case] for case in CASE_NAMES))


def test_the_report_has_the_nine_returns_the_winner_and_the_defender_s_moves(root):
    best = next(iter(rows_on_test(root).values()))
    with opened(root / "reports/report.html", width=400) as page:
        shown = page.locator("#returns .chosen td").all_inner_texts()
        numbers = [float(each.replace("\N{MINUS SIGN}", "-").replace(",", "")) for each in shown]
        assert numbers == pytest.approx([best[key] for key in (*CASE_NAMES, "score")], abs=0.006)
        assert "54.57" in page.inner_text("#winner")
        assert "Enterprise0" in page.inner_text("#moves")


def test_the_command_plays_a_learner_by_its_name(root):
    assert "2 episodes each" in run_command(root, "referee", "dt", "--episodes", 2)
    assert "Leave out --plain" in run_command(root, "referee", "ppo", "--plain", code=2)
