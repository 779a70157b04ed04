"""`rlyard.evaluate`: playing a policy on held-out episodes."""

from __future__ import annotations

import logging
import numbers
import os
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from rlyard.agents.loading import UserController, make_policy
from rlyard.agents.registry import algorithms, trainable
from rlyard.agents.task_settings import lacking_needs
from rlyard.api.isolation import isolated
from rlyard.api.policy import Policy
from rlyard.api.progress import showing_progress
from rlyard.api.sources import EnvLike, Source, SplitEnv, TeamSource, check_split, source_of
from rlyard.system.errors import UserError, suggestion
from rlyard.system.seeding import seed_global_generators
from rlyard.tasks import interface
from rlyard.tasks.gymnasium.scoring import check_takes_raw_observations
from rlyard.tasks.gymnasium.task import GymnasiumTask
from rlyard.tasks.loading import scorer_for
from rlyard.tasks.rollout import transitions

log = logging.getLogger(__name__)

RETURN = "return"
_MOST_SIDE_BY_SIDE = 256  # Episodes. Each has a copy of the environment.


def evaluate(
    policy: Policy | interface.Policy | str | os.PathLike[str],
    env: EnvLike,
    episodes: int | None = None,
    *,
    split: str | None = None,
    measure: str = RETURN,
) -> np.ndarray:
    """Play a policy on a task's test episodes, and return an array of each episode's return.

    Every policy meets the same episodes, which are those of the pipeline's stage `evaluate`.

    Args:
        policy: A policy, its folder, a rule's name such as `random` or `no_control`, or any object
            with `reset(context)` and `act(observations)`.
        env: Anything that `make_env` takes or returns.
        episodes: How many to play. The default is the whole split: 100 test episodes of a
            Gymnasium environment, or the one episode of `district`, `site` or `heat`.
        split: `train`, `validation` or `test`. The default is `test`, or the split of an
            environment from `make_env`.
        measure: `return` is the sum of the rewards, over all buildings or agents. `score` is the
            leaderboard's figure, which on the energy tasks is a cost, so lower is better. On a
            PettingZoo environment, an agent's name gives that agent's return.

    Raises:
        UserError: The policy doesn't fit the environment.

    Example:
        >>> rlyard.evaluate(policy, "CartPole-v1", episodes=100).mean()
        >>> rlyard.evaluate("greedy_rule", "district", measure="score")
    """
    check_split(split := split or (env.split if isinstance(env, SplitEnv) else "test"))
    if episodes is not None and not (isinstance(episodes, numbers.Integral) and episodes > 0):
        raise UserError(f"episodes is {episodes!r}, but should be a whole number above 0.")
    with isolated(), showing_progress("", is_shown=False):
        controller = _controller_of(policy)
        source = source_of(env, is_brief=True, for_team=hasattr(controller, "acts"))
        _check_rule_suits(policy, source)
        try:
            with isolated():  # Again, since loading a controller may have imported torch.
                seed_global_generators(0, "evaluate", split)
                return np.array([*_play(controller, source, split, episodes, measure)], float)
        finally:
            if isinstance(policy, Policy):
                policy.reset()


def _controller_of(policy: Any) -> interface.Policy:
    if isinstance(policy, Policy):
        return policy
    if not isinstance(policy, str | os.PathLike):
        controller = UserController(type(policy).__name__, policy)
        vars(controller)["conditions"] = getattr(policy, "conditions", {})
        return controller
    name = os.fspath(policy)
    if name in trainable() and not Path(name).is_dir():
        raise UserError(f"{name} must be trained first, with rlyard.train({name!r}, env).")
    return make_policy(name)


def _check_rule_suits(name: Any, source: Source | TeamSource) -> None:
    rule = algorithms().get(name) if isinstance(name, str) and name not in trainable() else None
    if rule and isinstance(source, Source) and lacking_needs(rule, source.kind):
        baselines = ", ".join(source.kind.baselines)
        raise UserError(f"{name} is not made for {source.name}, whose baselines are: {baselines}.")


def _play(
    controller: interface.Policy,
    source: Source | TeamSource,
    split: str,
    episodes: int | None,
    measure: str,
) -> Iterator[float]:
    if isinstance(source, TeamSource):
        from rlyard.api.teams import team_returns  # Here, since it imports PettingZoo.

        return team_returns(controller, source, split, episodes, measure)
    if isinstance(source.task, GymnasiumTask):
        _check_measure(measure, [RETURN, "score"])
        return _gymnasium_returns(controller, source.task, split, episodes)
    return _task_measures(controller, source, split, episodes, measure)


def _check_measure(measure: str, known: list[str]) -> None:
    if measure not in known:
        raise UserError(f"This task has no measure {measure}. {suggestion(measure, known)}")


def _returns(env: interface.BatchEnv, controller: interface.Policy, seed: int) -> list[float]:
    """Play the batch once, and return each of its episodes' sum of rewards."""
    by_stream = sum(each.step.rewards for each in transitions(env, controller, seed))
    return np.reshape(by_stream, (len(env.results()), -1)).sum(axis=1).tolist()


def _gymnasium_returns(
    controller: interface.Policy, task: GymnasiumTask, split: str, episodes: int | None
) -> Iterator[float]:
    check_takes_raw_observations(task, controller)
    episodes = episodes or getattr(task.config.episodes, split)
    for first in range(0, episodes, _MOST_SIDE_BY_SIDE):
        count = int(min(episodes - first, _MOST_SIDE_BY_SIDE))
        counts = task.config.episodes.model_copy(update={split: count})
        sized = replace(task, config=task.config.model_copy(update={"episodes": counts}))
        with sized.make_scoring_env(split) as env:
            yield from _returns(env, controller, seed=first)


def _task_measures(
    controller: interface.Policy, source: Source, split: str, episodes: int | None, measure: str
) -> Iterator[float]:
    task = source.task
    assert task is not None
    with closing(task.make_scoring_env(split)) as env:

        def play(seed: int) -> list[float]:
            if measure == RETURN:
                return _returns(env, controller, seed)
            measures = scorer_for(task).play(env, controller, split).measures
            known = [name for name, value in measures.items() if isinstance(value, numbers.Real)]
            _check_measure(measure, [RETURN, *known])
            return [measures[measure]]

        found = play(0)
        if episodes and episodes > len(found) and not env.context.is_random:
            log.warning("The %s split of %s is one episode, which repeats.", split, source.name)
        while len(found) < (episodes or 0):
            found += play(len(found))
    yield from found[:episodes]
