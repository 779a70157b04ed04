"""DreamerV2 (Hafner et al. 2021, arXiv 2010.02193) and DreamerV3 (2023, arXiv 2301.04104).

docs/algorithms/dreamer.md lists the departures from the authors' code. Most have one of three
reasons: both versions share one model and its optimisers, the replay holds only observations, and
only `imag_starts` of a batch's states are imagined from.
"""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from types import MappingProxyType
from typing import TYPE_CHECKING, Any

from rlyard.agents.dreamer import starting
from rlyard.agents.dreamer.config import DreamerConfig
from rlyard.agents.dreamer.ordinary import for_few_observations, for_ordinary_tasks
from rlyard.learning.algorithm import Algorithm
from rlyard.learning.spaces import check_bounded

if TYPE_CHECKING:
    from rlyard.learning.job import TrainingJob
    from rlyard.learning.policy_step import PolicyStep
    from rlyard.learning.trainer import Trainer
    from rlyard.tasks.interface import Context, Policy


class Dreamer(Algorithm):
    """Declares Dreamer, in both versions."""

    name, title, Config = "dreamer", "Dreamer", DreamerConfig
    defaults = MappingProxyType(
        {
            "setting": "small",
            "steps": 12_000,
            "eval_every": 1000,
            "clip_rewards": "identity",  # The leaderboard ranks by the rewards as they are.
            "loss_scales": {"reward": 0.1},
            "reward_norm": {"scale": 0.1},
            "imag_horizon": 15,
            "actor_ent": 0.01,
        }
    )
    needs = frozenset({"data", "simulator"})
    can_do_without_data = True
    search_space = ("actor_ent=1e-4..1e-2:log", "imag_horizon=4..16")
    observation_keys = ("observations", "predicted")
    starts_from = ("dreamer",)
    stage = "train_world_model"
    usual_seconds = 200
    checks = "rlyard.agents.dreamer.diagnosis:CHECKS"
    headlines = ("score", "return", "model_loss", "critic_loss", "fps")

    def defaults_given(self, values: Mapping[str, Any]) -> Mapping[str, Any]:
        is_small = values.get("setting", "small") == "small"
        images = {"shrink_images": is_small and "render_size" not in values}
        if values.get("version") != 3:
            return {**self.defaults, **images}
        if is_small and not values.get("predicted"):
            return for_ordinary_tasks(values) | images
        # Version 3 needs no tuning to a task's rewards.
        return {key: self.defaults[key] for key in ("setting", "steps", "eval_every")} | images

    def check(self, config: DreamerConfig) -> None:
        if config.action_repeat > 1:
            raise ValueError("action_repeat must be 1, since collect records every step")
        if not (config.steps or config.pretrain):
            raise ValueError("with no online steps, pretrain must be above 0")

    def settings_of_start(self, stored: Mapping[str, Any], config: Any) -> dict[str, Any]:
        return starting.settings_of_start(stored, config)

    def settings_for_fine_tuning(self, config: DreamerConfig) -> dict[str, Any]:
        return starting.settings_for_fine_tuning(config)

    def trains_nothing(self, values: Mapping[str, Any], has_data: bool) -> bool:
        return super().trains_nothing(values, has_data and values.get("pretrain") != 0)

    def check_spaces(self, context: Context) -> None:
        check_bounded(context, "Dreamer")

    def trainer(self, config: DreamerConfig, job: TrainingJob) -> Trainer:
        from rlyard.agents.dreamer.image_size import for_images
        from rlyard.agents.dreamer.training import DreamerTrainer

        task, folder = job.simulator, job.checkpoints
        if config.environments > 1 and task.has_training_batch:
            env = job.keep_open(task.make_training_batch(config.environments))
        else:
            env = job.training_env
        config = for_few_observations(for_images(config, env.context), env.context)
        return DreamerTrainer(env, config, folder, job.any_data, job.seed, job.device, job.log)

    def load(self, folder: Path, stored: dict[str, Any], device: str) -> Policy:
        from rlyard.agents.dreamer.policy import DreamerPolicy

        return DreamerPolicy.load(folder, stored, device)

    def export(self, policy: Any) -> PolicyStep:
        from rlyard.agents.dreamer.exporting import DreamerStep

        return DreamerStep(policy)


ALGORITHMS = (Dreamer(),)
