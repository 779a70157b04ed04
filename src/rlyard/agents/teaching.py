"""The policies of `collect.mix`: rules, teachers at their levels, and the user's."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import closing
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from rlyard.agents.loading import BUILT_IN, can_play, load_policy, make_policy
from rlyard.agents.rules.noise import Perturbed
from rlyard.data.collection import Behaviour
from rlyard.data.mix import Collect, Ingredient
from rlyard.learning.levels import level_at
from rlyard.tasks.contract import Task
from rlyard.tasks.interface import Context, Policy
from rlyard.tasks.rollout import mean_score

_SLOW_COPIES = 16  # Of an environment that may take much memory.


@dataclass
class Teachers:
    """Supplies the policies that `collect` records. An empty folder means a skipped stage."""

    task: Task
    policies: Mapping[str, Path]  # By name.
    levels: Mapping[str, Path] = field(default_factory=dict)  # Of those that keep any.
    baseline: str = "random"  # A level is counted from its score.
    # For each part of the mix that a teacher plays: its name, and its steps and score if known.
    used: dict[str, dict[str, Any]] = field(default_factory=dict)

    def behaviours(self, config: Collect, context: Context, has_logs: bool) -> dict[str, Behaviour]:
        lacking = {
            each.policy for each in config.mix.values() if not can_play(each.policy, context)
        }
        for name, folder in {**self.policies, **self.levels}.items():
            lacking |= {name} if folder.is_dir() and not any(folder.iterdir()) else set()
        config = config.without(lacking)
        if not (config.mix or has_logs):
            print("No policy in collect.mix can play this task, so random play is recorded.")
            config = config.or_random()
        behaviours = {}
        for name, episodes in config.episodes_by_name().items():
            each = config.mix[name]
            if episodes:
                policy = Perturbed(self._policy(name, each), each.noise, each.scale)
                # The user's own controller may take its batch for one copy of the task.
                is_ours = each.policy in {*BUILT_IN, *self.policies}
                behaviours[name] = (
                    self._behaviour(policy, episodes) if is_ours else Behaviour(policy, episodes)
                )
            elif config.episodes:
                print(f"{name} gets no episode of the {config.episodes}. Raise collect.episodes.")
        return behaviours

    def _behaviour(self, policy: Policy, episodes: int) -> Behaviour:
        """Return how to record the policy, with its episodes side by side if the task allows."""
        if self.task.is_fast:
            return Behaviour(policy, episodes, partial(self.task.make_env, "train"))
        if self.task.has_training_batch:
            return Behaviour(policy, episodes, self.task.make_training_batch, _SLOW_COPIES)
        return Behaviour(policy, episodes)

    def _policy(self, name: str, ingredient: Ingredient) -> Policy:
        teacher = ingredient.policy
        if teacher in self.policies:
            self.used[name] = {"teacher": teacher}
        if teacher not in self.levels:
            return make_policy(teacher, self.policies)
        level = level_at(self.levels[teacher], ingredient.level, lambda: self._baseline_score)
        steps = level.env_steps * self.task.action_repeat
        self.used[name] |= {"env_steps": steps, "validation": level.score}
        scoring = "" if level.score is None else f", which scores {level.score:.3f} on validation"
        print(f"{name} is {teacher} after {steps:,} steps{scoring}")
        return load_policy(level.folder(self.levels[teacher]))

    @cached_property
    def _baseline_score(self) -> float:
        with closing(self.task.make_env("validation")) as env:
            return mean_score(env, make_policy(self.baseline))
