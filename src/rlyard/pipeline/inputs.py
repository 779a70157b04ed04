"""Checking the files and code that params.yaml names, before any long work starts."""

from __future__ import annotations

import logging
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from rlyard.agents.loading import check_policy_name
from rlyard.pipeline.params import Params
from rlyard.pipeline.watching import controllers_named, unlinked
from rlyard.system.errors import UserError
from rlyard.system.local_ray import CLUSTER
from rlyard.system.plugins import import_factory
from rlyard.system.side_envs import call_in_side
from rlyard.tasks.district.sources import meter_files
from rlyard.tasks.netdefence.network import Network

log = logging.getLogger(__name__)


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
        for name, sources in params.district.sources.items():
            key = f"district.{name}"
            _check_kept(meter_files(sources) or map(Path, sources))
        for name, file in params.district.meters.files():
            key = f"district.meters.{name}"
            if not Path(file).is_file():
                raise UserError(f"{file}: no such file.")
            _check_kept([Path(file)])
        for key, stage in _newer_blocks(params):  # noqa: B007 - the handler names the key
            _check_workspace(stage)
        for task in params.tasks:
            if task in params.logs:
                key = f"logs.{task}"
                _check_logs(params.logs[task].files)
            key = "tasks"
            if task != "district" and params.has_simulator(task):
                _check_gymnasium(params, task)
        for name, learner in params.train_own.trained.items():
            from rlyard.agents.own import new_learner

            key = f"train_own.{name}"
            new_learner(learner.algorithm, learner.settings)
        if "netdefence" in params.games:
            key = "netdefence"
            Network.of(params.netdefence)
        for task, own in params.train_marl.own.items():
            key = f"train_marl.{task}.environment"
            if own.backend == "rllib":  # The other's packages may be in its side environment alone.
                import_factory(own.environment)
        for stage, key, name in controllers_named(params):  # noqa: B007 - the handler names the key
            check_policy_name(name, params.teachers("district"))
            made = {"mpc": params.fit_mpc.enabled, "apg": params.train_apg.enabled}
            if stage == "evaluate" and not (made.get(name, True) or Path(name).is_dir()):
                raise UserError(f"the stage that makes {name} is switched off.")
            if stage == "collect" and Path(name).resolve().is_relative_to(Path("models").resolve()):
                raise UserError(f"the pipeline rewrites {name}. Copy it into controllers/.")
    except UserError as error:
        raise UserError(f"params.yaml: {key}: {error}") from None


def _check_gymnasium(params: Params, task: str) -> None:
    from rlyard.tasks.gymnasium import env_maker

    env_maker(params.gymnasium.environments.get(task, task))
    cure, dreamer = "Start from --preset control.", params.train_world_model
    if not (params.collect.on(task).episodes_by_name() or task in params.logs):
        raise UserError(f"collect.mix has only the district's rules for {task}. {cure}")
    if params.train_dt.on(task).observations or (dreamer.enabled and dreamer.observations):
        raise UserError(f"{task} has no names for a learner's observations. {cure}")


def _check_logs(files: Sequence[str]) -> None:
    from rlyard.data.remote import is_remote, local_matches

    _check_kept(path for file in files if not is_remote(file) for path in local_matches(file))


def _check_kept(paths: Iterable[Path]) -> None:
    """DVC deletes a stage's outputs before it runs."""
    outputs = r"(data/[^/]+/(prepared|logs|offline|marl)|models|results|reports)(/.*)?"
    for path in paths:
        if re.fullmatch(outputs, os.path.relpath(path.resolve())):
            raise UserError(f"the pipeline rewrites {path}. Copy it into inputs/.")


def _newer_blocks(params: Params) -> Iterator[tuple[str, str]]:
    """Each key in use that a workspace may predate, and the stage that came with it."""
    taught = {each.policy for each in params.collect.mix.values() if each.weight}
    taught &= set(params.teachers("district"))
    uses = {
        ("logs", "train_own"): params.logs,
        ("train_own", "train_own"): params.train_own.learners,
        ("fit_mpc", "fit_mpc"): params.fit_mpc.enabled or "mpc" in taught,
        ("train_apg", "train_apg"): params.train_apg.enabled or "apg" in taught,
    }
    return (pair for pair, used in uses.items() if used)


def _check_workspace(stage: str) -> None:
    """The stages of a workspace from before a block would ignore it."""
    if Path("stages").is_dir() and not Path("stages", f"{stage}.py").exists():
        raise UserError(
            "this workspace's stages are from an earlier release. Make a new one with `rlyard "
            "init`, and copy params.yaml, inputs/ and controllers/ into it."
        )


def warn_of_unwatched(params: Params, stage: str, dependencies: list[Path]) -> None:
    """Say which of a stage's inputs could change without making it stale."""
    for folder in {"inputs", "controllers"} & set(map(str, dependencies)):
        for file in unlinked(params, folder):
            log.warning(
                "DVC will not notice a change to %s until `rlyard run` has linked it into %s/.",
                file,
                folder,
            )
    for task in set(params.logs) - set(params.tasks) if stage.startswith("prepare@") else ():
        log.warning("logs.%s is not used, since tasks doesn't name %s.", task, task)
