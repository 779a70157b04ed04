"""Promotion, with real stages and a real MLflow store, on a task whose best action is known."""

import contextlib
import os
import shutil
import socket
import subprocess
import sys
from dataclasses import replace
from unittest import mock

import httpx
import mlflow
import numpy as np
import pytest
from commands import started, wait_until
from in_process import run_command, run_stages
from mlflow import MlflowClient
from released_2 import STORED, unpack_workspace

from rlyard.evaluation import noise
from rlyard.pipeline.nightly.champions import register_best
from rlyard.pipeline.nightly.contest import context_of
from rlyard.pipeline.params.file import ParamsEdit
from rlyard.pipeline.workspace import create_workspace
from rlyard.system.files import folder_hash, write_json
from rlyard.tasks.loading import load_task
from rlyard.tasks.scorer import Scorer
from rlyard.tracking import packaging, registry, store
from rlyard.tracking.connection import TrackerError
from rlyard.tracking.earlier_versions import fits, protect_champion, take_over, was_left_by_rlyard
from rlyard.tracking.journal import Journal
from rlyard.tracking.workspace_name import FILE

pytestmark = pytest.mark.filterwarnings("ignore:.*type hint")
DIAL = '''
import gymnasium, numpy as np
from rlyard.agents.own import Learner

class Dial(gymnasium.Env):
    """One step, which pays the action. So random actions earn a half."""

    action_space = gymnasium.spaces.Box(0, 1, (1,))

    def __init__(self, size=1):
        self.observation_space = gymnasium.spaces.Box(0, 1, (size,))

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        return self.np_random.random(self.observation_space.shape, np.float32), {}

    def step(self, action):
        return self.reset()[0], float(action[0]), True, False, {}

class Constant(Learner):
    def __init__(self, level: float = 0.5):
        self.level = level

    def train(self, job):
        return {"level": np.array([self.level])}

    def load(self, weights):
        self.action = weights["level"]

    def reset(self, context):
        pass

    def act(self, observations, rewards):
        return np.tile(self.action, (len(observations), 1))
'''
RESULTS = ("data", "models", "results", "reports")


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """Returns a function that gives a workspace with these results. Each is made only once."""
    root, made = tmp_path_factory.mktemp("trained") / "workspace", {}
    create_workspace(root, "tiny")
    (root / "inputs/promotion_dial.py").write_text(DIAL)

    def results(level, size=1, episodes=30):
        if (key := (level, size, episodes)) not in made:
            values = {
                "tasks": ["dial"],
                "gymnasium.environments": {
                    "dial": {"id": "promotion_dial:Dial", "kwargs": {"size": size}}
                },
                "gymnasium.episodes": {"train": 2, "validation": episodes, "test": 2},
                "train_dt.enabled": False,
                "train.learners": ["constant"],
                "train.constant": {"algorithm": "promotion_dial:Constant", "level": level},
            }
            ParamsEdit(root, values).write()
            run_stages(root)
            made[key] = shutil.copytree(root, tmp_path_factory.mktemp("results") / "workspace")
        return made[key]

    return results


@pytest.fixture(scope="module", autouse=True)
def packing_once(tmp_path_factory):
    """Packing takes seconds, so a policy's model is copied after the first time."""
    save_model, packed = packaging.save_model, {}

    def save_once(policy, context, folder):
        if (key := folder_hash(policy)) not in packed:
            save_model(policy, context, first := tmp_path_factory.mktemp("packed") / "model")
            packed[key] = first
        shutil.copytree(packed[key], folder)

    with mock.patch.object(packaging, "save_model", save_once):
        yield


@pytest.fixture
def root(tmp_path, trained):
    return shutil.copytree(trained(0.8), tmp_path / "workspace")


@pytest.fixture
def night(root, trained):
    """Returns a function that puts new results into the workspace, and registers them."""

    def register(*settings, **more):
        for name in RESULTS:
            shutil.rmtree(root / name)
            shutil.copytree(trained(*settings, **more) / name, root / name)
        return " ".join(outcome.text for outcome in register_best(root, "c0ffee"))

    return register


def client_of(root):
    return MlflowClient(store.tracking_uri(root))


def aliases(root):
    model = client_of(root).get_registered_model(store.model_name(root, "dial"))
    return {name: int(version) for name, version in model.aliases.items()}


@contextlib.contextmanager
def as_a_consumer(root):
    mlflow.set_tracking_uri(store.tracking_uri(root))
    try:
        with contextlib.chdir(root):
            yield
    finally:
        before = os.environ.get("MLFLOW_TRACKING_URI", "")
        mlflow.set_tracking_uri(before if before.startswith("http") else None)


def served_action(root):
    with as_a_consumer(root):
        model = mlflow.pyfunc.load_model(f"models:/{store.model_name(root, 'dial')}@champion")
        return np.asarray(model.predict({"observations": np.zeros((1, 1)), "reset": True})).item()


def delete_all_runs(root, database):
    client = client_of(root)
    for run in client.search_runs([each.experiment_id for each in client.search_experiments()]):
        client.delete_run(run.info.run_id)
    with as_a_consumer(root):
        from mlflow.cli import gc

        stores = ["--backend-store-uri", database, "--tracking-uri", store.tracking_uri(root)]
        gc.main(stores, standalone_mode=False)


def test_only_a_clear_win_makes_a_champion_and_a_person_can_hold_it(root, night):
    with mock.patch.object(noise, "FEWEST_OTHER_PARTS", 31):
        assert "has no champion" in night(0.8) and aliases(root) == {"challenger": 1}
    assert "is the new champion" in night(0.8) and served_action(root) == pytest.approx(0.8)
    client_of(root).delete_registered_model_alias("rlyard-dial", "champion")
    assert "champion release" in night(0.8) and aliases(root) == {"challenger": 1}


@pytest.mark.system
def test_there_is_no_champion_until_a_policy_clearly_beats_random(root, night):
    text = night(0.1)
    assert "has no champion" in text and "no better than the baseline random" in text
    assert "rollback 1" in text and aliases(root) == {"challenger": 1}
    assert "is the new champion" in night(0.8)
    assert "is still the champion" in night(0.8)
    assert "no better than the baseline" in night(0.1)
    assert aliases(root) == {"champion": 2, "challenger": 1}
    assert served_action(root) == pytest.approx(0.8) and len(registry.versions(root)) == 2

    assert "version 1 is the champion" in run_command(root, "champion", "rollback", 1)
    assert "champion release" in night(0.8) and aliases(root)["champion"] == 1
    run_command(root, "champion", "release")
    assert "is still the champion" in night(0.1) and len(registry.versions(root)) == 2
    assert "is the new champion" in night(0.8) and aliases(root)["champion"] == 2


@pytest.mark.system
def test_with_too_little_data_nothing_is_promoted(root, night):
    assert "too little validation data" in night(0.9, episodes=3)
    assert aliases(root) == {"challenger": 1}


@pytest.mark.system
def test_a_person_s_move_stays_until_it_is_released(root, night):
    night(0.8), night(0.9)
    assert "version 1 is the champion" in run_command(root, "champion", "rollback")
    assert "No earlier champion" in run_command(root, "champion", "rollback", code=2)
    assert "no version 9" in run_command(root, "champion", "rollback", 9, code=2)
    assert "champion release" in night(0.9) and aliases(root)["champion"] == 1
    assert "champion: version 1, held" in run_command(root, "champion", "show")
    run_command(root, "champion", "release")
    assert "is the new champion" in night(0.9)

    client = client_of(root)
    client.delete_registered_model_alias("rlyard-dial", "champion")
    client.set_registered_model_alias("rlyard-dial", "challenger", 1)
    assert "deleted the alias" in night(0.9) and aliases(root) == {"challenger": 1}


@pytest.mark.system
def test_a_move_during_a_run_is_not_undone(root, night):
    night(0.1), night(0.8)
    set_challenger = MlflowClient.set_registered_model_alias

    def and_roll_back(client, name, alias, version):
        set_challenger(client, name, alias, version)
        set_challenger(client, name, "champion", 1)

    with mock.patch.object(MlflowClient, "set_registered_model_alias", and_roll_back):
        assert "new champion" not in night(0.9)
    assert "champion release" in night(0.9) and aliases(root)["champion"] == 1


@pytest.mark.system
def test_approval_is_needed_if_asked_for_or_if_the_champion_cannot_play(root, night):
    ParamsEdit(root, {"nightly.approval": True}).write()
    for is_news in (True, False):
        (outcome,) = register_best(root)
        assert outcome.needs_approval == is_news and aliases(root) == {"challenger": 1}
    assert "not 2" in run_command(root, "champion", "approve", 2, code=2)
    run_command(root, "champion", "approve")
    night(0.1)
    assert "No version" in run_command(root, "champion", "approve", code=2)

    ParamsEdit(root, {"nightly.approval": False}).write()
    assert "can't play today's task" in night(0.9, size=2) and aliases(root)["champion"] == 1
    run_command(root, "champion", "approve", 3)
    assert aliases(root)["champion"] == 3


class Killed(BaseException):
    pass


@contextlib.contextmanager
def killed_at_write(number):
    """Stop after this many of the calls that change the registry. Yields the calls so far."""
    calls = []

    def counted(method):
        def call(*arguments, **options):
            calls.append(method)
            if len(calls) > number:
                raise Killed
            return method(*arguments, **options)

        return call

    names = ("create_registered_model", "create_model_version", "set_registered_model_alias")
    names += ("set_registered_model_tag", "set_model_version_tag")
    patches = {name: counted(getattr(MlflowClient, name)) for name in names}
    with mock.patch.multiple(MlflowClient, **patches), contextlib.suppress(Killed):
        yield calls


@pytest.mark.system
@pytest.mark.parametrize("is_first", [True, False])
def test_a_kill_between_any_two_calls_is_made_good(root, night, tmp_path, is_first):
    (root / "mlruns").mkdir(exist_ok=True)
    is_first or night(0.8)
    before, best = shutil.copytree(root / "mlruns", tmp_path / "before"), 1 if is_first else 2
    for number in range(20):
        shutil.copytree(before, root / "mlruns", dirs_exist_ok=True)
        if is_first and number:
            with contextlib.suppress(mlflow.MlflowException):
                client_of(root).delete_registered_model("rlyard-dial")
        with killed_at_write(number) as calls:
            night(0.9)
        assert "person" not in night(0.9)
        assert aliases(root) == {"champion": best, "challenger": best}
        assert registry.Registry(root, "dial").champion().tags["was_champion"] == "true"
        if len(calls) <= number:
            break
    assert 8 < number < 19


def test_a_move_that_is_cut_off_is_not_taken_for_a_person_s(tmp_path):
    (model := registry.Registry(tmp_path, "dial")).claim()
    for _ in range(2):
        model.client.create_model_version(model.name, str(tmp_path))
    marks = model.aliases
    assert marks.move("champion", marks.get("champion"), "1")
    for number in range(5):
        before = marks.get("champion")
        with killed_at_write(number):
            marks.move("champion", before, other := str(3 - int(before.version)))
        assert marks.settle("champion") == (marks.get("champion").version == other) == (number > 1)
        assert not marks.get("champion").is_held
    before = marks.get("champion")
    model.client.delete_registered_model_alias(model.name, "champion")
    assert not marks.move("champion", before, "1") and marks.get("champion") == (None, True)


@pytest.mark.system
def test_a_version_leads_to_its_run_and_outlives_all_runs_and_a_move(root, night):
    facts = {"policy_hash": folder_hash(root / "models/dial/constant/seed-0"), "level": 0.8}
    Journal(root, "train", "night", facts, {}).end("FINISHED")  # Left by a dead tracker.
    night(0.8)
    (version,) = registry.versions(root)
    run = client_of(root).get_run(version.run_id)
    assert run.info.run_name == "train" and run.data.params["level"] == "0.8"
    assert version.tags["git_commit"] == run.data.tags["git_commit"] == "c0ffee"
    delete_all_runs(root, store.tracking_uri(root))
    moved = root.rename(root.with_name("moved"))
    run_command(moved, "champion", "show")
    assert served_action(moved) == pytest.approx(0.8)


def earlier_champion_loads(root, name="rlyard-district@champion"):
    with as_a_consumer(root):
        return bool(mlflow.pyfunc.load_model(f"models:/{name}").metadata.flavors)


@pytest.mark.system
def test_an_earlier_release_s_champion_is_packed_again_unless_it_is_held(root, night, trained):
    night(0.1)
    stored = next(STORED.glob("workspace/mlruns/artifacts/*/artifacts/model"))
    model = shutil.copytree(stored, root.parent / "model")
    policy = trained(0.8) / "models/dial/constant/seed-0"
    shutil.rmtree(model / "artifacts/seed-0")
    shutil.copytree(policy, model / "artifacts/seed-0")
    task = {"format_version": 1, "observation_shape": [1], "observation_names": []}
    write_json(model / "artifacts/task.json", task | {"action_names": []})
    client = client_of(root)
    client.delete_registered_model(name := "rlyard-dial")
    run = client.create_run("1").info.run_id
    client.log_artifacts(run, str(model), "model")
    client.create_registered_model(name)
    tags = {"agent": "constant", "policy_hash": folder_hash(policy), "validation_score": "0.8"}
    client.create_model_version(name, f"runs:/{run}/model", run, tags)
    client.set_registered_model_alias(name, "champion", "1")

    run_command(root, "champion", "rollback", 1)
    assert "packed" not in night(0.1) and aliases(root)["champion"] == 1
    run_command(root, "champion", "release")
    assert "Version 3 is version 1 packed to be served safely" in night(0.1)
    assert "is still the champion" in night(0.8) and len(registry.versions(root)) == 3
    with as_a_consumer(root), pytest.raises(ValueError, match="must be a finite number"):
        mlflow.pyfunc.load_model(f"models:/{name}@champion").predict(np.full((1, 1), np.nan))
    assert served_action(root) == pytest.approx(0.8)


def test_an_earlier_model_fits_only_the_columns_that_it_was_made_for():
    model = next(STORED.glob("workspace/mlruns/artifacts/*/artifacts/model"))
    context = context_of(load_task(STORED / "workspace/data/district/prepared"))
    other = replace(context, observation_names=context.observation_names[::-1])
    assert fits(model, context) and not fits(model, other)


@pytest.mark.system
def test_a_champion_is_packed_again_when_the_equipment_changes(root, night):
    night(0.8)
    with mock.patch.object(Scorer, "equipment_facts", return_value=["a larger battery"]):
        ParamsEdit(root, {"nightly.approval": True}).write()
        assert "packed for today's equipment" in night(0.1) and aliases(root)["champion"] == 1
        run_command(root, "champion", "approve", 3)
        assert "is still the champion" in night(0.8) and len(registry.versions(root)) == 3
    assert served_action(root) == pytest.approx(0.8)


def test_an_earlier_release_s_versions_outlive_their_runs(tmp_path):
    root = unpack_workspace(tmp_path / "study")
    assert "champion: version 1\n" in run_command(root, "champion", "show", "--task", "district")
    delete_all_runs(root, store.tracking_uri(root))
    assert earlier_champion_loads(root, "rlyard-district/1")


@pytest.mark.parametrize(
    ("history", "champion", "is_ours"),
    [("a5 a4", 2, True), ("a5 a4", 1, False), ("a4 a5", 1, True), ("a4 b5", 1, False)],
)
def test_an_unmarked_champion_is_held_unless_the_tags_explain_it(history, champion, is_ours):
    versions = [
        mock.Mock(version=number, tags={"task_hash": data, "validation_score": cost})
        for number, (data, cost) in enumerate(history.split(), 1)
    ]
    assert was_left_by_rlyard(versions[champion - 1], versions, True) == is_ours


def git(folder, *arguments):
    done = subprocess.run(["git", *arguments], cwd=folder, check=True, capture_output=True)
    return done.stdout.decode().strip()


def test_workspaces_keep_apart_in_a_shared_store(root, tmp_path, monkeypatch):
    registry.Registry(root, "dial")
    shared = shutil.copy(store.database(root), tmp_path / "shared.db")
    create_workspace(other := tmp_path / "other/workspace")
    git(tmp_path, "clone", root, "clone")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", store.tracking_uri(root))
    assert store.model_name(root, "dial") == "rlyard-dial"

    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{shared}")
    for name_of in (store.experiment_name, lambda each: store.model_name(each, "dial")):
        assert name_of(tmp_path / "clone") == name_of(root) != name_of(other)
    # An earlier release's workspaces have no stored name. One of these has runs in `rlyard`.
    (root / FILE).unlink(), (other / FILE).unlink()
    tags = {"rlyard.pipeline_run": "1", "mlflow.source.git.commit": git(root, "rev-parse", "HEAD")}
    run = client_of(root).create_run("1", tags=tags)
    assert store.model_name(root, "dial") == "rlyard-dial" != store.model_name(other, "dial")
    client_of(root).delete_run(run.info.run_id)
    assert store.experiment_name(root) == "rlyard" != store.experiment_name(other)

    ParamsEdit(other, {"nightly.name": "north"}).write()
    assert (store.experiment_name(other), store.model_name(other, "a")) == ("north", "north-a")
    monkeypatch.setenv("MLFLOW_EXPERIMENT_NAME", "team")
    assert (store.experiment_name(other), store.model_name(other, "a")) == ("team", "north-a")


def test_a_dead_tracker_is_named_without_its_password(root, night, monkeypatch):
    for name in ("MLFLOW_TRACKING_USERNAME", "MLFLOW_TRACKING_PASSWORD"):
        monkeypatch.setenv(name, "")
    with socket.socket() as closed:  # It has a port, but doesn't listen.
        closed.bind(("127.0.0.1", 0))
        port = closed.getsockname()[1]
        monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://me:hunter22@127.0.0.1:{port}")
        with pytest.raises(TrackerError, match=r"does not answer.*next run") as failure:
            night(0.8)
    assert "hunter22" not in str(failure.value)


@pytest.fixture
def server(tmp_path, monkeypatch):
    """Yields the database of an MLflow server that asks for a password and proxies artifacts."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = str(listener.getsockname()[1])
    (folder := tmp_path / "server").mkdir()
    database, address = f"sqlite:///{folder}/mlflow.db", f"http://127.0.0.1:{port}"
    (folder / "accounts.ini").write_text(
        f"[mlflow]\ndatabase_uri = sqlite:///{folder}/accounts.db\n"
        "default_permission = NO_PERMISSIONS\nadmin_username = me\nadmin_password = a-long-password"
    )
    command = ["env", f"MLFLOW_AUTH_CONFIG_PATH={folder}/accounts.ini"]
    command += ["MLFLOW_FLASK_SERVER_SECRET_KEY=key", "MLFLOW_SERVER_ENABLE_JOB_EXECUTION=false"]
    command += [sys.executable, "-m", "mlflow", "server", "--app-name", "basic-auth"]
    command += ["--backend-store-uri", database, "--port", port, "--workers", "1"]

    def is_up():
        with contextlib.suppress(httpx.TransportError):
            return httpx.get(f"{address}/health", trust_env=False).is_success

    with started(folder, *command) as process:
        wait_until(is_up, process)
        monkeypatch.setenv("MLFLOW_TRACKING_URI", address)
        monkeypatch.setenv("MLFLOW_TRACKING_USERNAME", "me")
        monkeypatch.setenv("MLFLOW_TRACKING_PASSWORD", "a-long-password")
        yield database


@pytest.mark.system
def test_new_and_earlier_versions_outlive_their_runs_on_a_server(
    root, night, server, tmp_path, monkeypatch
):
    night(0.8), night(0.9)
    run_command(root, "champion", "rollback")
    # A version as an earlier release registered it.
    old = unpack_workspace(tmp_path / "old")
    (old / "params.yaml").write_text("nightly: {name: rlyard}")
    client, stored = client_of(old), next(old.glob("mlruns/artifacts/*/artifacts/model"))
    run = client.create_run(client.create_experiment("rlyard")).info.run_id
    client.log_artifacts(run, str(stored), "model")
    client.create_registered_model(name := "rlyard-district")
    tags = {"policy_hash": "1", "validation_score": "1"}
    client.create_model_version(name, f"runs:/{run}/model", run, tags)
    client.set_registered_model_alias(name, "champion", "1")
    take_over(earlier := registry.Registry(old, "district"), lower_is_better=True)
    assert "is a copy" in protect_champion(earlier) and protect_champion(earlier) is None

    delete_all_runs(root, server)
    assert not list(tmp_path.glob(f"server/mlartifacts/*/{run}/artifacts/*"))
    assert served_action(root) == pytest.approx(0.8) and earlier_champion_loads(old)
    assert "champion release" in night(0.9) and len(registry.versions(root)) == 2
    monkeypatch.setenv("MLFLOW_TRACKING_PASSWORD", "a-wrong-password")
    assert "MLFLOW_TRACKING_PASSWORD" in run_command(root, "champion", "show", code=2)
