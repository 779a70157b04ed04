"""Files that an earlier release stored. Never rewrite them: add a folder for a new version."""

import importlib
import inspect
import json
import re
import shutil
from pathlib import Path

import pytest
from commands import call
from rlyard.pipeline.launch import ready_params
from rlyard.pipeline.params_file import ParamsEdit, missing_blocks, read_params
from toys import Match, match_data, tiny_dreamer

import rlyard
from rlyard.agents.dreamer import training as dreamer
from rlyard.agents.dt.config import DecisionTransformerConfig
from rlyard.agents.dt.training import Trainer
from rlyard.data.storage import load_dataset
from rlyard.pipeline.dvc.graph import stages_to_run
from rlyard.pipeline.workspace import create_workspace
from rlyard.system.errors import UserError
from rlyard.system.locations import PACKAGE
from rlyard.tasks.gymnasium.env import GymBatch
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
    create_workspace(root := tmp_path / "study")
    shutil.copytree(STORED / "workspace", root, dirs_exist_ok=True)
    shutil.copy(STORED / "params.yaml", root)
    before = read_params(root)
    assert before.learners == ["dt", "dreamer"]
    (edit := ready_params(root)).write()
    assert edit.changed["train_mbmpo.enabled"] is edit.changed["train_apg.enabled"] is False
    assert read_params(root) == before and not missing_blocks(root)
    assert "train_mbmpo@district-0" in call(root, "dvc", "status")

    for setting in ({"per_task.district.train_dt.width": 8}, {"train_dt.enabled": False}):
        with pytest.raises(UserError, match=r"stages are from an earlier release.*rlyard upgrade"):
            ready_params(root, setting)


def test_every_public_name_of_the_release_can_be_imported():
    names, missing = json.loads((STORED / "names.json").read_text()), []
    for module, own in names.items():
        try:
            found = importlib.import_module(module)
        except ModuleNotFoundError as error:  # What runs in a side environment needs its packages.
            assert error.name in ("tensorflow", "tf_agents", "citylearn")
        else:
            values = {name: getattr(found, name, found) for name in own}
            missing += [f"{module}.{name}" for name in own if inspect.ismodule(values[name])]
    assert len(names) > 200 and not missing


def test_every_path_that_the_release_s_dvc_yaml_names_is_there():
    paths = set(re.findall(r"src/rlyard/(\S+)", (STORED / "workspace/dvc.yaml").read_text()))
    assert len(paths) > 20 and not [path for path in paths if not (PACKAGE / path).exists()]
