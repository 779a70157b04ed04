import numpy as np
import pytest

from rlyard.agents.marl.tf import matches
from rlyard.evaluation.cross_tables import cells, game_records, interval, team_records
from rlyard.tasks.netdefence.config import NetDefenceConfig
from rlyard.tasks.netdefence.network import Network
from rlyard.tasks.netdefence.players import SCRIPTED, random_player

GAME = NetDefenceConfig(subnets=(2, 2), time_limit=10)


def test_an_interval_matches_one_worked_out_by_hand():
    found = interval([1, 2, 3])  # Student's t for two degrees of freedom is 4.303.
    assert list(found.values()) == pytest.approx([2, 2 - 2.484, 2 + 2.484, 3], abs=1e-3)


def test_a_learned_player_meets_the_same_luck_as_the_one_that_it_copies():
    learned = {0: SCRIPTED, 7: dict.fromkeys(SCRIPTED, random_player)}
    played = matches.cross_play(GAME, learned, episodes=20)
    rows = cells(played, ("network", "red", "blue"))
    means = {tuple(row.values())[:4]: row["mean"] for row in rows}
    for network in ("trained", "unseen"):
        scripted, random = (means[network, k, "scripted", "all"] for k in ("scripted", "random"))
        own = [means[network, "learned", "scripted", seed] for seed in (0, 7, "all")]
        assert (
            own == pytest.approx([scripted, random, (scripted + random) / 2]) and scripted > random
        )
    records = [each for each in game_records(played) if each["agent"] == "blue_scripted"]
    assert len({each["score"] for each in records}) == len(records) == 3


@pytest.mark.parametrize("subnets", [(4, 4, 4), (3, 3, 3, 3), (3,), (2, 2), (40, 1)])
def test_the_unseen_network_has_as_many_hosts_and_other_links(subnets):
    game = NetDefenceConfig(subnets=subnets, topology="ring", bridges=1)
    ours, unseen = Network.of(game).links, Network.of(matches.unseen_network(game)).links
    assert ours.shape == unseen.shape and not np.array_equal(ours, unseen)


def test_a_large_network_is_played_in_parts(monkeypatch):
    monkeypatch.setattr(matches, "_MOST_LINKS", 4 * 16)
    returns = matches.returns_of(GAME, random_player, random_player, 10, "test")
    assert len(returns) == 10 and returns[:4] != returns[4:8]


def test_a_team_s_episode_is_the_mean_of_its_agents_returns():
    match = {"learned": "all", "seed": 0, "split": "test"}
    (record,) = team_records([match | {"returns": own} for own in ([1, 2], [3, 6])], "mappo")
    assert (record["score"], record["sample"]["parts"]) == (3, [2, 4])
