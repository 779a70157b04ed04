"""`rlyard tune`."""

import re
import signal
import threading
from contextlib import nullcontext

import optuna
import pytest
from commands import call, mlflow_runs, started, wait_until
from hypothesis import given
from hypothesis import strategies as st
from in_process import run_stages
from optuna.distributions import CategoricalDistribution, FloatDistribution, IntDistribution

from rlyard.pipeline.dvc.lineage import Lineage
from rlyard.pipeline.loaded.record import Loaded, PackageMark
from rlyard.pipeline.params.file import ParamsEdit, read_params
from rlyard.pipeline.tuning import search as tuning
from rlyard.pipeline.tuning.search import tune
from rlyard.pipeline.tuning.search_space import Target, extremes, parse_search
from rlyard.pipeline.tuning.study_records import add_record, current_study_name
from rlyard.pipeline.tuning.trials import TrialFailed
from rlyard.pipeline.workspace import create_workspace
from rlyard.system.errors import UserError
from rlyard.system.locations import template_folder


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("k=1..8", IntDistribution(1, 8)),
        ("k = -1. .. 2", FloatDistribution(-1, 2)),
        ("k=1e-4..1e-2:log", FloatDistribution(1e-4, 1e-2, log=True)),
        ("k=[32, 0.5, all, null, true]", CategoricalDistribution([32, 0.5, "all", None, True])),
        ("k=300", CategoricalDistribution([300])),
    ],
)
def test_searches_are_read(text, values):
    assert parse_search(text) == ("k", values)


@given(st.text("k=.:log[],0129e- n", max_size=14))
def test_any_text_is_a_search_or_a_clear_error(text):
    try:
        assert extremes(parse_search(f"k={text}")[1])
    except UserError as error:
        assert "k" in str(error)


@pytest.mark.parametrize(
    "learner", ["apg", "dreamer", "dt", "hourly_rule", "mappo", "mbmpo", "mpc"]
)
def test_each_learner_s_own_search_is_legal(learner):
    target = Target.of(read_params(template_folder()), learner, None)
    assert (template_folder() / f"stages/{target.present.script}.py").exists()
    for key, values in target.space([]).items():
        for value in extremes(values):
            edit = ParamsEdit(template_folder(), {f"{target.block}.{key}": value})
            assert target.value(edit.params, key) == value


@pytest.mark.parametrize(
    ("learner", "searches", "message"),
    [
        ("td", [], "no learner td to tune"),
        ("apg", [], "train_apg.enabled is false"),
        ("ippo", [], "train_marl must train it"),
        ("dt", ["widht=8..16"], "Did you mean width"),
        ("dt", ["dropout=0.0..2.0"], "--search dropout: .*below 1"),
        ("dt", ["layers=1.0..2.5"], "--search layers: .*integer"),
        ("dt", ["layers=3..1"], "that is no range"),
        ("dt", ["layers"], "write key="),
    ],
)
def test_a_mistake_is_named_before_any_work(tmp_path, learner, searches, message):
    create_workspace(root := tmp_path / "study", "tiny")
    with pytest.raises(UserError, match=message):
        tune(root, learner, searches=searches)
    assert not (root / "data").exists()


class Sums:
    """In place of `Trials`: the score is the width, and one of `limit` or more fails."""

    def __init__(self, target, *_):
        self.target, self.stopping, self.forget = target, threading.Event(), lambda number: None

    def record(self, number):
        return Loaded()

    def run(self, number, values):
        if (width := values["train_dt.width"]) >= self.limit:
            raise TrialFailed("too wide")
        return float(width)


def test_failures_cost_their_own_trials_and_a_passing_fault_is_forgotten(tmp_path, monkeypatch):
    create_workspace(root := tmp_path / "study", "tiny")
    monkeypatch.setattr(tuning, "Trials", Sums)
    monkeypatch.setattr(tuning, "_make_inputs", lambda *_: run_stages(root, "configure"))
    monkeypatch.setattr(tuning, "relay", lambda _: nullcontext())
    monkeypatch.setattr(tuning.signal, "signal", lambda *_: None)
    monkeypatch.setattr(Lineage, "of", lambda stage: Lineage({}, {}))
    ParamsEdit(root, {"train_dt.width": 12}).write()

    def search(limit):
        Sums.limit = limit
        return tune(root, "dt", searches=["width=[8,12,20,24]"], trials=12, jobs=1)

    with pytest.raises(UserError, match="Every trial failed"):
        search(limit=0)
    assert len(study_in(root).trials) == 3
    assert search(limit=13) == {"train_dt.width": 8}
    trials = study_in(root).trials
    assert len(trials) == 12 and trials[0].value == 12 and None in [each.value for each in trials]
    assert read_params(root).train_dt.width == 12

    study_in(root).ask()  # As if the search had been killed before this trial had its values.
    search(limit=99)
    assert study_in(root).trials[12].state.name == "COMPLETE"


def study_in(root):
    return optuna.load_study(study_name=None, storage=f"sqlite:///{root}/.rlyard/studies.db")


def test_a_study_whose_trials_loaded_another_version_of_a_package_is_not_continued(
    tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    storage = optuna.storages.InMemoryStorage()
    name = current_study_name("tune-dt", "basis", storage)
    study = optuna.create_study(storage=storage, study_name=name)
    add_record(study, Loaded(packages={"numpy": PackageMark(version="that of a node")}))
    assert current_study_name("tune-dt", "basis", storage) == name
    record = study.user_attrs["loaded"]
    record["packages"]["numpy"]["version"] = "1.0"
    study.set_user_attr("loaded", record)
    assert current_study_name("tune-dt", "basis", storage) != name


@pytest.mark.system
def test_a_stopped_search_goes_on_and_its_best_values_give_its_best_score(tmp_path):
    create_workspace(root := tmp_path / "study", "tiny")
    command = ["rlyard", "tune", "hourly_rule", "-s", "generations=1..30", "-s", "seed=0..99"]
    ParamsEdit(root, {"tune_rules.generations": 1}).write()
    call(root, "dvc", "repro", "prepare")
    with started(root, *command, "--trials", "30", "--jobs", "1") as process:
        wait_until(lambda: "trial 0" in process.printed(), process)
        process.send_signal(signal.SIGTERM)
        assert process.wait(60) == 130
    printed = call(root, *command, "--trials", "3", "--jobs", "2", "--apply")
    assert "trial 0:" not in printed.partition("The best")[0] and "✓ trial 2" in printed

    study = study_in(root)
    assert [trial.state.name for trial in study.trials] == ["COMPLETE"] * 3
    assert study.trials[0].params == {"generations": 1, "seed": 0}
    assert study.best_value < study.trials[0].value
    assert (
        read_params(root).tune_rules.model_dump(include={*study.best_params}) == study.best_params
    )
    assert not (root / "models").exists()

    _, runs = mlflow_runs(root)
    (parent,) = (run for run in runs if run.info.run_name == study.study_name)
    children = [
        run for run in runs if run.data.tags.get("mlflow.parentRunId") == parent.info.run_id
    ]
    scores = {
        run.data.params["tune_rules.seed"]: run.data.metrics["trial/score"]
        for run in children
        if run.info.status == "FINISHED"
    }
    assert scores == {str(trial.params["seed"]): trial.value for trial in study.trials}

    call(root, "dvc", "repro", "tune_rules")
    printed = call(
        root, "rlyard", "simulate", "data/district/prepared/validation", "--policy=hourly_rule"
    )
    assert float(re.search(r"\nscore +(\S+)", printed)[1]) == pytest.approx(
        study.best_value, abs=1e-4
    )
