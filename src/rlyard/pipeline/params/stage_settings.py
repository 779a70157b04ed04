"""Working out every stage's settings file from params.yaml. This is the work of `configure`."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

from rlyard.agents.registry import OWN, algorithms, suited_to
from rlyard.data.mix import LOGS
from rlyard.learning.algorithm import Algorithm
from rlyard.learning.job import NO_SIMULATOR
from rlyard.learning.policy_folders import CONFIG, read_policy_config
from rlyard.pipeline.params import by_task
from rlyard.pipeline.params.by_task import Learner
from rlyard.pipeline.params.code_files import CodeFiles, digest_of, hashes_of
from rlyard.pipeline.params.schema import ONLINE, Params
from rlyard.pipeline.params.settings_file import StageSettings, settings_path
from rlyard.pipeline.paths import TaskPaths, is_in_models
from rlyard.system.files import files_in
from rlyard.system.plugins import is_reference, local_source
from rlyard.tasks.contract import TaskKind
from rlyard.tasks.loading import task_kinds

Files = Iterator[tuple[Path, StageSettings]]
# Its stage has an empty output among the teachers' levels, as `select_teachers` needs that folder.
_KEEPS_THE_FOLDER = "hourly_rule"
_LOADS_POLICIES, _SCORING = rb"(load|make)_policy", "rlyard.evaluation.entrants"
_GAME, _RLLIB = "netdefence", "/agents/marl/rllib/"


def all_settings(params: Params, is_ignored: Callable[[str], bool]) -> dict[Path, StageSettings]:
    """By the path of each file. Call it in the workspace."""
    return dict(_Planner(params, CodeFiles(is_ignored)).files())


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
    def __init__(self, params: Params, code: CodeFiles) -> None:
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

    def _stage(self, script: str, code: Iterable[Path], **fields: Any) -> StageSettings:
        return StageSettings(code=hashes_of(self._code.of_script(script) | set(code)), **fields)

    def _side_environments(self, names: Iterable[str]) -> set[Path]:
        return {file for name in names for file in files_in(Path("envs", name))}

    def _playing(self, task: str, kind: TaskKind, *more: str) -> set[Path]:
        """The code that plays a prepared task, with `more` modules."""
        modules = [kind.task, *more] if "simulator" in kind.provides else more
        inputs = kind.input_files(task, by_task.task_config(self._params, task, kind))
        code = self._code.of_modules(modules) | self._code.imported_by(file for _, file in inputs)
        return code | self._side_environments(kind.side_environments)

    def _of_algorithms(self, chosen: Iterable[Algorithm]) -> set[Path]:
        return {file for each in chosen for file in self._code.of_folder(type(each).__module__)}

    def _of_learner(self, learner: Learner) -> set[Path]:
        code = self._of_algorithms([learner.algorithm])
        if learner.algorithm.name == OWN:
            code |= self._code.of_own(learner.reference) | self._of_user_code(learner.reference)
        return code

    def _of_policies(self, names: Iterable[str], kind: TaskKind) -> set[Path]:
        """Each is a built-in controller, a policy's folder or the user's `module:factory`."""
        known, code = algorithms(), set[Path]()
        for name in names:
            if name in known:
                code |= self._of_algorithms([suited_to(known[name], kind.provides)])
            elif is_reference(name):
                code |= self._of_user_code(name) | self._code.of_own(name)
            elif (Path(name) / CONFIG).is_file():
                stored = str(read_policy_config(name).get("algorithm"))
                code |= self._of_algorithms([known[stored]] if stored in known else [])
                code |= self._code.of_modules(["rlyard.agents.own"] if stored == OWN else [])
        return code

    def _of_user_code(self, reference: str) -> set[Path]:
        """The library's code that it runs. If it loads policies, they may be of any algorithm."""
        sources = list(filter(None, [local_source(reference)]))
        loads = self._mentions(reference, _LOADS_POLICIES)
        others = self._of_algorithms(algorithms().values() if loads else [])
        return self._code.imported_by(sources) | others

    def _mentions(self, reference: str, pattern: bytes) -> bool:
        files = self._code.own_modules(filter(None, [local_source(reference)]))
        return any(re.search(pattern, file.read_bytes()) for file in files)

    def _prepare(self, script: str, task: str, kind: TaskKind) -> StageSettings:
        values = by_task.task_values(self._params, task, kind)
        values = {key: value for key, value in values.items() if key not in kind.scoring_keys}
        blocks = {kind.name: values} if kind.Config else {}
        if script == "prepare" and task in self._params.logs:
            blocks[f"logs.{task}"] = self._params.logs[task].model_dump(mode="json")
        code = self._playing(task, kind, type(kind).__module__)
        code |= self._code.of_folder(type(kind).__module__) if kind.is_estimated else set()
        return self._stage(script, code, params=blocks, facts={"kind": kind.name})

    def _oracle(self, task: str, kind: TaskKind) -> StageSettings:
        if kind.oracle is None:
            return StageSettings(skip="the task has no oracle")
        if not by_task.oracle_config(self._params, task).enabled:
            return StageSettings(skip="enabled is false")
        facts = {"solver": kind.oracle, "lower_bound": kind.lower_bound}
        code = self._playing(task, kind, *filter(None, facts.values()))
        return self._stage("solve_oracle", code, facts=facts)

    def _train(self, learner: Learner, kind: TaskKind) -> StageSettings:
        settings = learner_settings(self._params, learner)
        if settings.skip:
            return settings
        # train_marl.py passes such a learner on, to the function that train.py calls.
        code = self._of_learner(learner) | self._playing(learner.task, kind)
        return self._stage("train", code, params=settings.params, facts=settings.facts)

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
        code = self._playing(task, kind) | self._of_policies(policies - set(levels), kind)
        code |= {file for each in online for file in self._of_learner(each)}
        folders = (Path(name) for name in policies - {*teachers, *algorithms()})
        own = [each for each in folders if each.is_dir() and not is_in_models(each, task)]
        code |= {file for folder in own for file in files_in(folder)}
        facts: dict[str, Any] = {"teachers": teachers}
        if levels:  # A level lies between the first baseline's score and the teacher's best.
            facts |= {"levels": levels, "baseline": kind.baselines[0]}
            code |= self._of_policies(kind.baselines[:1], kind)
        return self._stage(
            "collect", code, params={"collect": config.model_dump(mode="json")}, facts=facts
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
        code = self._playing(task, kind, kind.scorer, _SCORING)
        code |= self._of_policies([*kind.baselines, *config.controllers.values()], kind)
        code |= {file for each in ranked for file in self._of_learner(each)}
        blocks: dict[str, Any] = {
            "evaluate": config.model_dump(mode="json"),
            "seeds": list(params.seeds),
        }
        if kind.scoring_keys:
            blocks[kind.name], facts["kind"] = by_task.task_values(params, task, kind), kind.name
        return self._stage("evaluate", code, params=blocks, facts=facts)

    def _controllers(
        self, task: str, kind: TaskKind, entrants: list[dict[str, Any]], ranked: list[Learner]
    ) -> list[dict[str, Any]]:
        """The entrants and the oracle, each with a hash of the code that plays it."""
        shared, teachers = self._playing(task, kind, kind.scorer, _SCORING), self._teachers(task)
        learners, controllers = {each.name: each for each in ranked}, []
        for each in entrants:
            policy, more = each["policy"], dict[str, Any]()
            if "algorithm" in each:
                code = self._of_learner(learners[each["agent"]])
            else:
                code = self._of_policies([policy], kind)
                more["policy"] = teachers.get(policy, policy)
            more["code"] = digest_of(shared | code)
            if is_reference(policy):
                more["loads_policies"] = self._mentions(policy, _LOADS_POLICIES + b"|models")
                more["code"] = more["code"] if local_source(policy) else ""
            controllers.append(each | more)
        if kind.oracle:
            oracle = {"agent": "oracle", "policy": str(TaskPaths(task).policy("oracle"))}
            controllers.append(oracle | {"is_replay": True, "code": digest_of(shared)})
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
        code = self._side_environments(["tf-agents"] if on_tf_agents else [])
        facts = {"is_own": own is not None}
        if own:
            code |= self._of_user_code(own.environment)
            checked = {f"train_marl.{task}": own.model_dump(include={"environment", "backend"})}
            prepare = self._stage("prepare_marl", code, params=checked)
        else:
            prepare = self._prepare("prepare_marl", task, task_kinds()[_GAME])
        yield settings_path("prepare_marl", task), prepare
        train = self._stage("train_marl", code, params=block | _compute(params), facts=facts)
        if on_tf_agents:  # The script imports both back ends, and runs one.
            used = {file: md5 for file, md5 in train.code.items() if _RLLIB not in file}
            train = train.model_copy(update={"code": used})
        yield settings_path("train_marl", task), train
        blocks = block | {"cross_play": params.cross_play.model_dump(), "seeds": list(params.seeds)}
        cross_play = self._stage("cross_play", code, params=blocks, facts=facts)
        yield settings_path("cross_play", task), cross_play
        if task == _GAME:
            blocks = {"best_response": {"rounds": params.best_response.rounds}} | _compute(params)
            blocks["cross_play"] = {"episodes": params.cross_play.episodes}
            response = self._stage("best_response", code, params=blocks)
            yield settings_path("best_response", task), response

    def _report(self) -> StageSettings:
        params, tasks, code = self._params, {}, set()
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
            code |= self._playing(task, kind) | self._of_algorithms(
                each.algorithm for each in ranked
            )
        names = [params.kind_of(task).name for task in params.tasks if task in task_kinds()]
        for kind in filter(None, map(task_kinds().get, [*names, *params.games])):
            code |= self._code.of_modules([kind.report])
            code |= self._code.of_folder(type(kind).__module__)
        code |= self._code.of_folder("rlyard.evaluation.report")
        facts = {"tasks": tasks, "games": params.games}
        return self._stage("report", code, params={"seeds": list(params.seeds)}, facts=facts)
