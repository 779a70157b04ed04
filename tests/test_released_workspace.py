"""A workspace that an earlier release made, with its own stages, and all that it stored."""

import json
import shutil
from pathlib import Path

import numpy as np
import optuna
import pytest
from commands import call
from made_up import write_district
from released_2 import link_library
from toys import Drift, tiny_mbmpo

import rlyard
from rlyard.agents.apg.config import APGConfig
from rlyard.agents.apg.training import APG
from rlyard.agents.marl.config import RLlibConfig
from rlyard.agents.marl.rllib.training import train as train_on_rllib
from rlyard.agents.mbmpo.training import MBMPO
from rlyard.evaluation.leaderboard import print_tables
from rlyard.migrations.old_scripts import KNOWN_FILES
from rlyard.migrations.workspace import upgrade_workspace
from rlyard.pipeline.dvc.repository import open_repo
from rlyard.pipeline.tuning import search as tuning
from rlyard.pipeline.workspace import create_workspace
from rlyard.system.files import check_version
from rlyard.tasks.district.scoring import play_as_trained
from rlyard.tasks.district.task import DistrictTask

STORED = Path(__file__).parent / "released/1"
OUTPUTS, WORKSPACE = STORED / "outputs", STORED / "workspace"
ACTIONS = json.loads((STORED / "district-actions.json").read_text())
LEADERBOARD = json.loads((OUTPUTS / "reports/leaderboard.json").read_text())
TASK = DistrictTask.load(OUTPUTS / "data/district/prepared")


def stored_score(agent, split):
    return next(r["score"] for r in LEADERBOARD if (r["agent"], r["split"]) == (agent, split))


def released_workspace(root, release="1"):
    """Make the workspace that `rlyard init` made in a release, with its link, all committed."""
    create_workspace(root)
    stored = STORED.with_name(release) / "workspace"
    for folder in ("stages", "flows", "presets"):
        shutil.rmtree(root / folder)
        shutil.copytree(stored / folder, root / folder)
    for name in ("dvc.yaml", "params.yaml", "prefect.yaml"):
        shutil.copyfile(stored / name, root / name)
    for folder in ("controllers", "inputs"):
        if (stored / folder).exists():
            shutil.copytree(stored / folder, root / folder, dirs_exist_ok=True)
    link_library(root)
    call(root, "git", "add", "--all")
    call(root, "git", "-c", "user.name=A", "-c", "user.email=a@localhost", "commit", "-m", "Old")
    return root


@pytest.mark.parametrize("folder", ACTIONS)
def test_a_policy_of_each_kind_acts_as_it_did(folder, monkeypatch):
    monkeypatch.chdir(WORKSPACE / "controllers")  # For the user's own algorithm.
    actions = play_as_trained(TASK.make_env("test"), rlyard.load_policy(STORED / folder)).actions
    assert actions[::4].ravel().tolist() == pytest.approx(ACTIONS[folder], abs=1e-4)


@pytest.mark.parametrize("agent", ["dt", "mbmpo"])
def test_an_onnx_file_gets_its_score_with_today_s_example(agent):
    example = Path(__file__).parents[1] / "examples/control_with_onnx.py"
    printed = call(STORED, "python", example, f"onnx/{agent}.onnx", TASK.folder / "test")
    assert json.loads(printed)["score"] == pytest.approx(stored_score(agent, "test"), abs=1e-5)


def test_a_study_opens_with_its_trials(tmp_path):
    storage = f"sqlite:///{shutil.copy(STORED / 'studies.db', tmp_path)}"
    (name,) = optuna.get_all_study_names(storage)
    study = optuna.load_study(study_name=name, storage=storage)
    check_version(study.user_attrs, tuning.FORMAT_VERSION, tmp_path)
    assert len(study.trials) == 2 and study.best_params == {"spread": 0.6}
    assert study.best_value == pytest.approx(stored_score("mpc", "validation"))


def test_a_leaderboard_prints(capsys):
    print_tables(LEADERBOARD)
    assert f"{stored_score('mpc', 'test'):.3f}" in capsys.readouterr().out


def test_apg_goes_on_from_its_checkpoint(tmp_path):
    config = APGConfig(width=6, head_width=6, updates=4, log_every=2, batch_size=8)
    file, steps = Path(shutil.copy(STORED / "checkpoints/apg.safetensors", tmp_path)), []
    learner = APG(TASK.make_env("train"), config, device="cpu")
    learner.train(log=lambda step, metrics: steps.append(step), checkpoint=file)
    assert steps == [4]


def test_mbmpo_goes_on_from_its_checkpoint(tmp_path):
    ensemble = {"width": 4, "max_updates": 5}
    config = tiny_mbmpo(steps=20, width=4, meta_steps=1, warm_up=1, ensemble=ensemble)
    file, steps = shutil.copy(STORED / "checkpoints/mbmpo.safetensors", tmp_path), []
    learner = MBMPO(Drift(), config, device="cpu")
    learner.train(lambda step, metrics: steps.append(step), file)
    assert steps == [40] and len(learner.data.rewards) == 40


@pytest.mark.xdist_group("ray")
def test_rllib_goes_on_from_its_checkpoint(tmp_path):
    sizes = {"iterations": 2, "environments": 1, "steps": 24, "width": 4, "layers": 1}
    config = RLlibConfig(algorithm="ippo", observations=("hour", "solar_generation"), **sizes)
    file, steps = shutil.copy(STORED / "checkpoints/ippo.safetensors", tmp_path), []
    train_on_rllib(
        TASK.env_maker("train"),
        config,
        device="cpu",
        log=lambda step, metrics: steps.append(step),
        checkpoint=file,
    )
    assert steps == [3 * 24 * 3]  # A first sample and two iterations, of three buildings.


def test_an_editor_s_swap_file_is_no_dependency_after_an_upgrade(tmp_path):
    root = released_workspace(tmp_path / "old")
    first = next(iter(json.loads(KNOWN_FILES.read_text())[".dvcignore"].values()))
    (root / ".dvcignore").write_text(f"{first}mine.log")
    assert list(upgrade_workspace(root))
    assert (root / ".dvcignore").read_text().count("*~") == 1
    with open_repo(root) as repo:
        for file in ("controllers/.mine.py.swp", "inputs/mine.log"):
            assert repo.dvcignore.is_ignored_file(str(root / file))


@pytest.mark.system
def test_a_released_workspace_is_upgraded_and_runs(tmp_path):
    root = released_workspace(tmp_path / "old")
    call(root, "rlyard", "run", "--preset", "tiny", "-S", "evaluate.referee=false")
    rows = json.loads((root / "reports/leaderboard.json").read_text())
    assert {"dt", "hourly_rule", "oracle"} < {row["agent"] for row in rows}
    assert call(root, "dvc", "status").split() == ["configure:", "always", "changed"]


@pytest.mark.system
def test_every_learner_runs_in_an_upgraded_workspace_under_plain_dvc(tmp_path):
    root = released_workspace(tmp_path / "old")
    write_district(root / "inputs/district", days=10)
    shutil.copy(OUTPUTS / "params.yaml", root)
    call(root, "rlyard", "upgrade")
    call(root, "dvc", "repro")
    rows = json.loads((root / "reports/leaderboard.json").read_text())
    assert {row["agent"] for row in rows} == {row["agent"] for row in LEADERBOARD}
    for row in rows:
        assert np.isfinite(row["score"])
        stored = stored_score(row["agent"], row["split"])
        if row["agent"] == "oracle":  # It finds a better plan than that release's did.
            assert row["score"] <= stored
        elif not row["seeds"]:
            assert row["score"] == pytest.approx(stored, abs=1e-4)
