"""PPO on arrays: bulk restarts, masks, the critic's true state, the log barrier and the memory."""

from contextlib import closing

import numpy as np
import onnxruntime
import pytest
import torch
from gymnasium.spaces import Box, Discrete

from rlyard.agents.baselines.ppo.networks import mean_over_allowed
from rlyard.agents.baselines.ppo.rollout import generalised_advantages
from rlyard.agents.loading import load_policy
from rlyard.agents.registry import find_algorithm
from rlyard.export.onnx_graph import export_policy
from rlyard.learning.fit import fit
from rlyard.learning.job import TrainingJob
from rlyard.serving.memory import read_memory, restore_memory
from rlyard.system.errors import UserError
from rlyard.tasks.contract import Task
from rlyard.tasks.gymnasium.config import GymnasiumConfig
from rlyard.tasks.gymnasium.task import GymnasiumTask
from rlyard.tasks.interface import Context, Step
from rlyard.tasks.rollout import mean_score, transitions

PPO = find_algorithm("ppo")


class Cues:
    """A cue of 0 or 1 is shown at first, and naming it earns 1 at each step.

    Actions 2 and 3 earn nothing, and one of them is forbidden. All streams share one generator.
    """

    def __init__(self, streams, length=4, is_hidden=False):
        self._size, self._length, self._is_hidden = streams, length, is_hidden
        self.context = Context(Box(-9, 9, (3,)), Discrete(4), streams, action_mask=self._mask)

    def _mask(self):
        return np.arange(4) != self._forbidden[:, None]

    def _observations(self):
        self._forbidden = self._random.integers(2, 4, self._size)
        shown = (2 * self._cues - 1) * ((self._steps == 0) | (not self._is_hidden))
        return np.stack([shown, self._steps / self._length, self._forbidden], 1).astype("f")

    def true_state(self):
        return self._cues[:, None].astype("f")

    def reset(self, seed=None):
        self._random, self._ended = np.random.default_rng(seed), np.ones(self._size, bool)
        self._cues, self._steps, self._earned = np.zeros((3, self._size), int)
        return self.restart_ended(0)

    def restart_ended(self, seed):
        self._cues[self._ended] = self._random.integers(2, size=self._ended.sum())
        self._steps[self._ended], self._ended = 0, np.zeros(self._size, bool)
        return self._observations()

    def step(self, actions):
        assert (actions != self._forbidden).all()
        rewards = (actions == self._cues) & ~self._ended
        self._earned += rewards
        self._steps += 1
        self._ended = self._steps >= self._length + np.arange(self._size) % 2
        return Step(self._observations(), rewards * 1.0, np.zeros_like(self._ended), self._ended)

    def results(self):
        return [{"score": float(each)} for each in self._earned]

    def close(self):
        pass


class CueTask(Task):
    lower_is_better, is_batched, load = False, True, None
    conditions = property(lambda self: {"task": "cues", "action_mask": True})

    def __init__(self, **options):
        self._options = options

    def make_env(self, split, copies=1):
        return Cues(100, **self._options)

    def make_bulk_env(self, streams):
        return Cues(streams, **self._options)


def job_on(task, folder):
    return closing(TrainingJob(0, "cpu", task, None, folder, folder))


def trainer_for(job, **settings):
    small = {"steps": 8000, "environments": 32, "rollout_steps": 10, "batch_size": 160}
    small |= {"width": 16, "learning_rate": 0.01, "discount": 0.9, "validations": 2}
    return PPO.trainer(PPO.Config(**small | settings), job)


def test_advantages_stop_at_an_end_and_take_the_value_of_what_a_cut_reached():
    rewards, values = np.ones((3, 1)), np.array([[1.0], [2.0], [3.0]])
    reached, ended = np.array([[2.0], [8.0], [0.0]]), np.array([[False], [True], [True]])
    found = generalised_advantages(rewards, values, reached, ended, discount=0.5, gae_lambda=0.5)
    assert found[:, 0].tolist() == [1 + 0.25 * 3, 3, -2]


def test_a_time_limit_is_bootstrapped_from_the_final_observation(tmp_path):
    with job_on(CueTask(), tmp_path) as job:
        trainer = trainer_for(job, gae_lambda=0.0)
        trainer.sampler._scaled = torch.from_numpy
        trainer.sampler._scaled_rewards = lambda result: 0 * result.rewards
        trainer.networks.values = lambda seen, state: 4 * seen[..., 1]  # The episode's step.
        rollout, result = trainer.sampler.play()
    assert result.ended.sum() == 2 * 32
    steps = rollout.all_values
    torch.testing.assert_close(rollout.advantages, 0.9 * (steps + 1) - steps)


@pytest.mark.parametrize("recurrent", [False, True])
def test_minibatches_give_each_real_step_once_as_it_was_played(recurrent, tmp_path):
    with job_on(CueTask(), tmp_path) as job:
        trainer = trainer_for(job, recurrent=recurrent, sequence_length=3, critic_sees_state=True)
        trainer.step()
        rollout, _ = trainer.sampler.play()
    rollout.is_real[::4, ::3] = False
    rollout.advantages = torch.arange(320.0).view(10, 32)
    batches = list(rollout.get(100))
    met = torch.cat([each.advantages for each in batches]).sort().values
    assert len(batches) > 2 and met.tolist() == rollout.advantages[rollout.is_real].tolist()
    for each in batches:
        values, chosen, _ = trainer.networks.evaluate_actions(each.observations, each.actions)
        torch.testing.assert_close((values, chosen), (each.old_values, each.old_log_prob))


def test_the_log_barrier_keeps_every_allowed_action_alive(tmp_path):
    logs = torch.tensor([[-1.0, -3.0, -1e9]])
    assert mean_over_allowed(logs, logs > -9).tolist() == [-2]
    entropies = []
    for settings in ({}, {"log_barrier": 0.2}, {"log_barrier": 0.2, "final_bonus_share": 0}):
        with job_on(CueTask(), tmp_path) as job:
            policy = fit(trainer := trainer_for(job, **settings))
            assert mean_score(job.validation_env, policy) == 4.5
            entropies.append(-trainer.step()["entropy_loss"])
    assert entropies[1] > 2 * max(entropies[0], entropies[2])


def test_only_a_memory_keeps_a_hidden_cue_even_if_the_critic_sees_it(tmp_path):
    task = CueTask(is_hidden=True)
    with job_on(task, tmp_path) as job:
        plain = fit(trainer_for(job, critic_sees_state=True))
        policy = fit(trainer_for(job, recurrent=True, sequence_length=5))
    env = task.make_env("test")
    assert mean_score(env, plain) < 3.2 and mean_score(env, policy) == 4.5
    policy.conditions = task.conditions
    policy.save(tmp_path / "policy")
    lines = export_policy(tmp_path / "policy", tmp_path / "policy.onnx")
    assert [line.split()[1] for line in lines[:3]] == ["observations", "state", "masks"]
    session = onnxruntime.InferenceSession(tmp_path / "policy.onnx")
    state, served, memory = np.zeros((100, 16), "f"), load_policy(tmp_path / "policy"), None
    for each in transitions(env, policy):
        given = {"observations": each.observations, "state": state}
        others = np.arange(4) != each.actions[:, None]
        assert (session.run(None, given | {"masks": others})[0] != each.actions).all()
        actions, state = session.run(None, given | {"masks": np.ones((100, 4), bool)})
        served.reset(Context(env.context.observation_space, Discrete(4), 100))
        answer = (restore_memory(served, memory) if memory else served).act(each.observations)
        memory = read_memory(served)
        assert actions.tolist() == answer.tolist() == each.actions.tolist()


def test_a_plain_policy_s_graph_obeys_the_mask_too(tmp_path):
    with job_on(task := CueTask(), tmp_path) as job:
        policy = trainer_for(job).current_policy()
    policy.conditions = task.conditions
    policy.save(tmp_path / "policy")
    export_policy(tmp_path / "policy", tmp_path / "policy.onnx")
    given = {"observations": np.ones((4, 3), "f"), "masks": np.eye(4, dtype=bool)}
    (actions,) = onnxruntime.InferenceSession(tmp_path / "policy.onnx").run(None, given)
    assert actions.tolist() == [0, 1, 2, 3]


@pytest.mark.parametrize("length", [4, 25])  # A checkpoint begins an era, or is within one.
def test_a_killed_run_resumes_to_the_same_weights(length, tmp_path):
    def train(folder, killed_at=None):
        def log(step, metrics):
            if step == killed_at:
                raise KeyboardInterrupt

        with job_on(CueTask(length=length, is_hidden=True), folder) as job:
            settings = {"steps": 3200, "validations": 5, "recurrent": True, "epochs": 1}
            trainer = trainer_for(job, critic_sees_state=True, **settings)
            fit(trainer, log=log, checkpoint=job.checkpoint)
        return trainer

    with pytest.raises(KeyboardInterrupt):
        train(tmp_path / "killed", killed_at=1920)
    resumed, whole = train(tmp_path / "killed"), train(tmp_path / "whole")
    assert whole.streams.era == (5 if length == 4 else 1)
    weights = (each.networks.state_dict() for each in (resumed, whole))
    torch.testing.assert_close(*weights, rtol=0, atol=0)


def test_sizes_suit_the_task_unless_they_are_given():
    def sizes(*task, **given):
        config = PPO.Config(**PPO.defaults_given(given) | given).for_bulk(*task)
        return config.steps, config.environments, config.rollout_steps, config.epochs

    assert sizes(False, 16) == (300_000, 16, 256, 10)
    assert sizes(True, 256) == (2_000_000, 256, 32, 2)
    assert sizes(True, 4096) == (60 * 4096 * 32, 256, 32, 2)
    assert sizes(True, 8, steps=50, environments=8, epochs=10) == (50, 8, 512, 10)


@pytest.mark.parametrize(
    ("settings", "message"),
    [({"critic_sees_state": True}, "no true state"), ({"log_barrier": 0.1}, "for discrete")],
)
def test_a_setting_that_the_task_can_t_honour_is_refused(settings, message, tmp_path):
    task = GymnasiumTask("Pendulum-v1", GymnasiumConfig())
    with job_on(task, tmp_path) as job, pytest.raises(UserError, match=message):
        trainer_for(job, environments=2, **settings)
