"""`rlyard.train`: any algorithm on any task, with the code and the defaults of the pipeline."""

from __future__ import annotations

import functools
import logging
import os
import tempfile
from collections.abc import Callable, Mapping
from contextlib import closing
from pathlib import Path
from typing import Any

import torch

from rlyard.agents import task_settings
from rlyard.agents.own import Learner
from rlyard.agents.registry import OWN, find_algorithm
from rlyard.agents.training import UNSUITED, LearnerRun, trained
from rlyard.api.collecting import collect_config, record
from rlyard.api.datasets import Files, as_loaded, fitted_to, source_of_logs
from rlyard.api.diagnosis import Diagnosis
from rlyard.api.isolation import isolated
from rlyard.api.policy import Policy, load_policy
from rlyard.api.progress import showing_progress
from rlyard.api.settings import TRAIN, Plan, RunOptions, plan_for, reference_of, start_and_settings
from rlyard.api.source_policies import source_folder, with_actions_of
from rlyard.api.sources import EnvLike, Source, TeamSource, plain_values, source_of
from rlyard.data.episodes import Dataset
from rlyard.learning.diagnosis.findings import Finding
from rlyard.learning.job import NoSimulator
from rlyard.system.devices import choose_device
from rlyard.system.errors import UserError
from rlyard.system.seeding import seed_stage
from rlyard.tasks.loading import task_kinds

logger = logging.getLogger(__name__)

ReadData = Callable[[], Dataset]


def train(
    algorithm: str | type[Learner],
    env: EnvLike | None = None,
    *,
    data: Dataset | Files | None = None,
    starts_from: Policy | str | os.PathLike[str] | None = None,
    steps: int | None = None,
    seed: int = 0,
    device: str = "auto",
    threads: int = 1,
    deterministic: bool = True,
    progress: bool = True,
    collect: Mapping[str, Any] | None = None,
    **settings: Any,
) -> Policy:
    """Train an algorithm on the task's train split, and return the policy that validation chose.

    The code and the defaults are those of the pipeline's stage, so the same settings, data and seed
    give the same weights. It needs no workspace, and leaves no files. If training went wrong, it
    logs a warning with the setting to try, and the policy lists that among its `findings`.

    Args:
        algorithm: `ppo`, `sac`, `dreamer`, `mbmpo`, `dt`, `bc`, `iql`, `apg`, `mpc`, `hourly_rule`,
            `mappo` or `ippo`. Or your own subclass of `rlyard.agents.own.Learner`, or its
            `module:Class`.
        env: Anything that `make_env` takes or returns. `mappo` and `ippo` also take a PettingZoo
            environment. Without one, models that are learned from `data` stand in for it.
        data: What `load_dataset` returns, or the files for it. Without data, `dt`, `bc` and `iql`
            record their own as the pipeline does, and `dreamer` and `mbmpo` start from nothing.
        starts_from: A trained policy to fine-tune, its folder, or a registered version such as
            `models:/rlyard-site@champion`. Its sizes and scales come along, and it is not changed.
        steps: The environment steps to take in all, for `ppo`, `sac`, `dreamer`, `mbmpo`, `mappo`
            and `ippo`. They are rounded up to a whole batch, and each building's step counts.
            The other algorithms have `updates` or `generations`.
        seed: The seed of all that is random in training.
        device: `auto`, `cpu` or `cuda`. The returned policy acts on the CPU.
        threads: The CPU threads to use. Weights repeat only at the same count.
        deterministic: Whether a GPU uses only kernels that repeat, so that one seed gives one
            result. torch's settings are restored afterwards. It changes nothing on the CPU.
        progress: Whether to show a progress line and notes. Warnings are shown either way.
        collect: Changes to the `collect` block of params.yaml, such as `{"episodes": 50}`. With
            this, even as `{}`, data is recorded beside any `data`, and for `dreamer` and `mbmpo`.
        **settings: The keys of the algorithm's block in params.yaml, such as `width=128`. The key
            `steps` of `mbmpo`, `mappo` and `ippo` is `steps_per_iteration` here. A class of your
            own gets the settings in its constructor, and `steps` too.

    Raises:
        UserError: A setting is wrong, or the algorithm doesn't suit the task or the data.

    Example:
        >>> policy = rlyard.train("ppo", "CartPole-v1", steps=50_000)
        >>> policy = rlyard.train("dt", "Pendulum-v1", data="logs.npz", width=128)
    """
    shared = {"seed": seed, "device": device, "threads": threads, "progress": progress}
    shared |= {"deterministic": deterministic, "task_features": settings.pop("task_features", None)}
    options, reference = RunOptions.parse(plain_values(shared), TRAIN), reference_of(algorithm)
    settings |= {} if steps is None else {"steps": steps}
    _check_inputs(reference, env, data, collect)
    if device == "cuda":
        choose_device(device)
    with (
        isolated(options.threads),
        torch.enable_grad(),
        showing_progress("", progress),
        tempfile.TemporaryDirectory(prefix="rlyard-") as scratch,
    ):
        logs, folder = None if data is None else as_loaded(data), Path(scratch)
        start, asked = None, find_algorithm(reference)
        if starts_from is not None:
            copy, has_data = folder / "start", logs is not None or collect is not None
            start, settings = start_and_settings(
                source_folder(starts_from, asked, copy), asked, settings, has_data
            )
        for_team = "team" in asked.needs
        source = None if env is None else source_of(env, for_team=for_team)
        if isinstance(source, TeamSource):
            from rlyard.api.teams import train_team  # Here, since it imports PettingZoo.

            findings = train_team(reference, source, settings, options, folder / "policy", start)
            return _with_findings(load_policy(folder / "policy"), findings, reference)
        if source:
            plan = plan_for(reference, source.kind, source.name, settings, options)
            plan, fitted = plan.starting_from(start), fitted_to(source, logs) if logs else None
        else:
            assert logs is not None
            kind = next(each for each in task_kinds().values() if each.is_estimated)
            plan = plan_for(reference, kind, "data alone", settings, options).starting_from(start)
            source, fitted = source_of_logs(with_actions_of(start.folder, logs) if start else logs)
        read_data = _data_reader(plan, source, fitted, collect, options, folder)
        findings = _train_into(folder / "policy", plan, source, options, read_data)
        return _with_findings(load_policy(folder / "policy"), findings, reference)


def _with_findings(policy: Policy, findings: list[Finding], learner: str) -> Policy:
    """Warn of each finding, and return the policy with them as its `findings`."""
    for finding in findings:
        logger.warning("%s: %s", learner, finding)
    vars(policy)["_findings"] = tuple(findings)
    return policy


def _check_inputs(reference: str, env: Any, data: Any, collect: Any) -> None:
    if isinstance(env, Dataset):
        raise UserError(f"Give the data set as a keyword: {TRAIN}({reference!r}, data=...).")
    if env is None and (data is None or collect is not None):
        raise UserError(f"{TRAIN} needs an environment, unless it learns from data alone.")
    is_offered_data = data is not None or collect is not None
    if env is not None and is_offered_data and "data" not in find_algorithm(reference).needs:
        raise UserError(f"{reference} learns from no data set. Leave out data and collect.")


def _data_reader(
    plan: Plan,
    source: Source,
    logs: Dataset | None,
    changes: Mapping[str, Any] | None,
    options: RunOptions,
    folder: Path,
) -> ReadData | None:
    """Return a function that gives the learner's data, and records it first if need be."""
    algorithm = plan.algorithm
    if changes is None and logs is not None:
        return lambda: logs
    is_offline = "data" in algorithm.needs and not algorithm.can_do_without_data
    if changes is None and not (is_offline or algorithm.name == OWN):
        return None
    config = collect_config(source, {} if changes is None else changes)

    def train_teacher(name: str, policy: Path) -> None:
        own = RunOptions(**options.model_dump(exclude={"seed", "task_features"}))
        _train_into(policy, plan_for(name, source.kind, source.name, {}, own), source, own, None)

    recording = source, config, logs, folder / "collect", train_teacher, options.progress
    return functools.cache(functools.partial(record, *recording))


def _train_into(
    policy: Path, plan: Plan, source: Source, options: RunOptions, read_data: ReadData | None
) -> list[Finding]:
    """Train as the stage does, save the policy to the folder `policy`, and say what went wrong."""
    algorithm, task = plan.algorithm, source.task

    def count_streams() -> int:
        if task is None:
            return 1
        with closing(task.make_training_env()) as env:
            return env.context.batch_size

    config = plan.with_steps(count_streams, task.action_repeat if task else 1).config
    values = config.model_dump(mode="python" if algorithm.name == OWN else "json")
    work = policy.with_name(f"{policy.name}-work")
    (work / "results").mkdir(parents=True)
    run = LearnerRun(
        algorithm=plan.reference,
        settings=values,
        seed=options.seed,
        device=options.device,
        deterministic=options.deterministic,
        prepared=source.prepared,
        offline=work / "offline",
        checkpoints=work / "checkpoints",
        policy=policy,
        results=work / "results",
        optional_observations=source.kind.main_observations,
        borrowed_lists=task_settings.borrowed_lists(algorithm, source.kind, values),
        learns_from=None if read_data else (),
        task_features=options.task_features,
        start=plan.start,
    )
    label = plan.reference.rpartition(":")[2] if algorithm.name == OWN else algorithm.title
    with (
        isolated(options.threads),
        showing_progress(label, options.progress, algorithm.headlines) as line,
    ):
        seed_stage("train", options.seed)
        try:
            diagnosis = Diagnosis(plan, options.seed, line.log)
            with trained(run, task, diagnosis.log, line.advance, read_data) as done:
                return diagnosis.of_learner(done)
        except NoSimulator:
            raise UserError(
                f"{label} needs an environment, and no model of one was learned from the data."
            ) from None
        except UNSUITED as error:
            raise type(error)(f"{label} can't train on {source.name}. {error}") from None
