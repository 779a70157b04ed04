import shutil
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

from rlyard.agents.marl.tf.config import SelfPlayConfig
from rlyard.agents.marl.tf.devices import prepare_device
from rlyard.agents.marl.tf.learner import SideLearner
from rlyard.agents.marl.tf.players import as_observation, load_player
from rlyard.agents.marl.tf.self_play import train
from rlyard.system.errors import UserError
from rlyard.tasks.netdefence.config import NetDefenceConfig
from rlyard.tasks.netdefence.game import Games
from rlyard.tasks.netdefence.players import SCRIPTED, random_player, red_returns

GAME = NetDefenceConfig(subnets=(2, 2), time_limit=16)
SMALL = {"games": 32, "width": 12, "layers": 1, "snapshot_every": 2, "learning_rate": 0.01}
SMALL |= {"discovery_rounds": 3, "minibatch": 8, "informed_critic": True, "annealing_rounds": 20}


def run(folder, rounds=10, **arguments):
    return train(folder, GAME, SelfPlayConfig(rounds=rounds, **SMALL), device="cpu", **arguments)


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("self_play")
    return folder, run(folder)


def test_both_saved_players_beat_random_and_act_as_in_training(trained):
    folder, players = trained
    red, blue = load_player(folder / "red"), load_player(folder / "blue")
    games = Games(GAME, 200)

    def mean(red, blue):
        return red_returns(games, red, blue, 2**31).mean()

    assert mean(red, SCRIPTED["blue"]) > 1.3 * mean(random_player, SCRIPTED["blue"])
    assert mean(SCRIPTED["red"], blue) < 0.8 * mean(SCRIPTED["red"], random_player)
    assert mean(red, blue) == pytest.approx(mean(players["red"], players["blue"]), rel=1e-3)
    with pytest.raises(UserError, match="plays red on 4 hosts"):
        red_returns(Games(), red, random_player)


def test_a_stopped_run_ends_as_an_unbroken_one(trained, tmp_path):
    def stop(env_steps, metrics):
        if env_steps == 6 * 2 * 32 * 16:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run(tmp_path, log=stop)
    logged = []
    run(tmp_path, log=lambda env_steps, metrics: logged.append(env_steps))
    assert len(logged) == 10 - 4

    def contents(folder):
        reader = tf.train.load_checkpoint(str(folder / "checkpoints"))
        names = [name for name in reader.get_variable_to_shape_map() if "VARIABLE_VALUE" in name]
        return {name: reader.get_tensor(name) for name in names}

    assert len(contents(tmp_path)) > 50
    np.testing.assert_equal(contents(tmp_path), contents(trained[0]))
    with pytest.raises(UserError, match="another seed"):
        run(tmp_path, seed=1)
    with pytest.raises(UserError, match="another network"):
        train(tmp_path, GAME.model_copy(update={"bridges": 1}), SelfPlayConfig(**SMALL))


def test_a_released_run_is_restored_whole(tmp_path, monkeypatch):
    folder = shutil.copytree(Path(__file__).parents[2] / "released/1/self-play", tmp_path / "run")
    stored, saved = tf.train.load_checkpoint(str(folder / "checkpoints")), {}
    monkeypatch.setattr(
        "rlyard.agents.marl.tf.self_play.save_player",
        lambda policy, path, config: saved.update({config["side"]: policy.variables()}),
    )
    settings = {"games": 4, "width": 4, "layers": 1, "pool_size": 2, "minibatch": 4}
    train(folder, GAME, SelfPlayConfig(rounds=2, snapshot_every=1, **settings), device="cpu")
    values = [stored.get_tensor(name) for name in stored.get_variable_to_shape_map()]
    assert len(saved["red"]) == len(saved["blue"]) == 8
    for weight in (*saved["red"], *saved["blue"]):
        assert any(np.array_equal(weight.numpy(), each) for each in values)


@pytest.fixture(scope="module")
def red():
    learner = SideLearner("red", Games(GAME, 4), SelfPlayConfig(**SMALL))
    rng = np.random.default_rng(0)
    for weight in learner.agent.trainable_variables:
        weight.assign(0.3 * rng.standard_normal(weight.shape))
    return learner


def test_the_network_obeys_the_mask_reads_the_links_and_ignores_the_hosts_order(red):
    trajectory, _ = red.play(SCRIPTED["blue"], 0)
    masks = trajectory.observation["action_mask"]
    assert np.take_along_axis(masks, trajectory.action[..., None], -1).all() and not masks.all()

    def logits(observation):
        return red.actor(observation)[0].logits.numpy().reshape(4, 4, 4)

    seen, order = as_observation(red.games.view("red")), [2, 0, 3, 1]
    shuffled = {
        "node_features": seen["node_features"][:, order],
        "adjacency_matrix": seen["adjacency_matrix"][:, order][:, :, order],
        "action_mask": seen["action_mask"].reshape(4, 4, 4)[..., order].reshape(4, 16),
    }
    assert logits(shuffled) == pytest.approx(logits(seen)[..., order], abs=1e-4)
    unlinked = seen | {"adjacency_matrix": seen["adjacency_matrix"] * np.eye(4, dtype="float32")}
    assert logits(unlinked) != pytest.approx(logits(seen), abs=1e-2)


def test_the_critic_is_told_what_is_hidden_and_the_actor_is_not(red):
    seen = red.play(SCRIPTED["blue"], 0)[0].observation
    blind = seen | {"hidden": 0 * seen["hidden"]}
    assert (red.actor(seen)[0].logits == red.actor(blind)[0].logits).numpy().all()
    assert np.abs(red.agent._value_net(seen)[0] - red.agent._value_net(blind)[0]).max() > 0.01


def test_the_time_limit_bootstraps_and_no_reward_leaks_between_games(red):
    trajectory, _ = red.play(SCRIPTED["blue"], 0)

    def targets():
        tensors = tf.nest.map_structure(tf.constant, trajectory)
        info = red.agent._preprocess(tensors).policy_info
        return info["return"].numpy(), info["value_prediction"].numpy()

    returns, values = targets()
    expected = trajectory.reward[:, -2] + red.config.discount * values[:, -1]
    assert returns[:, -2] == pytest.approx(expected, abs=1e-5) and abs(values[:, -1]).min() > 1e-3
    trajectory.reward[1] += 1e6
    assert targets()[0][0].tolist() == returns[0].tolist()


def test_the_discovery_bonus_is_paid_once_a_host_and_stays_out_of_the_returns(red):
    (plain, returns), (paid, same) = (red.play(SCRIPTED["blue"], 0, bonus) for bonus in (0, 5))
    extra = (paid.reward - plain.reward).sum(1) / red.config.reward_scale
    assert extra == pytest.approx(5 * (red.games.scans > 0).sum(1)) and extra.min() > 0
    assert returns.tolist() == same.tolist()


def test_the_pool_holds_past_policies(red):
    rng, view = np.random.default_rng(0), red.games.view("red")

    def moves(player):
        return [player(view, np.random.default_rng(seed)).tolist() for seed in range(10)]

    past = moves(red.player)
    red.take_snapshot()
    red.actor.set_weights([-each for each in red.actor.get_weights()])
    drawn = [moves(red.draw_opponent(rng)) for _ in range(6)]
    assert past in drawn and moves(red.player) in drawn and past != moves(red.player)


def test_memory_growth_is_turned_on_for_each_gpu_and_cuda_needs_one(monkeypatch):
    gpus, grown = [], {}
    monkeypatch.setattr(tf.config, "list_physical_devices", lambda kind: gpus)
    with pytest.raises(UserError, match="finds no GPU"):
        prepare_device("cuda")
    monkeypatch.setattr(tf.config, "get_visible_devices", lambda kind: gpus)
    gpus += [tf.config.PhysicalDevice(f"/physical_device:GPU:{n}", "GPU") for n in range(2)]
    monkeypatch.setattr(tf.config.experimental, "set_memory_growth", grown.__setitem__)
    monkeypatch.setattr(
        tf.config.experimental, "get_device_details", lambda _: {"device_name": "X"}
    )
    assert prepare_device() == "X" and grown == dict.fromkeys(gpus, True)
