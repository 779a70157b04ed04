"""Any Gymnasium environment: a registered id, or a name from `gymnasium.environments`."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from rlyard.system.errors import UserError
from rlyard.system.plugins import local_source
from rlyard.tasks.contract import Sizes, TaskKind
from rlyard.tasks.gymnasium.config import GymnasiumConfig
from rlyard.tasks.interface import BatchEnv, Context


class Gymnasium(TaskKind):
    name = "gymnasium"
    Config = GymnasiumConfig
    task = "rlyard.tasks.gymnasium.task:GymnasiumTask"
    scorer = "rlyard.tasks.gymnasium.scoring:GymnasiumScorer"
    can_be_filmed = True
    streams = 1
    precedence = -1

    def claims(self, task: str, config: GymnasiumConfig, has_logs: bool) -> bool:
        """Claim any name, unless it has logs and is no listed environment or Gymnasium id."""
        return task in config.environments or not has_logs or bool(re.search(r"-v\d+$", task))

    def lists(self, task: str, config: GymnasiumConfig) -> bool:
        return task in config.environments

    def recognises(self, stored: Mapping[str, Any]) -> bool:
        return "environment" in stored

    def check(self, task: str, config: GymnasiumConfig) -> None:
        from rlyard.tasks.gymnasium.env import env_maker
        from rlyard.tasks.gymnasium.wrappers import wrapper_named

        try:
            env_maker((environment := config.environment(task)).id)
            for name, _ in environment.each_wrapper():
                wrapper_named(name)
        except UserError as error:
            raise UserError(f"tasks: {error}") from None

    def action_repeat(self, task: str, config: GymnasiumConfig) -> int:
        return config.environment(task).action_repeat

    def input_files(self, task: str, config: GymnasiumConfig) -> Iterable[tuple[str, Path]]:
        environment = config.environment(task)
        named = [(f"environments.{task}", environment.id)]
        named += [("wrappers", name) for name, _ in environment.each_wrapper()]
        sources = ((key, local_source(name)) for key, name in named if ":" in name)
        return [(key, source) for key, source in sources if source]

    def preview_context(self, task: str, config: GymnasiumConfig) -> Context:
        from rlyard.tasks.gymnasium.task import GymnasiumTask

        with GymnasiumTask(task, config).make_training_env() as env:
            return env.context

    def prepare(self, task: str, config: GymnasiumConfig, folder: Path) -> Sizes:
        from rlyard.tasks.gymnasium.task import prepare

        return prepare(task, config, folder)

    def open_environment(self, name: str) -> BatchEnv:
        from rlyard.tasks.gymnasium.task import GymnasiumTask

        return GymnasiumTask(name, GymnasiumConfig()).make_training_env()


KIND = Gymnasium()
