"""The SavedModels and the checkpoint that the second release stored."""

import json
import runpy
import shutil
from pathlib import Path

import numpy as np

from rlyard.agents.marl.config import TeamConfig
from rlyard.agents.marl.cross_play_agents import line_ups
from rlyard.agents.marl.tf.players import load_player
from rlyard.agents.marl.tf.teams import train
from rlyard.tasks.netdefence.config import NetDefenceConfig
from rlyard.tasks.netdefence.game import Games
from rlyard.tasks.netdefence.players import red_returns

STORED = Path(__file__).parents[2] / "released/2"
GAME, PAIR = STORED / "teams/netdefence", STORED / "teams/pair_tf"


def read(path):
    return json.loads(path.read_text())


def test_the_game_s_players_make_the_moves_that_they_made():
    moves = {"red": [], "blue": []}

    def noting_moves(side):
        player = load_player(GAME / "policy" / side, "cpu")

        def play(view, rng):
            chosen = player(view, rng)
            moves[side].append(chosen.tolist())
            return chosen

        return play

    games = Games(NetDefenceConfig(**read(GAME / "prepared/task.json")["game"]), 4)
    red_returns(games, noting_moves("red"), noting_moves("blue"), 0)
    assert moves == read(GAME / "moves.json")


def assert_earns_the_stored_returns(policy):
    found, expected = (
        [match["returns"] for match in each if match["learned"] == "all"]
        for each in (line_ups("plants:Pair", [(0, str(policy))], 4), read(PAIR / "matches.json"))
    )
    assert len(expected) == 6
    np.testing.assert_allclose(found, expected, atol=1e-4)


def test_a_team_s_policies_earn_the_returns_that_they_earned(monkeypatch):
    monkeypatch.chdir(STORED / "code")
    assert_earns_the_stored_returns(PAIR / "policy")


def test_a_team_s_last_checkpoint_gives_the_same_policies_without_training(tmp_path, monkeypatch):
    monkeypatch.chdir(STORED / "code")
    make_env = runpy.run_path("plants.py")["Pair"]
    config = TeamConfig(**read(PAIR / "policy/config.json")["model"])
    folder, steps = shutil.copytree(PAIR / "run", tmp_path / "run"), []
    train(make_env, folder, config, device="cpu", log=lambda step, metrics: steps.append(step))
    assert not steps
    assert_earns_the_stored_returns(folder / "policy")
