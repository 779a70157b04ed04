import json

import gymnasium
import numpy as np
import pytest
from toys import STEPS, Match, match_data, match_return

import rlyard
from rlyard.compat.rllib_dt import DTConfig, UnusedOptionWarning
from rlyard.system.errors import UserError

K = 4


@pytest.fixture(scope="module")
def log_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("logs") / "match.json"
    batches = [
        {
            "type": "SampleBatch",
            "obs": episode.observations[:-1].tolist(),
            "new_obs": episode.next_observations.tolist(),
            "actions": ((episode.actions - 3) / 2).tolist(),
            "rewards": episode.rewards.tolist(),
            "dones": [False] * len(episode),
            "eps_id": [number] * len(episode),
        }
        for number, episode in enumerate(match_data().episodes)
    ]
    path.write_text("\n".join(map(json.dumps, batches)))
    return path


def whole_chain(log_file, timesteps=64):
    with pytest.warns(UnusedOptionWarning) as warnings:
        config = (
            DTConfig()
            .environment(env=Match, clip_actions=True, normalize_actions=True)
            .framework("torch")
            .offline_data(
                input_="dataset",
                input_config={"format": "json", "paths": [str(log_file)]},
                actions_in_input_normalized=True,
            )
            .training(
                train_batch_size=64,
                replay_buffer_config={"capacity": 8},
                model={"max_seq_len": K},
                num_layers=1,
                num_heads=4,  # With one head, it stalls near 4.6 on about half of the seeds.
                embed_dim=32,
                horizon=STEPS,
                lr=3e-3,
            )
            .evaluation(
                target_return=STEPS,
                evaluation_interval=2,
                evaluation_num_workers=2,
                evaluation_duration=10,
                evaluation_duration_unit="episodes",
                evaluation_parallel_to_training=False,
                evaluation_config=DTConfig.overrides(input_="sampler", explore=False),
            )
            .rollouts(num_rollout_workers=0)
            .reporting(min_train_timesteps_per_iteration=timesteps)
            .experimental(_disable_preprocessor_api=True)
            .debugging(seed=0)
        )
    named = [str(warning.message).partition("=")[0] for warning in warnings]
    assert named == ["replay_buffer_config", "evaluation_num_workers"]
    return config


def episode_return(algo, env, seed):
    inputs, total, done = algo.get_initial_input_dict(env.reset(seed=seed)[0]), 0.0, False
    while not done:
        action, _, extra = algo.compute_single_action(input_dict=inputs)
        observation, reward, terminated, truncated, _ = env.step(action)
        inputs = algo.get_next_input_dict(inputs, action, reward, observation, extra)
        total, done = total + reward, terminated or truncated
    return total


def test_the_whole_chain_learns_and_passes_ray_s_own_check(tmp_path, log_file):
    from ray.rllib.utils.test_utils import check_train_results

    algo = whole_chain(log_file, timesteps=64 * 250).build()
    first, second = (check_train_results(algo.train()) for _ in range(2))
    assert "evaluation" not in first
    assert algo.iteration == second["training_iteration"] == 2
    assert second["num_env_steps_trained"] == 2 * 64 * 250
    assert second["evaluation"]["episode_reward_mean"] > 5.5
    by_hand = [episode_return(algo, Match(), seed) for seed in range(10)]
    assert by_hand == pytest.approx(second["evaluation"]["hist_stats"]["episode_reward"], abs=1e-4)
    assert match_return(rlyard.load_policy(algo.save(tmp_path / "saved"))) > 5.5
    algo.stop()


def test_a_restored_algorithm_goes_on_exactly(tmp_path, log_file):
    algo = whole_chain(log_file).build()
    algo.train()
    checkpoint = algo.save(tmp_path)
    expected = algo.train()
    other = whole_chain(log_file).build()
    other.restore(checkpoint)
    result = other.train()
    assert other.iteration == 2
    assert (result["info"], result["evaluation"]) == (expected["info"], expected["evaluation"])


def test_saving_again_keeps_what_else_is_in_the_folder(tmp_path, log_file):
    algo = whole_chain(log_file).build()
    algo.save(tmp_path)
    (tmp_path / "notes.txt").write_text("mine")
    algo.train()
    algo.restore(algo.save(tmp_path))
    assert algo.iteration == 1
    assert (tmp_path / "notes.txt").read_text() == "mine"


@pytest.mark.parametrize("name", ["Pendulum-v1", "CartPole-v1"])
def test_the_input_dicts_step_by_step(name):
    config = DTConfig().environment(name).training(model={"max_seq_len": K})
    algo, env = config.evaluation(target_return=-120.0).build(), gymnasium.make(name)
    observations, actions, to_go = [env.reset(seed=0)[0]], [], []
    inputs, reward = algo.get_initial_input_dict(observations[0]), 0.0
    for t in range(K + 2):
        expected = {
            "obs": [np.zeros_like(observations[0])] * K + observations,
            "actions": [np.zeros(env.action_space.shape)] * K + actions,
            "returns_to_go": [0] * K + to_go,
            "t": [-1] * K + list(range(t)),
        }
        assert set(inputs) == {*expected, "rewards"}
        assert all(type(value) is np.ndarray for value in inputs.values())
        assert inputs["rewards"].shape == () and inputs["rewards"] == np.float32(reward)
        for key, values in expected.items():
            size = K if key == "obs" else K - 1
            assert inputs[key].shape == np.shape(values[-size:])
            np.testing.assert_array_equal(inputs[key], values[-size:])
        action, state, extra = algo.compute_single_action(input_dict=inputs)
        assert state == [] and action in env.action_space
        assert extra["returns_to_go"] == pytest.approx(to_go[-1] - reward if t else -120)
        observation, reward, *_ = env.step(action)
        inputs = algo.get_next_input_dict(inputs, action, reward, observation, extra)
        observations.append(observation)
        actions.append(action)
        to_go.append(extra["returns_to_go"])


def test_training_without_data_is_a_clear_error():
    with pytest.raises(UserError, match="no data to train on"):
        DTConfig().environment("Pendulum-v1").build().train()


@pytest.mark.parametrize(
    ("use", "named"),
    [
        (lambda config: config.framework("tf2"), "framework='tf2'"),
        (lambda config: config.training(gamma=0.9), "gamma=0.9"),
        (lambda config: config.training(embed_dims=8), "Did you mean embed_dim"),
        (lambda config: config.training(model={"use_lstm": True}), "use_lstm"),
        (lambda config: config.overrides(explore=True), "explore=True"),
        (lambda config: config.offline_data(input_config={"format": "parquet"}).build(), "parquet"),
        (lambda config: config.training(num_heads=3).build(), "multiple of heads"),
    ],
)
def test_an_option_that_cannot_be_honoured_is_named(use, named):
    with pytest.raises(UserError, match=named):
        use(DTConfig().environment("Pendulum-v1"))
