"""`rlyard tune`: an Optuna search over a learner's params, scored on validation."""

from __future__ import annotations

import contextlib
import hashlib
import json
import os
import signal
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from functools import partial
from pathlib import Path
from typing import Any

import optuna
from optuna.distributions import BaseDistribution
from optuna.study import StudyDirection
from optuna.trial import TrialState

from rlyard.pipeline.dvc.graph import plan_run
from rlyard.pipeline.dvc.lineage import Lineage
from rlyard.pipeline.loaded.present import Present
from rlyard.pipeline.params.file import ParamsEdit
from rlyard.pipeline.params.schema import PARAMS, Params
from rlyard.pipeline.params.settings_file import StageSettings
from rlyard.pipeline.params.stage_settings import learner_path
from rlyard.pipeline.paths import STUDIES
from rlyard.pipeline.running.launch import launch, ready_params
from rlyard.pipeline.stage.cluster import user_code_paths
from rlyard.pipeline.tuning.search_space import Target, extremes, holds, suggest
from rlyard.pipeline.tuning.study_records import add_record, current_study_name
from rlyard.pipeline.tuning.trials import IllegalValues, TrialFailed, Trials
from rlyard.pipeline.workspace import exclusive
from rlyard.system.cores import usable_cores
from rlyard.system.errors import UserError
from rlyard.system.files import check_version, files_in
from rlyard.system.local_ray import CLUSTER, joined_ray
from rlyard.tracking.relay import relay

FORMAT_VERSION = 1
# After this many failures with no success, the search stops, since the searched values are unlikely
# to be the cause.
_FAILURES_AT_FIRST = 3
_RANDOM_TRIALS = 6  # Random trials before TPE has enough data.

Space = Mapping[str, BaseDistribution]


def tune(
    root: Path,
    learner: str,
    task: str | None = None,
    searches: Sequence[str] = (),
    trials: int = 20,
    jobs: int | None = None,
    apply: bool = False,
) -> dict[str, Any]:
    """Run trials until the study has `trials`, and return the best one's values by dotted key."""
    with contextlib.chdir(root), exclusive(root):
        (edit := ready_params(root)).write()
        target = Target.of(edit.params, learner, task)
        space = target.space(searches)
        _check(target, space)
        _make_inputs(target, jobs)
        lineage = _lineage_of(target, edit.params)
        study = _open_study(target, space, lineage, edit.params)
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        with contextlib.ExitStack() as stack:
            stack.enter_context(relay(root))
            cores = usable_cores()
            if address := os.environ.get(CLUSTER):
                stack.enter_context(joined_ray(address))
                import ray

                # Ray queues any trial that must wait for a GPU.
                cores = int(ray.cluster_resources().get("CPU", 0))
            runner = Trials(target, lineage, study.study_name)
            _search(
                study, space, runner, trials, jobs or max(cores // edit.params.compute.threads, 1)
            )
        if not _has_a_score(study):
            raise UserError("Every trial failed. Their reasons are above.")
        best = _dotted(target, study.best_params)
        print(f"The best is trial {study.best_trial.number}: {study.best_value:.4f} on validation.")
        print("Its values are:" if apply else f"Add --apply to write this to {PARAMS}:")
        print(*(f"  {key}: {json.dumps(value)}" for key, value in best.items()), sep="\n")
        if apply:
            ParamsEdit(root, best).write_and_report()
        return best


def _dotted(target: Target, values: Mapping[str, Any]) -> dict[str, Any]:
    return {f"{target.block}.{key}": value for key, value in values.items()}


def _check(target: Target, space: Space) -> None:
    """Check that both ends of each range are valid.

    An end passes if it is valid with the current params, or with the other ranges' ends.
    """
    for key, values in space.items():
        for value in extremes(values):
            others = [{k: extremes(each)[end] for k, each in space.items()} for end in (0, -1)]
            errors = []
            for around in ({}, *others):
                try:
                    ParamsEdit(Path(), _dotted(target, around | {key: value}))
                    break
                except UserError as error:
                    errors.append(str(error).removeprefix(f"{PARAMS}: "))
            else:
                raise UserError(f"--search {key}: {errors[0]}")


def _make_inputs(target: Target, jobs: int | None) -> None:
    # Skipped stages too: the learner's stage may depend on their empty outputs.
    stale = [name for name in plan_run(Path(), [target.stage]).stages if name != target.stage]
    if stale and (failures := launch(Path.cwd(), stale, jobs=jobs)):
        raise UserError(str(failures[0]))


def _lineage_of(target: Target, workspace_params: Params) -> Lineage:
    """Return the stage's lineage, with the params and code that its settings file lists.

    The user's files that each trial gets a copy of are among that code.
    """
    lineage = Lineage.of(target.stage)
    settings = StageSettings.read(file := learner_path(target.present))
    params = {
        key.replace(target.present.block, target.block, 1): value
        for key, value in settings.by_dotted_key().items()
    }
    present = Present(Path())
    copied = (str(file) for path in user_code_paths(workspace_params) for file in files_in(path))
    own = {key: present.file_hash(key) for key in copied if not present.is_ignored(key)}
    others = settings.model_dump(exclude={"params", "revision"})
    rest = hashlib.md5(repr([others, own]).encode(), usedforsecurity=False)
    return Lineage(params, lineage.hashes | {str(file): rest.hexdigest()}, lineage.outputs)


def _storage() -> optuna.storages.RDBStorage:
    return optuna.storages.RDBStorage(f"sqlite:///{STUDIES}")


def _resumed_trial(study: optuna.Study, number: int) -> optuna.Trial:
    storage = _storage()
    study_id = storage.get_study_id_from_name(study.study_name)
    return optuna.Trial(study, storage.get_trial_id_from_study_id_trial_number(study_id, number))


def _open_study(target: Target, space: Space, lineage: Lineage, params: Params) -> optuna.Study:
    """Open or create the study.

    Its name hashes all that a score depends on, so scores that can't be compared are never mixed.
    """
    searched = _dotted(target, space)
    held = {key: value for key, value in lineage.params.items() if key not in searched}
    basis = json.dumps([held, lineage.hashes, searched, target.seed], default=repr, sort_keys=True)
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    storage = _storage()
    name = current_study_name(f"tune-{target.learner}-{target.task}", basis, storage)
    lower_is_better = params.kind_of(target.task).task_class.lower_is_better
    direction = StudyDirection["MINIMIZE" if lower_is_better else "MAXIMIZE"]
    open_study = partial(
        optuna.create_study,
        storage=storage,
        study_name=name,
        direction=direction,
        load_if_exists=True,
    )
    if (study := open_study()).user_attrs:
        check_version(study.user_attrs, FORMAT_VERSION, STUDIES)
    if study.trials and all(each.state == TrialState.FAIL for each in study.trials):
        # Every trial failed, so the values were not the cause. Start again.
        optuna.delete_study(study_name=name, storage=storage)
        study = open_study()
    study.set_user_attr("format_version", FORMAT_VERSION)
    if not any(each.user_attrs and each.state != TrialState.FAIL for each in study.trials):
        present = {key: target.value(params, key) for key in space}  # The values to beat.
        legal = {key: value for key, value in present.items() if holds(space[key], value)}
        study.enqueue_trial(legal, user_attrs={"has_present_values": True})
    print(f"Study {name}: {', '.join(space)}", flush=True)
    return study


def _proposals(study: optuna.Study, space: Space, total: int) -> Iterator[tuple[int, dict]]:
    """Yield the trials that an interruption left unfinished, and then new ones."""
    known = study.trials
    started = [each for each in known if each.state != TrialState.WAITING]
    unfinished = [each.number for each in started if each.state == TrialState.RUNNING]
    for number in (*unfinished, *range(len(started), max(total, len(known)))):
        # Seed by trial number, so that a resumed search proposes what an uninterrupted one would.
        study.sampler = optuna.samplers.TPESampler(n_startup_trials=_RANDOM_TRIALS, seed=number)
        trial = _resumed_trial(study, number) if number in unfinished else study.ask()
        # A trial that was interrupted while sampling keeps its values so far, and gets the rest.
        yield trial.number, {key: suggest(trial, key, values) for key, values in space.items()}


def _search(study: optuna.Study, space: Space, runner: Trials, total: int, jobs: int) -> None:
    proposals, failures = _proposals(study, space, total), 0
    running: dict[Future[float], tuple[int, dict]] = {}
    with ThreadPoolExecutor(jobs) as pool:
        try:
            while True:
                hopeful = failures < _FAILURES_AT_FIRST or _has_a_score(study)
                while hopeful and len(running) < jobs and (new := next(proposals, None)):
                    running[pool.submit(runner.run, new[0], _dotted(runner.target, new[1]))] = new
                if not running:
                    return
                for future in wait(running, return_when=FIRST_COMPLETED).done:
                    number, values = running.pop(future)
                    shown = ", ".join(f"{key}={_short(value)}" for key, value in values.items())
                    try:
                        study.tell(number, score := future.result())
                        print(f"✓ trial {number}: {score:.4f} with {shown}", flush=True)
                    except TrialFailed as failure:
                        study.tell(number, state=TrialState.FAIL)
                        print(f"✗ trial {number} with {shown}: {failure}", flush=True)
                        failures += not isinstance(failure, IllegalValues)
                    add_record(study, runner.record(number))
                    runner.forget(number)
        finally:
            runner.stopping.set()


def _has_a_score(study: optuna.Study) -> bool:
    return bool(study.get_trials(states=[TrialState.COMPLETE]))


def _short(value: Any) -> str:
    return f"{value:.3g}" if isinstance(value, float) else json.dumps(value)
