"""Running trials, here or on a Ray cluster, each as an MLflow run."""

from __future__ import annotations

import math
import os
import shutil
import threading
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from rlyard.pipeline.cluster import job_for, news_from_cluster, take_in
from rlyard.pipeline.lineage import Lineage
from rlyard.pipeline.needs import GpuPool
from rlyard.pipeline.on_node import Job, News, run_job
from rlyard.pipeline.params_file import PARAMS, ParamsEdit
from rlyard.pipeline.paths import LOGS, RESUME
from rlyard.pipeline.search_space import Target
from rlyard.system.errors import UserError
from rlyard.system.files import read_json
from rlyard.system.local_ray import CLUSTER
from rlyard.tracking.journal import Journal


class TrialFailed(Exception):
    """The search goes on without it."""


@dataclass
class Trials:
    """`run` may be called from many threads, in the workspace."""

    target: Target
    lineage: Lineage  # Of the learner's stage.
    study: str
    stopping: threading.Event = field(default_factory=threading.Event)
    _gpus: GpuPool = field(default_factory=GpuPool)

    def run(self, number: int, values: Mapping[str, Any]) -> float:
        """The validation score with these values, by dotted key. It goes on from a checkpoint."""
        try:
            edit = ParamsEdit(Path(), dict(values))
        except UserError as error:  # Values that are legal alone, but not together.
            raise TrialFailed(str(error)) from None
        name, target = f"{self.study}-{number}", self.target
        result, log = RESUME / name / "score.json", LOGS / f"{name}.log"
        arguments = ["-P", "-m", "rlyard.pipeline.trial", str(result), target.learner, target.task]
        arguments += ["" if target.seed is None else str(target.seed), *target.command]
        lineage = Lineage(self.lineage.params | dict(values), self.lineage.hashes, (result,))

        def make_job() -> Job:
            job = job_for(arguments, name, edit.params, lineage, RESUME / name / lineage.key)
            job.files[Path(PARAMS)] = edit.text.encode()
            return job

        tags = lineage.tags() | {"rlyard.study": self.study}
        journal = Journal(Path(), f"trial {number}", self.study, lineage.params, tags)
        status, printed = "KILLED", b""
        log.parent.mkdir(parents=True, exist_ok=True)
        try:
            with closing(self._news(make_job, edit)) as stream, log.open("ab", 0) as file:
                for news in stream:
                    file.write(news.printed)
                    printed = (printed + news.printed)[-2000:]
                    take_in(news, journal)
                    if self.stopping.is_set() and news.exit_code != 0:
                        raise KeyboardInterrupt
            score = math.nan if news.exit_code else read_json(result)["score"]
            shutil.rmtree(RESUME / name, ignore_errors=True)
            if not math.isfinite(score):
                status, last = "FAILED", printed.decode(errors="replace").strip().split("\n")[-1]
                raise TrialFailed(f"{last.removeprefix('error: ')} (log: {log})")
            journal(0, {"trial/score": score})
            status = "FINISHED"
            return score
        finally:
            journal.end(status)

    def _news(self, make_job: Any, edit: ParamsEdit) -> Iterator[News]:
        if CLUSTER in os.environ:
            yield from news_from_cluster(make_job, edit.params, self.target.stage)
            return
        with ExitStack() as stack:
            job = make_job()
            if len(self._gpus) > 1:
                job.variables.update(stack.enter_context(self._gpus.lend()))
            yield from run_job(job, on_ray=False)
