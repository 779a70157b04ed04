import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pettingzoo.test import parallel_api_test, parallel_seed_test
from PIL import Image

from rlyard.system.errors import UserError
from rlyard.tasks.netdefence import game as rules
from rlyard.tasks.netdefence.config import NetDefenceConfig
from rlyard.tasks.netdefence.drawing import animate
from rlyard.tasks.netdefence.env import NetDefenceEnv, as_view
from rlyard.tasks.netdefence.game import MOVES, Games
from rlyard.tasks.netdefence.players import (
    SCRIPTED,
    random_player,
    red_returns,
    scripted_blue,
    scripted_red,
)

LINE = NetDefenceConfig(edges=[(0, 1), (1, 2), (2, 3)], entries=[0])  # Host 3 is valuable.


def step(games, red, blue="patch 2"):
    """The same moves in every game, such as step(games, "scan 0", "restore 1")."""
    actions = []
    for side, words in (("red", red), ("blue", blue)):
        move, host = words.split()
        actions.append(np.full(games.count, MOVES[side].index(move) * games.hosts + int(host)))
    return games.step(*actions)


def new_games(count=1, **access):
    games = Games(LINE, count)
    games.reset(0)
    for host, level in access.items():
        games.access[:, int(host[1:])] = level
    step(games, "scan 0")
    return games


def test_pettingzoo_s_own_tests_pass():
    parallel_api_test(NetDefenceEnv(), 120)
    parallel_seed_test(NetDefenceEnv, 120)


def test_the_time_limit_truncates_and_the_sides_rewards_cancel():
    env, rng = (
        NetDefenceEnv(NetDefenceConfig(time_limit=30), subnets=[2, 3]),
        np.random.default_rng(0),
    )
    assert [env.action_space(side).n for side in ("red", "blue")] == [20, 10]
    (observations, infos), total = env.reset(seed=4), 0
    for time in range(1, 31):
        views = {side: as_view(observations[side], infos[side]) for side in env.agents}
        actions = {side: SCRIPTED[side](view, rng)[0] for side, view in views.items()}
        observations, rewards, terminated, truncated, infos = env.step(actions)
        assert all(env.observation_space(side).contains(observations[side]) for side in MOVES)
        assert rewards["red"] == -rewards["blue"] and not any(terminated.values())
        assert set(truncated.values()) == {time == 30}
        held = observations["red"]["node_features"][:, 0] > 0
        assert infos["blue"]["hosts_held"].tolist() == held.tolist()
        total += rewards["red"]
    assert not env.agents and total > 1


def test_red_sees_only_what_it_has_scanned_and_blue_never_sees_access():
    games = new_games()
    assert games.view("red").adjacency_matrix[0] == pytest.approx(
        np.array([[0.1, 1, 0, 0], [1, 0, 0, 0], [0, 0, 0, 0], [0, 0, 0, 0]])
    )
    seen = games.view("red").node_features[0, :, 1]
    assert seen[0] >= 0.6 and not seen[1:].any()
    assert np.flatnonzero(games.view("red").action_mask).tolist() == [0, 4]  # Scan or exploit 0.
    step(games, "scan 3", "patch 0")  # Out of reach, so a pass. The old scan goes stale.
    assert games.view("red").node_features[0, :, 1].tolist() == seen.tolist()

    before = games.view("blue")
    games.access[:], games.scans[:] = rules.ROOT, 0.5
    np.testing.assert_equal(games.view("blue"), before)
    assert before.adjacency_matrix[0].diagonal().tolist() == pytest.approx([0.1, 0.1, 0.1, 1])


def test_attacks_and_alerts_have_the_chances_that_the_rules_give():
    games = new_games(4000, h1=rules.USER)
    games.alerts[:] = 0
    step(games, "exploit 0", "patch 0")  # Blue's move lands first.
    assert games.held[:, 0].mean() == pytest.approx(0.3, abs=0.025)
    assert (games.alerts > 0).mean(0) == pytest.approx([0.418, 0.03, 0.03, 0.03], abs=0.02)
    assert (games.vulnerabilities[:, 0] > 0.5).mean() == pytest.approx(0.04, abs=0.01)
    step(games, "escalate 1")
    assert (games.access[:, 1] == rules.ROOT).mean() == pytest.approx(0.7, abs=0.025)


def test_rewards_are_impact_plus_holding_plus_the_cost_of_restoring():
    games = new_games(h0=rules.ROOT, h3=rules.ROOT)
    assert step(games, "impact 3") == pytest.approx(3 + 0.2 * 1.1)
    assert step(games, "impact 0", "restore 1") == pytest.approx(0.3 + 0.2 * 1.1 + 0.3)
    assert step(games, "impact 3", "restore 3") == pytest.approx(0.2 * 0.1 + 1.2)
    assert games.held.tolist() == [[True, False, False, False]] and games.alerts[0, 3] == 0
    assert np.flatnonzero(~games.view("blue").action_mask).tolist() == [4 + 3]
    assert step(games, "impact 3", "restore 3") == pytest.approx(0.2 * 0.1)  # Two passes.


@given(
    subnets=st.lists(st.integers(1, 4), min_size=2, max_size=4),
    topology=st.sampled_from(["chain", "ring", "star", "mesh"]),
    bridges=st.integers(1, 5),
    seed=st.integers(0, 2**32),
)
def test_any_moves_keep_the_game_lawful(subnets, topology, bridges, seed):
    config = NetDefenceConfig(subnets=subnets, topology=topology, bridges=bridges, time_limit=25)
    games, rng = Games(config, 8), np.random.default_rng(seed)
    games.reset(seed)
    while not games.over:
        access, links = games.access.copy(), games.network.links
        in_reach = (games.network.depths == 0) | (games.held @ links) | games.held
        wild = rng.integers(4 * games.hosts, size=8)
        red = np.where(rng.random(8) < 0.3, wild, scripted_red(games.view("red"), rng))
        assert (games.step(red, rng.integers(2 * games.hosts, size=8)) >= 0).all()
        gained = (games.access - access).clip(0)
        assert gained.sum(1).max() <= 1 and not gained[~in_reach].any()
        for features, matrix, mask in map(games.view, MOVES):
            assert features.dtype == matrix.dtype == np.float32 and mask.any(1).all()
            assert min(features.min(), matrix.min()) >= 0 and max(features.max(), matrix.max()) <= 1
            assert (matrix == matrix.swapaxes(1, 2)).all()


@pytest.mark.parametrize("action", [-1, 48, 1.5, [1, 2], None])
def test_an_action_outside_the_space_is_named(action):
    env = NetDefenceEnv()
    env.reset()
    with pytest.raises(UserError, match="red must give each game a whole number from 0 to 47"):
        env.step({"red": action, "blue": 0})


def test_the_scripts_beat_random_in_paired_games_and_are_frozen():
    games, players = Games(count=300), {side: (SCRIPTED[side], random_player) for side in MOVES}
    table = np.array([[red_returns(games, r, b) for b in players["blue"]] for r in players["red"]])
    assert (table[0] > table[1]).mean(1).min() >= 0.8
    assert (table[:, 0] < table[:, 1]).mean(1).min() >= 0.8
    # Published results rest on these rules and scripts. A change needs a new version of the game.
    assert table.mean(2).ravel() == pytest.approx([20.6, 76.89, 6.25, 12.38], abs=0.01)


def test_no_fixed_move_comes_near_the_scripts():
    games = Games(count=96)

    def fixed(actions):
        return lambda view, rng: np.arange(96) % actions

    def guard(view, rng):
        prize = view.adjacency_matrix.diagonal(axis1=1, axis2=2).argmax(1)
        return prize + 12 * view.action_mask[np.arange(96), 12 + prize]

    usual = red_returns(games, scripted_red, scripted_blue).mean()
    assert red_returns(games, fixed(48), scripted_blue).max() < usual / 2
    assert red_returns(games, scripted_red, fixed(24)).reshape(4, 24).mean(0).min() > 2 * usual
    assert red_returns(games, scripted_red, guard).mean() > 1.3 * usual


def test_an_episode_is_drawn_a_frame_a_step(tmp_path):
    animate(tmp_path / "game.gif", scripted_red, scripted_blue, NetDefenceConfig(time_limit=4))
    with Image.open(tmp_path / "game.gif") as animation:
        assert animation.n_frames == 5  # The start, and each turn.
    env = NetDefenceEnv(render_mode="rgb_array")
    env.reset(seed=0)
    clean = env.render()
    env.games.access[:] = rules.ROOT
    assert clean.shape == (440, 720, 3) and (env.render() != clean).any(2).sum() > 12 * 500
