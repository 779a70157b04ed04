import io
import json

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from mlflow import MlflowClient
from PIL import Image
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from toys import Match, tiny_dreamer

import rlyard
import rlyard.compat.dreamerv2 as dv2
from rlyard.system.errors import UnsupportedSpaceError, UserError
from rlyard.tasks.gymnasium.env import GymBatch
from rlyard.tasks.rollout import play


@pytest.fixture
def config(tmp_path):
    tiny = tiny_dreamer(setting="small_pixels").model_dump(
        exclude={"setting", "observations", "predicted"}
    )
    return dv2.defaults.update(tiny, logdir=tmp_path / "run", device="cpu")


class Camera(gymnasium.Env):
    """Never ends. Has every kind of observation, and one that its space doesn't list."""

    action_space = spaces.Discrete(3, start=1)
    observation_space = spaces.Dict(
        image=spaces.Box(0, 255, (20, 30, 3), np.uint8),
        speed=spaces.Box(-1, 1, (), np.float32),
        room=spaces.Discrete(4),
    )

    def _look(self):
        return self.observation_space.sample() | {"log_time": self.time, "mission": "text"}

    def reset(self, *, seed=None, options=None):
        self.time = 0
        self.observation_space.seed(seed)
        return self._look(), {}

    def step(self, action):
        assert action in (1, 2, 3)
        self.time += 1
        return self._look(), 0.5, False, False, {}


def lines(config):
    with open(f"{config.logdir}/metrics.jsonl") as file:  # noqa: PTH123
        return [json.loads(line) for line in file]


def test_a_run_logs_all_that_it_should_and_goes_on_when_called_again(config, tmp_path, capsys):
    patterns = {"log_keys_sum": "log_", "log_keys_mean": "log_", "log_keys_max": "log_|reward"}
    config = config.update(patterns, time_limit=4, action_repeat=2, eval_every=30, train_steps=2)
    dv2.train(Camera(), config)
    run, first = tmp_path / "run", lines(config)
    episodes = [line for line in first if "return" in line]
    assert [line["step"] for line in episodes] == list(range(8, 81, 8))
    expected = {"return": 4, "length": 4, "sum_log_time": 20, "mean_log_time": 4, "max_log_time": 8}
    assert episodes[0].items() >= (expected | {"max_reward": 1, "loaded_steps": 4}).items()
    assert [(x["eval_return"], x["eval_length"]) for x in first if "eval_return" in x] == [(4, 4)]
    assert first[-1]["updates"] == 2 + 2 * (40 - 10) // 5 and first[-1]["fps"] > 0
    assert {"image_loss", "speed_loss", "room_loss", "kl_loss", "actor_ent"} <= set(first[-1])
    assert "return 4" in capsys.readouterr().out and dv2.Config.load(run / "config.yaml") == config
    with np.load(run / "train_episodes/episode-00000000.npz") as episode:
        assert episode["image"].shape == (5, 16, 16, 3) and not episode["is_terminal"].any()
        assert episode["action"].sum(1).tolist() == [0, 1, 1, 1, 1]
    board = EventAccumulator(str(run)).Reload()
    assert board.Scalars("scalars/return")[0].value == 4
    for tag, size, frames in [("policy_image", (16, 16), 5), ("openl_image", (4 * 16, 3 * 16), 6)]:
        video = Image.open(io.BytesIO(board.Images(tag)[-1].encoded_image_string))
        assert (video.size, video.n_frames) == (size, frames)

    dv2.train(Camera(), config.update(steps=60))
    added = lines(config)[len(first) :]
    assert added[0]["step"] > 80 and added[-1]["total_steps"] == added[-1]["loaded_steps"] == 60
    assert added[-1]["updates"] == 2 + 2 * (60 - 10) // 5


class Box:
    """As old Gym has it: no relation of Gymnasium's."""

    def __init__(self, low, high):
        self.low, self.high = np.float32([low]), np.float32([high])
        self.shape, self.dtype = (1,), np.float32


class OldGym:
    observation_space, action_space = Box(0, 9), Box(2, 6)

    def __init__(self):
        self.seeds, self.actions = [], []

    def seed(self, seed):
        self.seeds.append(seed)

    def reset(self):
        self.time = 0
        return np.zeros(1)

    def step(self, action):
        self.time += 1
        self.actions.append(action[0])
        info = {"TimeLimit.truncated": len(self.seeds) % 2 == 1}
        return np.array([self.time]), 1, self.time == 5, info

    def render(self, mode="human"):
        return np.full((40, 40, 3), 50 * self.time, np.uint8) if mode == "rgb_array" else None


def test_old_gym_with_rendered_images_and_an_output_of_one_s_own(config, tmp_path):
    env, summaries = OldGym(), []
    wrapped = dv2.RenderImage(dv2.GymWrapper(env, obs_key="state"))
    assert set(wrapped.obs_space) >= {"state", "image", "reward", "is_first"}
    dv2.train(wrapped, config, [summaries.extend])
    assert len(set(env.seeds)) == 8 and 2 <= min(env.actions) < 3 < 5 < max(env.actions) <= 6
    episodes = [dict(np.load(file)) for file in sorted(tmp_path.glob("run/*/episode-*"))]
    assert [episode["is_terminal"][-1] for episode in episodes] == [False, True] * 4
    assert episodes[0]["image"][:, 0, 0, 0].tolist() == [0, 50, 100, 150, 200, 250]
    assert {value.ndim for _, _, value in summaries} == {0, 4}
    assert not (tmp_path / "run/metrics.jsonl").exists()


def test_the_saved_policy_plays_the_plain_environment(config, tmp_path):
    policy = dv2.train(gymnasium.make("CartPole-v1"), config.update(action_repeat=3))
    env = GymBatch(lambda: gymnasium.make("CartPole-v1"), 2)
    actions = play(env, rlyard.load_policy(tmp_path / "run/policy")).actions
    np.testing.assert_array_equal(actions, play(env, policy).actions)
    np.testing.assert_array_equal(actions, actions[::3].repeat(3, 0)[: len(actions)])


def test_mlflow_keeps_one_run_through_a_resume(config, tmp_path):
    config = config.update(time_limit=10)
    for steps in (20, 40):
        dv2.train(Camera(), config.update(steps=steps), [dv2.MLflowOutput(config.logdir)])
    client = MlflowClient(f"sqlite:///{tmp_path}/run/mlflow.db")
    (run,) = client.search_runs([client.get_experiment_by_name("dreamerv2").experiment_id])
    assert run.info.status == "FINISHED" and run.data.params["rssm.deter"] == "8"
    assert [m.step for m in client.get_metric_history(run.info.run_id, "return")] == [
        10,
        20,
        30,
        40,
    ]
    assert client.list_artifacts(run.info.run_id, "videos")


@pytest.mark.parametrize(
    ("attribute", "space", "message"),
    [
        ("action_space", spaces.MultiDiscrete([2, 2]), "Box or Discrete, not MultiDiscrete"),
        ("action_space", spaces.Box(-np.inf, np.inf, (1,)), "finite bounds"),
        ("action_space", spaces.Dict(a=spaces.Discrete(2), b=spaces.Discrete(2)), "not a, b"),
        ("observation_space", spaces.Dict(mission=spaces.Text(5)), "is only text"),
        ("observation_space", spaces.Tuple([spaces.Discrete(2)]), "Flatten it"),
        ("observation_space", spaces.Box(0, 255, (3, 64, 64), np.uint8), "channels last"),
    ],
)
def test_an_unsupported_space_is_refused_before_any_step(config, attribute, space, message):
    env = Match()
    setattr(env, attribute, space)
    env.reset = None
    with pytest.raises(UnsupportedSpaceError, match=message):
        dv2.train(env, config)


def test_other_mistakes_are_named_and_cost_no_files(config, tmp_path):
    with pytest.raises(UserError, match="logdir"):
        dv2.train(Match(), dv2.defaults)
    with pytest.raises(UserError, match="draw images of 16 by 16, but render_size is 32 by 32"):
        dv2.train(Camera(), config.update(render_size=(32, 32)))
    with pytest.raises(UserError, match="render_mode"):
        dv2.RenderImage(gymnasium.make("CartPole-v1"))
    (tmp_path / "run/variables.pkl").touch()
    with pytest.raises(UserError, match="TensorFlow run"):
        dv2.train(Match(), config)
    assert not (tmp_path / "run/config.yaml").exists()


def test_an_evaluation_ends_even_if_the_policy_would_never_finish(config):
    class EndlessWhenEvaluated(Match):
        def reset(self, *, seed=None, options=None):
            self.endless = seed >= 2**31
            return super().reset(seed=seed)

        def step(self, action):
            *rest, over, info = super().step(action)
            return *rest, over and not self.endless, info

    dv2.train(EndlessWhenEvaluated(), config.update(eval_every=30))
    assert [line["eval_length"] for line in lines(config) if "eval_length" in line] == [1000]


def test_ctrl_c_leaves_a_policy_and_a_key_of_one_s_own_gets_a_notice(config, tmp_path):
    def interrupt(summaries):
        raise KeyboardInterrupt

    with (
        pytest.warns(UserWarning, match="doesn't use the key level"),
        pytest.raises(KeyboardInterrupt),
    ):
        dv2.train(Match(), dv2.Config({**config, "level": 3}), [interrupt])
    assert play(GymBatch(Match), rlyard.load_policy(tmp_path / "run/policy")).env_steps == 6


def test_stock_minigrid_trains_without_its_mission(config, caplog):
    dv2.train(gymnasium.make("minigrid:MiniGrid-Empty-5x5-v0", max_steps=10), config, outputs=[])
    observations = rlyard.load_policy(f"{config.logdir}/policy").model.observations
    assert (list(observations.images), list(observations.vectors)) == (["image"], ["direction"])
    assert "Text is left out of the observation: mission." in caplog.text
