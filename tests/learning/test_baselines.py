"""What the contract doesn't check of bc, iql, ppo and sac, and of a teacher's levels."""

from contextlib import closing

import numpy as np
import pytest
import torch
from gymnasium.spaces import Discrete
from toys import Count, match_data, match_return

from rlyard.agents.baselines.bc.config import BCConfig
from rlyard.agents.baselines.bc.training import BCTrainer
from rlyard.agents.baselines.iql.config import IQLConfig
from rlyard.agents.baselines.iql.training import IQLTrainer, advantage_weights, expectile_loss
from rlyard.agents.registry import find_algorithm
from rlyard.learning.fit import Loop, fit
from rlyard.learning.job import TrainingJob
from rlyard.learning.levels import LevelKeeper, level_at, read_levels
from rlyard.tasks.gymnasium.config import GymnasiumConfig
from rlyard.tasks.gymnasium.task import GymnasiumTask

SIZES = {"updates": 300, "width": 32, "learning_rate": 0.01}


def test_iql_s_losses_are_the_paper_s():
    assert expectile_loss(torch.tensor([2.0, -1.0]), 0.7) == pytest.approx((0.7 * 4 + 0.3) / 2)
    weights = advantage_weights(torch.tensor([-1.0, 0.5, 9.0]), 2, 100)
    assert weights.tolist() == pytest.approx([np.exp(-2), np.e, 100])


def test_from_bad_discrete_data_bc_copies_the_mistakes_and_iql_mends_them():
    data = match_data(discrete=True, skill=0.2)
    bc = fit(BCTrainer(data, BCConfig(**SIZES), device="cpu"))
    iql = fit(IQLTrainer(data, IQLConfig(**SIZES, discount=0.5), device="cpu"))
    assert (match_return(bc, discrete=True), match_return(iql, discrete=True)) == (0, 6)


@pytest.mark.parametrize(
    ("name", "settings"),
    [("ppo", {"rollout_steps": 20}), ("sac", {"random_steps": 10, "batch_size": 8})],
)
def test_the_stored_policy_acts_as_the_library_s_and_a_checkpoint_restores_it(
    name, settings, tmp_path
):
    task, algorithm = GymnasiumTask("Pendulum-v1", GymnasiumConfig()), find_algorithm(name)
    config = algorithm.Config(steps=40, width=8, learning_rate=0.05, **settings)
    with closing(TrainingJob(0, "cpu", task, None, tmp_path, tmp_path)) as job:
        trainer, again = algorithm.trainer(config, job), algorithm.trainer(config, job)
        policy = fit(trainer, checkpoint=job.checkpoint)
        fit(again, checkpoint=job.checkpoint)
    policy.reset((env := task.make_env("validation")).context)
    seen = env.reset(0)
    for each in (trainer, again):
        theirs, _ = each.model.predict(each.env.normalize_obs(seen), deterministic=True)
        np.testing.assert_allclose(policy.act(seen), 2 * theirs, atol=1e-5)
    if name == "sac":
        buffers = (each.model.replay_buffer for each in (trainer, again))
        np.testing.assert_array_equal(*(each.next_observations for each in buffers))
    assert {file.suffix for file in tmp_path.iterdir()} <= {".safetensors", ".previous"}


class MaskedCount(Count):
    """Its episodes differ in length, and its state and its mask depend on every action."""

    action_space = Discrete(3, start=1)

    def reset(self, *, seed=None, options=None):
        self.total = 0
        return super().reset(seed=seed % 97)

    def action_masks(self):
        return np.arange(3) != self.total % 3

    def step(self, action):
        self.total += action
        seen, _, *rest = super().step(action)
        return seen + self.total, float(action), *rest


@pytest.mark.parametrize(
    ("name", "environment", "settings"),
    [
        ("ppo", f"{__name__}:MaskedCount", {"rollout_steps": 7, "batch_size": 8, "epochs": 2}),
        ("sac", "toys:Count", {"random_steps": 50, "batch_size": 8}),
    ],
)
def test_a_run_resumes_in_the_middle_of_episodes_of_different_ages(
    name, environment, settings, tmp_path, caplog
):
    task, algorithm = GymnasiumTask(environment, GymnasiumConfig()), find_algorithm(name)
    config = algorithm.Config(steps=84, environments=3, width=8, validations=4, **settings)

    def weights_after(*stops):
        for stop in stops:
            with closing(TrainingJob(0, "cpu", task, None, tmp_path, tmp_path)) as job:
                checkpoint = tmp_path / f"{len(stops)}.safetensors"
                (loop := Loop(algorithm.trainer(config, job))).begin(checkpoint)
                while loop.trainer.position < stop:
                    loop.advance(checkpoint=checkpoint)
        return loop.trainer.networks.state_dict()

    torch.testing.assert_close(weights_after(21, 42, 84), weights_after(84), rtol=0, atol=0)
    assert "new ones" not in caplog.text and "forbids" not in caplog.text


def test_dt_can_keep_its_best_checkpoint_and_target_through_a_resume(tmp_path):
    task, dt = GymnasiumTask("toys:Match", GymnasiumConfig()), find_algorithm("dt")
    sizes = {"context": 2, "width": 8, "layers": 1, "updates": 12, "warmup_updates": 1}
    config = dt.Config(**sizes, learning_rate=0.3, evaluate_every=2, keep_best=True)
    with closing(TrainingJob(0, "cpu", task, match_data, tmp_path, tmp_path)) as job:
        for _ in ("trained", "resumed"):
            policy = fit(trainer := dt.trainer(config, job), job.judge, checkpoint=job.checkpoint)
            scores = [each[-1] for each in trainer.progress.validations]
            assert job.judge.score(policy) == pytest.approx(max(scores)) != scores[-1]
            assert trainer.score_by_target[policy.target_return] == max(scores)


class Saved:
    def save(self, path):
        path.mkdir(parents=True, exist_ok=True)


@pytest.mark.parametrize(("scores", "baseline"), [((-90, -60, -20, -10), -100), ((9, 6, 2, 1), 10)])
def test_a_level_is_the_first_checkpoint_that_came_its_share_of_the_way(tmp_path, scores, baseline):
    keeper = LevelKeeper(tmp_path, {})
    keeper.add(Saved(), 3, scores[1])  # From a run that crashed, and then went another way.
    for steps, score in enumerate(scores, start=1):
        keeper.add(Saved(), steps, score)
    assert tuple(each.score for each in read_levels(tmp_path)) == scores
    found = [
        level_at(tmp_path, share, lambda: baseline).env_steps for share in (0.1, 1 / 3, 0.5, 1)
    ]
    assert found == [1, 2, 3, 4]
