"""Files that an earlier release stored. Never rewrite them: add a folder for a new version."""

import json
import shutil
from pathlib import Path

import pytest
from commands import call
from toys import Match, match_data, tiny_dreamer

import rlyard
from rlyard.agents.dreamer import training as dreamer
from rlyard.agents.dt.config import DecisionTransformerConfig
from rlyard.agents.dt.training import Trainer
from rlyard.data.storage import load_dataset
from rlyard.pipeline.graph import stages_to_run
from rlyard.pipeline.launch import ready_params
from rlyard.pipeline.params_file import ParamsEdit, missing_blocks, read_params
from rlyard.pipeline.workspace import create_workspace
from rlyard.system.errors import UserError
from rlyard.tasks.gymnasium import GymBatch
from rlyard.tasks.rollout import play

STORED = Path(__file__).parent / "released/1"


@pytest.mark.parametrize("agent", ["dt", "dreamer"])
def test_a_policy_acts_as_it_did(agent):
    actions = play(GymBatch(Match), rlyard.load_policy(STORED / agent)).actions.ravel()
    expected = json.loads((STORED / "actions.json").read_text())[agent]
    assert actions.tolist() == pytest.approx(expected, abs=2e-5)


def test_a_data_set_opens_whole():
    stored, made = load_dataset(STORED / "offline"), match_data(episodes=2)
    for field in ("observations", "actions", "rewards"):
        for own, expected in zip(stored.episodes, made.episodes, strict=True):
            assert getattr(own, field).tolist() == getattr(expected, field).tolist()


def test_training_goes_on_from_a_checkpoint(tmp_path):
    config = json.loads((STORED / "dt/config.json").read_text())["model"]
    trainer = Trainer(match_data(episodes=2), DecisionTransformerConfig(**config), device="cpu")
    trainer.restore(STORED / "dt-checkpoint.safetensors")
    trainer.update()
    assert trainer.updates == 5

    folder = shutil.copytree(STORED / "dreamer-run", tmp_path / "run")
    config = tiny_dreamer(steps=18, encoder={"mlp_layers": [4]}, decoder={"mlp_layers": [4]})
    assert dreamer.train(GymBatch(Match), config, folder, device="cpu").env_steps == 12 + 18


def test_params_from_before_train_marl_can_switch_it_on(tmp_path):
    create_workspace(tmp_path)
    shutil.copy(STORED / "params-with-mbmpo.yaml", tmp_path / "params.yaml")
    assert read_params(tmp_path).learners == ["dt", "dreamer", "mbmpo"]
    ParamsEdit(tmp_path, missing_blocks(tmp_path) | {"train_marl.tasks": ["netdefence"]}).write()
    call(tmp_path, "dvc", "repro", "prepare_marl")
    assert "cross_play@netdefence" in stages_to_run(tmp_path)


def test_params_get_a_block_that_switches_off_each_newer_stage(tmp_path):
    root = tmp_path / "study"
    create_workspace(root)
    shutil.copy(STORED / "params.yaml", root)
    before = read_params(root)
    assert before.learners == ["dt", "dreamer"]
    (edit := ready_params(root)).write()
    assert edit.changed["train_mbmpo.enabled"] is edit.changed["train_apg.enabled"] is False
    assert read_params(root) == before and not missing_blocks(root)
    assert "train_mbmpo@district-0" in call(root, "dvc", "status")

    shutil.copy(STORED / "params.yaml", root)
    newer = ("train_mbmpo", "train_marl", "cross_play", "best_response", "train_own")
    for stage in (*newer, "fit_mpc", "train_apg"):
        (root / f"stages/{stage}.py").unlink()  # As in a workspace that the release made.
    assert not missing_blocks(root)
    for setting in ({"train_apg.updates": 9}, {"collect.mix.mpc": {"policy": "mpc"}}):
        with pytest.raises(UserError, match="stages are from an earlier release"):
            ready_params(root, setting)
