"""Files that an earlier release stored. Never rewrite them: add a folder for a new version."""

import json
import re
import shutil
from pathlib import Path

import pytest
from commands import call
from toys import Match, match_data, tiny_dreamer

import rlyard
from rlyard.agents.dreamer import standalone as dreamer
from rlyard.agents.dt.config import DecisionTransformerConfig
from rlyard.agents.dt.training import SteppedTrainer
from rlyard.data.storage import load_dataset
from rlyard.migrations.params import upgrade_params
from rlyard.pipeline.dvc.graph import stages_to_run
from rlyard.pipeline.params.file import ParamsEdit, missing_blocks, read_params
from rlyard.pipeline.params.task_learners import learners_of
from rlyard.pipeline.workspace import create_workspace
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
    trainer = SteppedTrainer(
        match_data(episodes=2), DecisionTransformerConfig(**config), device="cpu"
    )
    trainer.restore(STORED / "dt-checkpoint.safetensors")
    trainer.update()
    assert trainer.position == 5

    folder = shutil.copytree(STORED / "dreamer-run", tmp_path / "run")
    config = tiny_dreamer(steps=18, encoder={"mlp_layers": [4]}, decoder={"mlp_layers": [4]})
    assert dreamer.train(GymBatch(Match), config, folder, device="cpu").env_steps == 12 + 18


def test_params_from_before_train_marl_can_switch_it_on(tmp_path):
    create_workspace(tmp_path)
    shutil.copy(STORED / "params-with-mbmpo.yaml", tmp_path / "params.yaml")
    assert list(upgrade_params(tmp_path))
    learners = learners_of(read_params(tmp_path), "district")
    assert {each.name for each in learners if each.is_trained} == {
        "hourly_rule",
        "dt",
        "dreamer",
        "mbmpo",
    }
    ParamsEdit(tmp_path, missing_blocks(tmp_path) | {"train_marl.tasks": ["netdefence"]}).write()
    call(tmp_path, "dvc", "repro", "prepare_marl")
    assert "cross_play@netdefence" in stages_to_run(tmp_path)


def test_every_import_that_the_docs_have_shown_works():
    lines = (Path(__file__).parent / "documented_imports.txt").read_text().splitlines()[1:]
    assert len(lines) > 30
    for line in lines:
        try:
            exec(line, {})
        except ModuleNotFoundError as error:  # These packages are in a side environment alone.
            assert error.name in ("tensorflow", "tf_agents"), line
            _, module, _, *names = line.replace(",", "").split()
            source = (PACKAGE.parent / f"{module.replace('.', '/')}.py").read_text()
            assert all(re.search(rf"\b{name}\b", source) for name in names), line
