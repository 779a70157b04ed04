"""Several training environments as one, whose ended streams restart together."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import cast

import numpy as np

from rlyard.learning.job import TrainingJob
from rlyard.tasks.interface import BatchEnv, BulkEnv, RestartableEnv, Step
from rlyard.tasks.rollout import legal_actions


def training_envs(job: TrainingJob, streams: int) -> list[BatchEnv]:
    """Return training environments that have about this many streams in all."""
    first, task = job.training_env, job.simulator
    count = max(streams // first.context.batch_size, 1)
    if count > 1 and task.is_fast:
        return [job.keep_open(task.make_env("train", count))]
    if count > 1 and task.has_training_batch:
        return [job.keep_open(task.make_training_batch(count))]
    return [first, *(job.keep_open(task.make_training_env()) for _ in range(count - 1))]


class JoinedEnvs:
    """This puts the streams of environments of one size side by side.

    When a stream ends, it starts a new episode: alone if it can, or else with its environment,
    whose other streams are then truncated. Each start takes a seed from `next_seed`.
    """

    def __init__(
        self, envs: Sequence[BatchEnv], next_seed: Callable[[], int], in_bulk: bool = False
    ) -> None:
        self.envs, self._next_seed, self._in_bulk = envs, next_seed, in_bulk
        self._restarts_alone = in_bulk or isinstance(envs[0], RestartableEnv)
        self._size, self._steps = envs[0].context.batch_size, list[Step]()
        streams = len(envs) * self._size
        self.context = replace(envs[0].context, batch_size=streams, action_mask=self._action_mask)

    def _action_mask(self) -> np.ndarray | None:
        masks = [env.context.action_mask() for env in self.envs]
        if (some := next((mask for mask in masks if mask is not None), None)) is None:
            return None
        return np.concatenate([np.ones_like(some) if mask is None else mask for mask in masks])

    def reset(self) -> np.ndarray:
        numbers = range(len(self.envs))
        return np.concatenate([self._reset_env(each, self._next_seed()) for each in numbers])

    def _reset_env(self, number: int, seed: int) -> np.ndarray:
        return self.envs[number].reset(seed)

    def _restart_stream(self, number: int, stream: int, seed: int) -> np.ndarray:
        return cast(RestartableEnv, self.envs[number]).restart(stream, seed)

    def step(self, actions: np.ndarray) -> Step:
        self._steps, by_env = [], actions.reshape(len(self.envs), self._size, *actions.shape[1:])
        for env, own in zip(self.envs, by_env, strict=True):
            step = env.step(legal_actions(own, env.context))
            if not self._restarts_alone and (step.terminated | step.truncated).any():
                step = step._replace(truncated=~step.terminated)
            self._steps.append(step)
        return Step(*map(np.concatenate, zip(*self._steps, strict=True)))

    def restart_ended(self) -> np.ndarray:
        """Restart the streams that the last step ended, and return all the observations."""
        return np.concatenate([self._restarted(*each) for each in enumerate(self._steps)])

    def _restarted(self, number: int, step: Step) -> np.ndarray:
        ended = step.terminated | step.truncated
        if not ended.any():
            return step.observations
        if self._in_bulk:
            return cast(BulkEnv, self.envs[number]).restart_ended(self._next_seed())
        if not self._restarts_alone:
            return self._reset_env(number, self._next_seed())
        observations = step.observations.copy()
        for each in np.flatnonzero(ended).tolist():
            observations[each] = self._restart_stream(number, each, self._next_seed())
        return observations
