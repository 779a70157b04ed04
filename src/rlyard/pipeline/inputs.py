"""Checking the files and code that params.yaml names, before any long work starts."""

from __future__ import annotations

import logging
import os
from collections.abc import Iterator
from pathlib import Path

from rlyard.agents.loading import BUILT_IN, check_policy_name
from rlyard.pipeline.params import Params
from rlyard.pipeline.paths import TaskPaths
from rlyard.system.errors import UserError
from rlyard.system.local_ray import CLUSTER
from rlyard.system.plugins import import_factory, is_reference, local_source
from rlyard.system.side_envs import call_in_side
from rlyard.tasks.district.config import SPLITS
from rlyard.tasks.district.sources import DATA_SETS, check_source
from rlyard.tasks.netdefence.network import Network

log = logging.getLogger(__name__)


def _policies(params: Params) -> Iterator[tuple[str, str, str]]:
    """The stage, the key and the name of each controller that params.yaml names."""
    for name, each in params.collect.mix.items():
        if each.weight:
            yield "collect", f"collect.mix.{name}.policy", each.policy
    for name, policy in params.evaluate.controllers.items():
        yield "evaluate", f"evaluate.controllers.{name}", policy


def check_inputs(params: Params) -> None:
    key = "compute.device"
    try:
        if params.compute.device == "cuda" and CLUSTER not in os.environ:
            from rlyard.system.devices import choose_device

            choose_device("cuda")
            backends = {own.backend for own in params.train_marl.own.values()}
            if "netdefence" in params.games or "tf-agents" in backends:
                call_in_side(
                    "tf-agents", "rlyard.agents.marl.tf.devices:prepare_device", name="cuda"
                )
        for split in SPLITS:
            key = f"district.{split}"
            check_source(getattr(params.district, split))
        for task in params.tasks:
            key = "tasks"
            if task != "district":
                from rlyard.tasks.gymnasium import env_maker

                env_maker(params.gymnasium.environments.get(task, task))
                cure = "Start from --preset control."
                if not any(each.weight for each in params.collect.on(task).mix.values()):
                    raise UserError(f"collect.mix has only the district's rules for {task}. {cure}")
                dreamer = params.train_world_model
                if params.train_dt.observations or (dreamer.enabled and dreamer.observations):
                    raise UserError(f"{task} has no names for a learner's observations. {cure}")
        if "netdefence" in params.games:
            key = "netdefence"
            Network.of(params.netdefence)
        for task, own in params.train_marl.own.items():
            key = f"train_marl.{task}.environment"
            if own.backend == "rllib":  # The other's packages may be in its side environment alone.
                import_factory(own.environment)
        for stage, key, name in _policies(params):  # noqa: B007 - the handler names the key
            check_policy_name(name, TaskPaths("district").teachers)
            if stage == "collect" and Path(name).resolve().is_relative_to(Path("models").resolve()):
                raise UserError(f"the pipeline rewrites {name}. Copy it into controllers/.")
    except UserError as error:
        raise UserError(f"params.yaml: {key}: {error}") from None


def warn_of_unwatched(params: Params, stage: str, dependencies: list[Path]) -> None:
    """Say which of a stage's inputs could change without making it stale."""
    script = stage.partition("@")[0]
    known = {*BUILT_IN, *TaskPaths("district").teachers, *DATA_SETS}
    names = [name for owner, _, name in _policies(params) if owner == script]
    if script == "prepare":
        names = [getattr(params.district, split) for split in SPLITS]
        names += filter(is_reference, params.gymnasium.environments.values())
    if script == "prepare_marl":
        task, edges = stage.partition("@")[2], params.netdefence.edges
        names = [own.environment for name, own in params.train_marl.own.items() if name == task]
        names += [edges] if task == "netdefence" and isinstance(edges, str) else []
    for name in sorted(set(names) - known):
        path = local_source(name) if is_reference(name) else Path(name)
        if path and not any(path.resolve().is_relative_to(d.resolve()) for d in dependencies):
            log.warning(
                "DVC will not notice a change to %s. Move it into %s/, or add it to the deps of "
                "%s in dvc.yaml.",
                path,
                "inputs" if script.startswith("prepare") else "controllers",
                script,
            )
