"""Running trials, here or on a Ray cluster, each as an MLflow run."""

from __future__ import annotations

import os
import re
import shlex
import shutil
import threading
from collections.abc import Callable, Generator, Mapping
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path
from typing import Any

from rlyard.pipeline.dvc.definitions import read_definition
from rlyard.pipeline.dvc.lineage import Lineage
from rlyard.pipeline.dvc.repository import open_repo
from rlyard.pipeline.loaded.record import Loaded
from rlyard.pipeline.params.file import ParamsEdit
from rlyard.pipeline.params.schema import PARAMS, Params
from rlyard.pipeline.params.stage_kinds import stage_kinds
from rlyard.pipeline.params.stage_settings import learner_path, learner_settings
from rlyard.pipeline.paths import LOGS, RESUME
from rlyard.pipeline.running.gpu_pool import GpuPool
from rlyard.pipeline.stage.cluster import job_for, news_from_cluster, take_in
from rlyard.pipeline.stage.load_watch import record_on_node
from rlyard.pipeline.stage.on_node import ON_NODE, News, NodeJob, read_files, run_job
from rlyard.pipeline.tuning.search_space import Target
from rlyard.system.errors import UserError
from rlyard.system.files import read_json, write_private
from rlyard.system.local_ray import CLUSTER
from rlyard.tracking.journal import Journal


class TrialFailed(Exception):
    """One trial failed. The search continues without it."""


class IllegalValues(TrialFailed):
    """A trial's values are valid individually, but not in combination."""


class Trials:
    """This runs trials, all from one snapshot of the workspace. `run` is thread-safe."""

    def __init__(self, target: Target, lineage: Lineage, study: str) -> None:
        with open_repo(Path.cwd()) as repo:
            self._command = shlex.split(read_definition(repo, target.stage).block["cmd"])[1:]
        self.target, self.stopping = target, threading.Event()
        self._lineage, self._study, self._gpus = lineage, study, GpuPool()
        same_target = re.escape(study.rpartition("-")[0]) + r"-[0-9a-f]{8}(-\d+)?"
        for folder in RESUME.glob("tune-*"):
            if re.fullmatch(same_target, folder.name) and not folder.name.startswith(study):
                shutil.rmtree(folder)  # Checkpoints of an abandoned search.
        present = ParamsEdit(Path(), {})
        write_private(RESUME / study / PARAMS, present.text.encode())
        self._files = job_for([], study, present.params, lineage, RESUME / study)

    def run(self, number: int, values: Mapping[str, Any]) -> float:
        """Return the validation score with these values by dotted key, resuming any checkpoint."""
        try:
            edit = ParamsEdit(RESUME / self._study, dict(values))
        except UserError as error:
            raise IllegalValues(str(error)) from None
        name = f"{self._study}-{number}"
        result, log = RESUME / name / "score.json", LOGS / f"{name}.log"
        lineage = Lineage(self._lineage.params | dict(values), self._lineage.hashes, (result,))
        if result.exists():  # It ended just as the search was stopped.
            return read_json(result)["score"]

        tags = lineage.tags() | {"rlyard.study": self._study}
        journal = Journal(Path(), f"trial {number}", self._study, lineage.params, tags)
        status, printed = "KILLED", b""
        log.parent.mkdir(parents=True, exist_ok=True)
        try:
            stream = self._news(lambda: self._job(name, edit, lineage), edit.params)
            with closing(stream), log.open("ab", 0) as file:
                for news in stream:
                    file.write(news.printed)
                    printed = (printed + news.printed)[-2000:]
                    take_in(news, journal)
                    if self.stopping.is_set() and news.exit_code != 0:
                        raise KeyboardInterrupt
            if news.exit_code:
                status, last = "FAILED", printed.decode(errors="replace").strip().split("\n")[-1]
                raise TrialFailed(f"{last.removeprefix('error: ')} (log: {log})")
            journal(0, {"trial/score": (score := read_json(result)["score"])})
            status = "FINISHED"
            return score
        finally:
            journal.end(status)

    def record(self, number: int) -> Loaded:
        """Return what a trial loaded. One that failed leaves no record."""
        file = record_on_node(f"{self._study}-{number}")
        return Loaded.read(file) if file.exists() else Loaded()

    def forget(self, number: int) -> None:
        """Delete a trial's checkpoints. Call this once the study has recorded its outcome."""
        shutil.rmtree(RESUME / f"{self._study}-{number}", ignore_errors=True)

    def _job(self, name: str, edit: ParamsEdit, lineage: Lineage) -> NodeJob:
        target, resume, (result,) = self.target, RESUME / name / lineage.key, lineage.outputs
        learner = target.learner_in(edit.params)
        prepared = stage_kinds()[learner.script].prepared(target.task)
        arguments = ["-P", "-m", "rlyard.pipeline.tuning.trial", str(result)]
        arguments += [str(learner.policy(target.seed)), str(prepared), *self._command]
        own = read_files(Path(), [resume]) | {Path(PARAMS): edit.text.encode()}
        own[learner_path(learner)] = learner_settings(edit.params, learner).as_text().encode()
        return replace(
            self._files,
            arguments=arguments,
            variables=self._files.variables | {"DVC_STAGE": name, ON_NODE: lineage.key},
            files=self._files.files | own,
            resume_folder=resume,
            outputs=(*lineage.outputs, record_on_node(name)),
        )

    def _news(self, make_job: Callable[[], NodeJob], params: Params) -> Generator[News, None, None]:
        if CLUSTER in os.environ:
            yield from news_from_cluster(make_job, params, self.target.stage)
            return
        with ExitStack() as stack:
            job = make_job()
            job.variables.update(self._gpus.all_usable)
            if len(self._gpus) and params.compute.device != "cpu":
                job.variables.update(stack.enter_context(self._gpus.lend(self.stopping.is_set)))
            yield from run_job(job, on_ray=False)
