"""What the offline benchmarks share: the PPO teacher of the preset `control`, and its data."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

from runs import ROOT, for_this_code

from rlyard.agents.loading import load_policy, make_policy
from rlyard.agents.rules.noise import Perturbed
from rlyard.agents.teaching import Teachers
from rlyard.data.collection import collect, record
from rlyard.data.episodes import Dataset
from rlyard.data.storage import load_dataset
from rlyard.learning.fit import fit
from rlyard.learning.job import TrainingJob
from rlyard.learning.levels import LevelKeeper, level_at
from rlyard.learning.validation import Judge
from rlyard.pipeline.params.by_task import collect_config
from rlyard.pipeline.params.file import ParamsEdit
from rlyard.pipeline.params.presets import preset_values
from rlyard.pipeline.params.task_learners import TaskLearner, learner_named
from rlyard.tasks.gymnasium.config import GymnasiumConfig
from rlyard.tasks.gymnasium.task import GymnasiumTask
from rlyard.tasks.interface import Policy
from rlyard.tasks.rollout import mean_score

EPISODES = {"train": 20, "validation": 10, "test": 30}
SMALL_TASKS = {"shop": "small_tasks:Shop", "gamble": "small_tasks:Gamble"}


class Teacher:
    """This trains PPO, and keeps its policy at each validation until the code changes."""

    def __init__(self, name: str, folder: Path) -> None:
        config = {"episodes": EPISODES, "environments": SMALL_TASKS}
        self.task = GymnasiumTask(name, GymnasiumConfig.parse(config, name))
        own = {"tasks": [name], "gymnasium.environments": SMALL_TASKS}
        self._params = ParamsEdit(ROOT, preset_values(ROOT, "control") | own).params
        self.folder = for_this_code(folder)
        if not (self.folder / "done").exists():
            self._train()
        self.checkpoints = sorted((self.folder / "checkpoints").iterdir())

    def learner(self, name: str) -> TaskLearner:
        return learner_named(self._params, self.task.name, name)

    def _train(self) -> None:
        ppo, folder = self.learner("ppo"), self.folder
        with closing(
            TrainingJob(0, "cpu", self.task, lambda: self.data([]), folder, folder)
        ) as job:
            trainer = ppo.algorithm.trainer(ppo.config, job)

            def score(policy: Any) -> float:
                policy.save(folder / "checkpoints" / f"{trainer.env_steps:08}")
                return mean_score(job.validation_env, policy)

            fit(trainer, Judge(score, False), on_best=LevelKeeper(folder / "levels", {}).add)
        (folder / "done").touch()

    def at_level(self, share: float) -> Policy:
        levels, env = self.folder / "levels", self.task.make_env("validation")
        level = level_at(levels, share, lambda: mean_score(env, make_policy("random")))
        return load_policy(level.folder(levels))

    def presets_data(self) -> Dataset:
        """Record the preset's mix once, as the stage `collect` does, and return it."""
        config, path = collect_config(self._params, self.task.name), self.folder / "offline"
        if not path.exists():
            levels = {"ppo": self.folder / "levels"}
            with closing(self.task.make_training_env()) as env:
                teachers = Teachers(self.task, levels, levels)
                behaviours = teachers.behaviours(config, env.context, has_logs=False)
                collect(env, behaviours, path, self.folder / "blocks", config.sequence_length)
        return load_dataset(path)

    def data(self, mix: Sequence[tuple[Policy, float, int]]) -> Dataset:
        """Record a mix. Each part is a policy, its noise, and its episodes: a multiple of 20."""
        env, count = self.task.make_env("train"), EPISODES["train"]
        players = [
            Perturbed(p, noise) for p, noise, episodes in mix for _ in range(episodes // count)
        ]
        played = (record(env, player, count * i) for i, player in enumerate(players))
        spaces = env.context.observation_space, env.context.action_space
        return Dataset([episode for own in played for episode in own], *spaces)
