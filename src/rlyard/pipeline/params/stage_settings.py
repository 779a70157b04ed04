"""Working out every stage's settings file from params.yaml. This is the work of `configure`."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from rlyard.agents.registry import OWN, algorithms, suited_to
from rlyard.data.mix import LOGS
from rlyard.learning.job import NO_SIMULATOR
from rlyard.learning.policy_folders import CONFIG, read_policy_config
from rlyard.pipeline.loaded.revisions import KnownResults
from rlyard.pipeline.params import by_task
from rlyard.pipeline.params.by_task import Learner
from rlyard.pipeline.params.library_code import IMPORTING_LOGS, LibraryCode, folder_of, hashes_of
from rlyard.pipeline.params.schema import ONLINE, Params
from rlyard.pipeline.params.settings_file import StageSettings, settings_path
from rlyard.pipeline.paths import TaskPaths, is_in_models
from rlyard.system.files import files_in
from rlyard.system.plugins import is_reference
from rlyard.tasks.contract import TaskKind
from rlyard.tasks.loading import task_kinds

Files = Iterator[tuple[Path, StageSettings]]
# Its stage has an empty output among the teachers' levels, as `select_teachers` needs that folder.
_KEEPS_THE_FOLDER = "hourly_rule"
_GAME = "netdefence"


def all_settings(params: Params, known: KnownResults | None = None) -> dict[Path, StageSettings]:
    """Return each settings file by its path. Call it in the workspace, with DVC's lock held."""
    known = known or KnownResults(Path())
    files = _Planner(params, LibraryCode()).files()
    return {path: each if each.skip else _revised(path, each, known) for path, each in files}


def _revised(path: Path, settings: StageSettings, known: KnownResults) -> StageSettings:
    def at(revision: int) -> StageSettings:
        return settings.model_copy(update={"revision": revision})

    return at(known.revision_for(path, lambda revision: at(revision).md5))


def learner_path(learner: Learner) -> Path:
    if learner.group == "train_marl":
        return settings_path("train_marl", learner.task)
    return settings_path("train", learner.task, learner.name)


def learner_settings(params: Params, learner: Learner) -> StageSettings:
    """Without its `code`."""
    facts: dict[str, Any] = {"folder": learner.folder, "seeded": learner.seeded}
    if learner.group == ONLINE or learner.name == _KEEPS_THE_FOLDER:
        facts["has_levels"] = True
    if not learner.is_trained:
        reason = f"the task has no {learner.lacking[0]}" if learner.enabled else "enabled is false"
        return StageSettings(skip=reason, facts=facts)
    kind, is_own = params.kind_of(learner.task), learner.algorithm.name == OWN
    values = learner.config.model_dump(mode="python" if is_own else "json")
    facts |= {"name": learner.name, "algorithm": learner.reference, "block": learner.block}
    if learner.learns_from is not None:
        facts["learns_from"] = list(learner.learns_from)
    if learner.task_features:
        facts["task_features"] = learner.task_features
    if LOGS in (learner.learns_from or ()):
        facts["recorded"] = list(by_task.collect_config(params, learner.task).or_random().mix)
    if lists := [key for key in learner.algorithm.observation_keys if values.get(key)]:
        others = [set(each.main_observations) for each in task_kinds().values() if each is not kind]
        borrowed = [key for key in lists if any(set(values[key]) <= names for names in others)]
        facts["optional_observations"] = list(kind.main_observations)
        facts["borrowed_lists"] = [] if kind.main_observations else borrowed
    compute = _compute(params) if learner.seeded else {}
    return StageSettings(params={learner.block: values} | compute, facts=facts)


def _compute(params: Params) -> dict[str, Any]:
    return {"compute": params.compute.model_dump(include={"device", "threads"})}


class _Planner:
    def __init__(self, params: Params, code: LibraryCode) -> None:
        self._params, self._code = params, code

    def files(self) -> Files:
        params = self._params
        for task in params.tasks:
            kind, learners = params.kind_of(task), by_task.learners_of(params, task)
            yield settings_path("prepare", task), self._prepare("prepare", task, kind)
            yield settings_path("solve_oracle", task), self._oracle(task, kind)
            yield settings_path("collect", task), (collect := self._collect(task, kind, learners))
            yield settings_path("select_teachers", task), self._select_teachers(collect)
            yield settings_path("evaluate", task), self._evaluate(task, kind, learners)
            yield from ((learner_path(each), self._train(each, kind)) for each in learners)
        for task in params.train_marl.tasks:
            yield from self._game(task) if task in params.games else self._team(task)
        yield settings_path("report"), self._report()

    def _stage(
        self, script: str, folders: Iterable[str], files: Iterable[Path] = (), **fields: Any
    ) -> StageSettings:
        """Return the settings of a stage that runs these folders of the library and these files."""
        code = self._code.of_script(script, folders) | hashes_of(files)
        return StageSettings(code=code, **fields)

    def _playing(
        self, script: str, kind: TaskKind, folders: Iterable[str] = (), **fields: Any
    ) -> StageSettings:
        """Return the settings of a stage that plays a task of this kind."""
        files = [*fields.pop("files", ()), *_side_environments(kind.side_environments)]
        return self._stage(script, [folder_of(kind), *folders], files, **fields)

    def _prepare(self, script: str, task: str, kind: TaskKind) -> StageSettings:
        values = by_task.task_values(self._params, task, kind)
        values = {key: value for key, value in values.items() if key not in kind.scoring_keys}
        blocks = {kind.name: values} if kind.Config else {}
        if script == "prepare" and task in self._params.logs:
            blocks[f"logs.{task}"] = self._params.logs[task].model_dump(mode="json")
        folders = IMPORTING_LOGS if f"logs.{task}" in blocks else ()
        return self._playing(script, kind, folders, params=blocks, facts={"kind": kind.name})

    def _oracle(self, task: str, kind: TaskKind) -> StageSettings:
        if kind.oracle is None:
            return StageSettings(skip="the task has no oracle")
        if not by_task.oracle_config(self._params, task).enabled:
            return StageSettings(skip="enabled is false")
        facts = {"solver": kind.oracle, "lower_bound": kind.lower_bound}
        return self._playing("solve_oracle", kind, facts=facts)

    def _train(self, learner: Learner, kind: TaskKind) -> StageSettings:
        settings = learner_settings(self._params, learner)
        if settings.skip:
            return settings
        script = "train_marl" if learner.group == "train_marl" else "train"
        folders = [folder_of(learner.algorithm)]
        return self._playing(script, kind, folders, params=settings.params, facts=settings.facts)

    def _teachers(self, task: str) -> dict[str, str]:
        return {name: str(path) for name, path in by_task.teachers(self._params, task).items()}

    def _collect(self, task: str, kind: TaskKind, learners: list[Learner]) -> StageSettings:
        if not by_task.needs_data(learners):
            return StageSettings(skip="no learner needs recorded data")
        if not self._params.has_simulator(task):
            return self._stage("collect", ())
        config = by_task.collect_config(self._params, task)
        policies = {each.policy for each in config.mix.values()}
        teachers = {name: path for name, path in self._teachers(task).items() if name in policies}
        online = [each for each in learners if each.group == ONLINE and each.name in teachers]
        paths, seed = TaskPaths(task), self._params.seeds[0]
        levels = {each.name: str(paths.levels(each.name, seed)) for each in online}
        folders = _folders_playing(policies - set(levels), kind)
        folders += [folder_of(each.algorithm) for each in online]
        paths_named = (Path(name) for name in policies - {*teachers, *algorithms()})
        own = [each for each in paths_named if each.is_dir() and not is_in_models(each, task)]
        facts: dict[str, Any] = {"teachers": teachers}
        if levels:  # A level lies between the first baseline's score and the teacher's best.
            facts |= {"levels": levels, "baseline": kind.baselines[0]}
            folders += _folders_playing(kind.baselines[:1], kind)
        return self._playing(
            "collect",
            kind,
            folders,
            files=[file for folder in own for file in files_in(folder)],
            params={"collect": config.model_dump(mode="json")},
            facts=facts,
        )

    def _select_teachers(self, collect: StageSettings) -> StageSettings:
        return self._stage("select_teachers", (), facts={"levels": collect.facts.get("levels", {})})

    def _evaluate(self, task: str, kind: TaskKind, learners: list[Learner]) -> StageSettings:
        if "simulator" not in kind.provides:
            return StageSettings(skip=NO_SIMULATOR)
        params, config = self._params, by_task.evaluate_config(self._params, task)
        ranked = [each for each in learners if by_task.is_ranked(params, each)]
        entrants: list[dict[str, Any]] = [
            {"agent": name, "policy": name} for name in kind.baselines
        ]
        entrants += [
            {"agent": each.name, "policy": str(each.policy(seed)), "algorithm": each.algorithm.name}
            | {"seed": seed if each.seeded else None}
            | {"refereed": config.referee and not each.algorithm.is_rule}
            for each in ranked
            for seed in (params.seeds if each.seeded else params.seeds[:1])
        ]
        # The user's own come first, so that a fault in one shows before the long work.
        own = [{"agent": name, "policy": policy} for name, policy in config.controllers.items()]
        entrants = own + [each for each in entrants if each["agent"] not in config.controllers]
        facts: dict[str, Any] = {
            "controllers": self._controllers(task, kind, entrants, ranked),
            # These three are for the stage's script of release 0.8 and before.
            "entrants": entrants,
            "teachers": self._teachers(task) if own else {},
            "has_oracle": kind.oracle is not None,
            "unranked": [each.name for each in learners if each.is_trained and each not in ranked],
        }
        folders = _folders_playing([*kind.baselines, *config.controllers.values()], kind)
        folders += [folder_of(each.algorithm) for each in ranked]
        blocks: dict[str, Any] = {
            "evaluate": config.model_dump(mode="json"),
            "seeds": list(params.seeds),
        }
        if kind.scoring_keys:
            blocks[kind.name], facts["kind"] = by_task.task_values(params, task, kind), kind.name
        return self._playing("evaluate", kind, folders, params=blocks, facts=facts)

    def _controllers(
        self, task: str, kind: TaskKind, entrants: list[dict[str, Any]], ranked: list[Learner]
    ) -> list[dict[str, Any]]:
        """Return the entrants and the oracle, each with a hash of our code that plays it."""

        def digest(folders: Iterable[str]) -> str:
            code = self._playing("evaluate", kind, folders).code
            return hashlib.sha256(repr(code).encode()).hexdigest()[:16]

        learners, teachers = {each.name: each for each in ranked}, self._teachers(task)
        controllers = []
        for each in entrants:
            policy, more = each["policy"], dict[str, Any]()
            if "algorithm" in each:
                more["code"] = digest([folder_of(learners[each["agent"]].algorithm)])
            else:
                more["code"] = digest(_folders_playing([policy], kind))
                more["policy"] = teachers.get(policy, policy)
            if is_reference(policy):
                more["may_load_policies"] = True
            if is_reference(policy) or (each.get("algorithm") or _stored_algorithm(policy)) == OWN:
                more["runs_own_code"] = True
            controllers.append(each | more)
        if kind.oracle:
            oracle = {"agent": "oracle", "policy": str(TaskPaths(task).policy("oracle"))}
            controllers.append(oracle | {"is_replay": True, "code": digest(())})
        return controllers

    def _team(self, task: str) -> Files:
        """A task that is in `tasks` too. Its learner is among that task's."""
        yield settings_path("cross_play", task), StageSettings(skip=f"evaluate scores the {task}")
        if task in self._params.tasks:
            prepare = self._prepare("prepare_marl", task, self._params.kind_of(task))
            yield settings_path("prepare_marl", task), prepare
        else:
            for script in ("prepare_marl", "train_marl"):
                yield settings_path(script, task), StageSettings(skip=f"tasks leaves out {task}")

    def _game(self, task: str) -> Files:
        params, own = self._params, self._params.train_marl.own.get(task)
        config = own or params.train_marl.netdefence
        block = {f"train_marl.{task}": config.model_dump(mode="json")}
        on_tf_agents = own is None or own.backend == "tf-agents"
        files = _side_environments(["tf-agents"] if on_tf_agents else [])
        facts = {"is_own": own is not None}
        if own:
            keys = {"environment", "backend", "seedable"}
            checked = {f"train_marl.{task}": own.model_dump(include=keys)}
            prepare = self._stage("prepare_marl", (), files, params=checked)
        else:
            prepare = self._prepare("prepare_marl", task, task_kinds()[_GAME])
        yield settings_path("prepare_marl", task), prepare
        train = self._stage("train_marl", (), files, params=block | _compute(params), facts=facts)
        yield settings_path("train_marl", task), train
        blocks = block | {"cross_play": params.cross_play.model_dump(), "seeds": list(params.seeds)}
        cross_play = self._stage("cross_play", (), files, params=blocks, facts=facts)
        yield settings_path("cross_play", task), cross_play
        if task == _GAME:
            blocks = {"best_response": {"rounds": params.best_response.rounds}} | _compute(params)
            blocks["cross_play"] = {"episodes": params.cross_play.episodes}
            response = self._stage("best_response", (), files, params=blocks)
            yield settings_path("best_response", task), response

    def _report(self) -> StageSettings:
        params, tasks = self._params, {}
        for task in params.tasks:
            kind, learners = params.kind_of(task), by_task.learners_of(params, task)
            ranked = [each for each in learners if by_task.is_ranked(params, each)]
            tasks[task] = {
                "kind": kind.name,
                "config": by_task.task_values(params, task, kind),
                "has_logs": task in params.logs,
                "controllers": list(by_task.evaluate_config(params, task).controllers),
                "is_seeded": {each.name: each.seeded for each in learners},
                "learners": {
                    each.name: {"algorithm": each.algorithm.name, "seeded": each.seeded}
                    for each in ranked
                },
            }
        facts = {"tasks": tasks, "games": params.games}
        return self._stage("report", (), params={"seeds": list(params.seeds)}, facts=facts)


def _side_environments(names: Iterable[str]) -> list[Path]:
    return [file for name in names for file in files_in(Path("envs", name))]


def _stored_algorithm(name: str) -> str:
    """Return the algorithm of the policy in this folder, or nothing if it is no such folder."""
    return str(read_policy_config(name).get("algorithm")) if Path(name, CONFIG).is_file() else ""


def _folders_playing(names: Iterable[str], kind: TaskKind) -> list[str]:
    """Return our folders that play these built-in controllers, policies' folders and factories.

    What the user's own code takes from our library is in the stage's record instead.
    """
    known, found = algorithms(), []
    for name in names:
        if name in known:
            found.append(folder_of(suited_to(known[name], kind.provides)))
        elif (stored := _stored_algorithm(name)) in known:
            found.append(folder_of(known[stored]))
    return found
