"""The multi-agent stages: `prepare_marl`, `train_marl`, `cross_play` and `best_response`.

They run for the tasks of `train_marl.tasks`, so that the other stages don't fan out over a game.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from rlyard.agents.marl import params as blocks
from rlyard.agents.marl.config import NAMES
from rlyard.agents.registry import find_algorithm
from rlyard.agents.starting import STARTS_FROM, settings_with_start
from rlyard.pipeline.params import by_task, task_learners
from rlyard.pipeline.params.library_code import LEARNING, PLAYING, LibraryCode
from rlyard.pipeline.params.schema import Params
from rlyard.pipeline.params.settings_file import StageSettings, settings_path
from rlyard.pipeline.params.stage_kinds import Processes, SettingsFiles, StageKind
from rlyard.pipeline.params.stage_settings import compute_block, learner_settings
from rlyard.pipeline.params.starts import source_policy
from rlyard.pipeline.params.typed_settings import StartSettings
from rlyard.stages.marl_settings import (
    MARL_FOLDER,
    BestResponseSettings,
    CrossPlaySettings,
    PrepareMarlSettings,
    TrainMarlSettings,
    prepared_folder,
)
from rlyard.system.errors import UserError, blaming
from rlyard.system.local_ray import CLUSTER
from rlyard.system.plugins import local_source
from rlyard.system.settings import Settings as Block
from rlyard.system.side_envs import call_in_side
from rlyard.tasks.contract import TaskKind

_SHARED = "stages/marl_settings.py"
_LEARNING = (*LEARNING, "agents/marl", _SHARED)


def _training(params: Params) -> blocks.TrainMarl:
    return params.block("train_marl")


def _side_environments(params: Params, task: str) -> tuple[str, ...]:
    """Return the side environments in which a game, or the user's environment, is trained."""
    own = _training(params).own.get(task)
    return () if own and own.backend == "rllib" else ("tf-agents",)


def _training_block(params: Params, task: str) -> dict[str, Any]:
    """Return the settings that a game, or the user's environment, is trained with, by their key."""
    config, start = _config_and_start(params, task)
    shown = {f"train_marl.{task}.{STARTS_FROM}": start.policy_hash} if start else {}
    return {f"train_marl.{task}": config.model_dump(mode="json", exclude={STARTS_FROM})} | shown


def _config_and_start(params: Params, task: str) -> tuple[Block, StartSettings | None]:
    """Return the settings of a game or the user's team, with the sizes of any source."""
    config, own = _training(params).config_of(task), _training(params).own.get(task)
    if not (own and own.starts_from):
        return config, None
    with blaming(f"train_marl.{task}.{STARTS_FROM}"):
        if (source := source_policy(params, task, own.starts_from)) is None:
            raise UserError(f"there is no {own.starts_from}. Give the folder of a team's policy.")
        config = own.model_copy(update={"iterations": own.iterations or 1})
        chosen = params.written("train_marl", task)
        config = settings_with_start(find_algorithm(own.algorithm), config, chosen, source.folder)
    return config, StartSettings(policy_hash=source.hash, trains=bool(own.iterations))


def _scripted_players(task: str) -> str | None:
    return game.scripted_players if (game := blocks.game_kinds().get(task)) else None


class PrepareMarl(StageKind):
    name = "prepare_marl"
    Settings = PrepareMarlSettings
    uses = (*PLAYING, "tasks/gymnasium", _SHARED)

    def settings_files(self, params: Params, code: LibraryCode) -> SettingsFiles:
        for task in _training(params).tasks:
            yield settings_path(self.name, task), self._settings(params, task, code)

    def _settings(self, params: Params, task: str, code: LibraryCode) -> StageSettings:
        if own := _training(params).own.get(task):
            checked = own.model_dump(include={"environment", "backend", "seedable"})
            hashes = code.of_stage(self.name, (), _side_environments(params, task))
            return PrepareMarlSettings(params={f"train_marl.{task}": checked}, code=hashes)
        if task not in params.all_tasks:
            return StageSettings(skip=f"tasks leaves out {task}")
        kind = blocks.game_kinds().get(task) or params.kind_of(task)
        block = by_task.block_to_prepare(params, task, kind)
        return PrepareMarlSettings(kind=kind.name, params=block, code=code.on_task(self.name, kind))


class TrainMarl(StageKind):
    name = "train_marl"
    Settings = TrainMarlSettings
    uses = (*_LEARNING, "stages/learner_run.py")
    usual_seconds = 90
    list_key, first_entries = "train_marl.tasks", ("district", "netdefence")
    results = "rlyard.stages.marl_results:cross_play_results"
    results_use = ("stages/marl_results.py", _SHARED)
    algorithms, folder = NAMES, MARL_FOLDER

    def block(self) -> type[Block]:
        return blocks.train_marl_block()

    def check(self, params: Params) -> None:
        tasks, games = _training(params).tasks, set(_training(params).games)
        named = getattr(getattr(params, "gymnasium", None), "environments", {})
        if both := set(params.tasks) & {*games, *blocks.game_kinds()} - set(named):
            raise ValueError(f"{min(both)} belongs in train_marl.tasks alone, not in tasks")
        if both := set(params.tasks) & games:
            raise ValueError(f"tasks and train_marl.tasks give two things the name {min(both)}")
        if not all(re.fullmatch(r"[A-Za-z][\w-]*", task, re.ASCII) for task in tasks):
            raise ValueError("train_marl.tasks should be names of letters, digits, - and _")
        if len(set(tasks)) < len(tasks):
            raise ValueError("train_marl.tasks should name each only once")

    def check_inputs(self, params: Params) -> None:
        for task, own in _training(params).own.items():
            _config_and_start(params, task)
            from rlyard.tasks.parallel import environment_factory  # It imports PettingZoo.

            try:
                if own.backend == "rllib":  # The other's packages may be in its side environment.
                    environment_factory(own.environment)
            except UserError as error:
                raise UserError(f"train_marl.{task}.environment: {error}") from None
        on_tf_agents = any(_side_environments(params, task) for task in _training(params).games)
        if on_tf_agents and params.compute.device == "cuda" and CLUSTER not in os.environ:
            try:
                check = "rlyard.agents.marl.tf.devices:prepare_device"
                call_in_side("tf-agents", check, name="cuda")
            except UserError as error:
                raise UserError(f"compute.device: {error}") from None

    def input_files(self, params: Params) -> Iterator[tuple[str, Path]]:
        for task, own in _training(params).own.items():
            if ":" in own.environment and (source := local_source(own.environment)):
                yield f"train_marl.{task}.environment", source

    def own_tasks(self, params: Params) -> Mapping[str, TaskKind | None]:
        return {task: blocks.game_kinds().get(task) for task in _training(params).games}

    def own_starts(self, params: Params) -> Iterator[tuple[str, str, str]]:
        for task, own in _training(params).own.items():
            if own.starts_from:
                yield own.algorithm, task, own.starts_from

    def algorithm_on(self, params: Params, task: str) -> str | None:
        is_trained = task in _training(params).tasks and "team" in params.kind_of(task).provides
        return _training(params).config_of(task).algorithm if is_trained else None

    def prepared(self, task: str) -> Path:
        return prepared_folder(task)

    def processes(self, params: Params, task: str) -> Processes:
        return Processes.asked_by(_training(params).config_of(task))

    def settings_files(self, params: Params, code: LibraryCode) -> SettingsFiles:
        for task in _training(params).tasks:
            yield settings_path(self.name, task), self._settings(params, task, code)

    def _settings(self, params: Params, task: str, code: LibraryCode) -> StageSettings:
        if task in _training(params).games:
            return TrainMarlSettings(
                params=_training_block(params, task) | compute_block(params),
                code=code.of_stage(self.name, (), _side_environments(params, task)),
                block_key=f"train_marl.{task}",
                folder=self.folder,
                start=_config_and_start(params, task)[1],
                scripted_players=_scripted_players(task),
            )
        if task in params.tasks and (algorithm := self.algorithm_on(params, task)):
            return learner_settings(
                params, task_learners.learner_named(params, task, algorithm), code
            )
        return StageSettings(skip=f"tasks leaves out {task}")


class CrossPlay(StageKind):
    name = "cross_play"
    Settings = CrossPlaySettings
    uses = (*_LEARNING, "evaluation/*", "evaluation/films/job.py")
    usual_seconds = 15

    def block(self) -> type[Block]:
        return blocks.CrossPlay

    def settings_files(self, params: Params, code: LibraryCode) -> SettingsFiles:
        shared = {self.name: params.block(self.name).model_dump(), "seeds": list(params.seeds)}
        for task in _training(params).tasks:
            settings = StageSettings(skip=f"evaluate scores the {task}")
            if task in _training(params).games:
                settings = CrossPlaySettings(
                    params=_training_block(params, task) | shared,
                    code=code.of_stage(self.name, (), _side_environments(params, task)),
                    block_key=f"train_marl.{task}",
                    scripted_players=_scripted_players(task),
                )
            yield settings_path(self.name, task), settings


class BestResponse(StageKind):
    name = "best_response"
    Settings = BestResponseSettings
    uses = (*_LEARNING, "evaluation/*")
    usual_seconds = 300
    list_key = "best_response.against"
    requires = (
        TrainMarl.list_key,
        "netdefence",
    )  # dvc.yaml names this game in the stage's command.

    def block(self) -> type[Block]:
        return blocks.best_response_block(blocks.game_kinds()[self.requires[1]])

    def check(self, params: Params) -> None:
        against, (key, game) = params.block(self.name).against, self.requires
        if len(set(against)) < len(against):
            raise ValueError("best_response.against should name each only once")
        if against and game not in _training(params).tasks:
            raise ValueError(f"best_response.against needs {game} in {key}")

    def settings_files(self, params: Params, code: LibraryCode) -> SettingsFiles:
        game = blocks.game_kinds()[self.requires[1]]
        if game.name in _training(params).tasks:
            own: dict[str, Any] = {self.name: {"rounds": params.block(self.name).rounds}}
            own["cross_play"] = {"episodes": params.block("cross_play").episodes}
            settings = BestResponseSettings(
                params=own | compute_block(params),
                code=code.of_stage(self.name, (), _side_environments(params, game.name)),
                opponent_of=dict(zip(game.sides, reversed(game.sides), strict=True)),
                scripted_players=game.scripted_players,
            )
            yield settings_path(self.name, game.name), settings


STAGES = (PrepareMarl(), TrainMarl(), CrossPlay(), BestResponse())
