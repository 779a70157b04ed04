"""Running commands and stages in the test's own process, with no server and no subprocess.

The graph is read from the workspace's dvc.yaml, but nothing is hashed, cached or locked. So a stage
that is asked for always runs.
"""

import contextlib
import graphlib
import io
import os
import shlex
import shutil
import sys
import tempfile
from pathlib import Path
from unittest import mock

import pytest

from rlyard.cli import main
from rlyard.pipeline.dvc.repository import open_repo
from rlyard.pipeline.loaded.revisions import record_path
from rlyard.pipeline.params.file import read_params
from rlyard.pipeline.params.settings_file import StageSettings, settings_among
from rlyard.pipeline.paths import SCORES, TaskPaths
from rlyard.pipeline.stage.context import Stage
from rlyard.stages.entry import load_body
from rlyard.system.file_notes import NOTES
from rlyard.system.seeding import seed_stage
from rlyard.tracking.outputs import JSONLOutput, TerminalOutput


class Log:
    """Takes the place of a stage's journal for MLflow, and keeps what it is sent."""

    def __init__(self):
        self.metrics, self.artifacts, self.facts = {}, [], {}

    def __call__(self, step, metrics):
        self.metrics |= metrics

    def add_artifact(self, path, name):
        assert path.exists()
        self.artifacts.append(name)

    def add_facts(self, facts):
        self.facts |= facts

    def add_for_policy(self, policy_hash, metrics):
        self.metrics |= metrics


def run_command(folder, *arguments, code=0):
    """Run `rlyard` with these arguments, and return what it printed on both streams."""
    with (
        contextlib.chdir(folder),
        mock.patch.object(sys, "argv", ["rlyard", *map(str, arguments)]),
        contextlib.redirect_stdout(printed := io.StringIO()),
        contextlib.redirect_stderr(printed),
        pytest.raises(SystemExit) as end,
    ):
        main()
    assert end.value.code == code, printed.getvalue()
    return printed.getvalue()


def run_stages(root, *targets, upstream=True):
    """Run these stages, or all, and return the `Log` of each that had work to do, by its name.

    A target is a stage's name or its group, such as `train_dt`. `configure` always runs, and so do
    the stages that a target depends on, unless `upstream` is false.
    """
    with contextlib.chdir(root):
        with open_repo(Path.cwd()) as repo:
            graph = repo.index.graph
        earlier = {stage: list(graph.successors(stage)) for stage in graph}
        order = list(graphlib.TopologicalSorter(earlier).static_order())
        wanted = set() if targets else set(order)
        for target in targets:
            named = {each for each in order if target in (each.name, each.name.partition("@")[0])}
            assert named, f"dvc.yaml has no stage {target}."
            wanted |= named
        for stage in reversed(order):
            wanted |= set(earlier[stage]) if upstream and stage in wanted else set()
        params = read_params(Path())
        chosen = [each for each in order if each in wanted or each.name == "configure"]
        logs = {stage.name: _run(stage, params) for stage in chosen}
    return {name: log for name, log in logs.items() if log}


def _run(stage, params):
    outputs = [Path(each.def_path) for each in stage.outs]
    for path in [*outputs, SCORES]:  # Kept scores too, as nothing here notes what they came from.
        shutil.rmtree(path) if path.is_dir() else path.unlink(missing_ok=True)
    file = settings_among(each.def_path for each in stage.deps)
    settings = StageSettings.read(file) if file else StageSettings()
    if settings.skip:
        for path in outputs:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.touch() if path.suffix else path.mkdir()
        return None
    _, script, *arguments = shlex.split(stage.cmd)
    options = dict(zip(arguments[::2], arguments[1::2], strict=True))
    seed = int(options["--seed"]) if "--seed" in options else None
    run, settings_class = load_body(Path(script).stem)
    with tempfile.TemporaryDirectory() as scratch:
        (notes := Path(scratch, "notes.jsonl")).touch()
        context = Stage(
            params=params,
            paths=TaskPaths(options.get("--task", params.all_tasks[0])),
            seed=seed or 0,
            resume_folder=Path(scratch, "resume"),
            _journal=(log := Log()),
            _outputs=[log, JSONLOutput(Path(scratch, "metrics.jsonl")), TerminalOutput()],
            side=options.get("--side", ""),
            learner=options.get("--learner", ""),
            settings=settings,
        )
        seed_stage(Path(script).stem, seed)
        with mock.patch.dict(os.environ, {NOTES: str(notes)}):
            run(context, settings_class.of(settings))
    missing = [path for path in outputs if not path.exists() and path != record_path(outputs)]
    assert not missing, f"{stage.name} did not write {missing}, which DVC would refuse."
    return log
