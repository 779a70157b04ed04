"""The stages' bodies, their declarations and their typed settings."""

import ast
import datetime
import re
import subprocess
import sys

import pytest
from in_process import run_stages
from ruamel.yaml import YAML

from rlyard.pipeline.params.file import ParamsEdit, read_params
from rlyard.pipeline.params.settings_file import StageSettings
from rlyard.pipeline.params.stage_kinds import stage_kinds
from rlyard.pipeline.params.typed_settings import TrainSettings
from rlyard.pipeline.paths import SETTINGS
from rlyard.pipeline.resources import is_training, processes_of, usual_seconds
from rlyard.pipeline.workspace import create_workspace
from rlyard.stages.entry import load_body
from rlyard.system.errors import UserError
from rlyard.system.files import read_json
from rlyard.system.locations import PACKAGE, template_folder

NAMES = ["configure", *stage_kinds()]
SMALL_STUDY = {
    "tasks": ["Pendulum-v1"],
    "gymnasium.episodes": {"train": 2, "validation": 2, "test": 2},
    "gymnasium.time_limit": 10,
    "gymnasium.workers": False,
    "collect.episodes": 3,
    "train_dt.updates": 3,
    "train_dt.width": 8,
}


def test_each_entry_point_imports_one_name_and_calls_its_body():
    scripts = {file.stem: file for file in (template_folder() / "stages").glob("*.py")}
    assert scripts.keys() == set(NAMES)
    for name, file in scripts.items():
        _, imported, call = ast.parse(file.read_text()).body
        assert len(imported.names) == 1 and ast.unparse(call) == f"main('{name}')"


@pytest.mark.parametrize("name", stage_kinds())
def test_a_body_takes_the_settings_that_its_stage_declares(name):
    assert load_body(name)[1] is stage_kinds()[name].Settings


def test_a_body_imports_no_other_body_and_not_the_schema():
    code = "import sys, rlyard.stages.solve_oracle; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert loaded & {f"rlyard.stages.{name}" for name in NAMES} == {"rlyard.stages.solve_oracle"}
    assert not loaded & {"rlyard.pipeline.params.schema", "rlyard.agents.registry", "torch"}


def test_the_pipeline_names_no_multi_agent_stage_and_no_game():
    words = re.compile("marl|mappo|netdefence|cross_play|best_response|TEAM")
    files = list((PACKAGE / "pipeline").rglob("*.py"))
    assert files and not [file.name for file in files if words.search(file.read_text())]


def test_the_multi_agent_stages_declare_what_they_need():
    own = {"environment": "mine:make", "env_runners": 3}
    values = {"train_marl.tasks": ["district", "netdefence", "mine"], "train_marl.mine": own}
    params = ParamsEdit(template_folder(), values | {"train_marl.district.learners": 2}).params
    assert params.all_tasks == ["district", "netdefence", "mine"]
    needs = [processes_of(params, f"train_marl@{task}-0") for task in params.all_tasks]
    assert needs == [(0, 2), (0, 0), (3, 0)]
    assert is_training("best_response@red-0") and not is_training("cross_play@netdefence")
    assert usual_seconds("best_response@red-0") > usual_seconds("cross_play@netdefence")


def test_the_game_supplies_its_own_settings_for_self_play():
    config = type(read_params(template_folder()).train_marl.netdefence)
    assert config().layers == 3 and config().informed_critic
    with pytest.raises(UserError, match="layers is 0, but should be at least 1"):
        config.parse({"layers": 0}, "params.yaml")


@pytest.mark.parametrize("value", [1e-5, "no", "ü😀", {1: "a"}, datetime.date(2020, 1, 2), 1e999])
def test_a_settings_file_keeps_the_user_s_values(value, tmp_path):
    own = {"block_key": "train.mine", "folder": "mine", "learns_from": ()}
    settings = TrainSettings(params={"train.mine": {"key": value}}, code={"a.py": "0"}, **own)
    (file := tmp_path / "mine.yaml").write_text(settings.as_text(), encoding="utf-8")
    assert TrainSettings.of(StageSettings.read(file)) == settings
    assert YAML(typ="safe", pure=True).load(file)["code"] == {"a.py": "0"}


def test_an_earlier_release_s_settings_can_be_read_but_not_run(tmp_path):
    (file := tmp_path / "dt.yaml").write_text(
        "format_version: 1\nparams: {train_dt: {width: 4}}\nfacts: {folder: dt}\n"
    )
    assert StageSettings.read(file).by_dotted_key() == {"train_dt.width": 4}
    with pytest.raises(UserError, match="rlyard run"):
        TrainSettings.of(StageSettings.read(file))


def test_the_bodies_rank_a_learner_and_accept_what_skipped_stages_leave(tmp_path):
    create_workspace(root := tmp_path / "study", "tiny")
    ParamsEdit(root, SMALL_STUDY).write()
    logs = run_stages(root)
    groups = [name.partition("@")[0] for name in logs]
    assert groups == ["configure", "prepare", "collect", "train_dt", "evaluate", "report"]
    assert StageSettings.read(root / SETTINGS / "Pendulum-v1/select_teachers.yaml").skip
    rows = read_json(root / "reports/leaderboard.json")
    assert {row["agent"] for row in rows} == {"random", "dt"}
    assert all(row["citylearn_score"] is None for row in rows)
    assert "policy" in logs["train_dt@Pendulum-v1-0"].artifacts

    ParamsEdit(root, {"train_dt.enabled": False}).write()
    assert "collect@Pendulum-v1" not in run_stages(root)
    assert {row["agent"] for row in read_json(root / "reports/leaderboard.json")} == {"random"}


@pytest.mark.xdist_group("ray")
def test_the_multi_agent_bodies_train_and_rank_the_user_s_environment(tmp_path):
    create_workspace(root := tmp_path / "study", "tiny")
    sizes = {"iterations": 1, "environments": 1, "steps": 8, "width": 4, "minibatches": 1}
    values = {"tasks": [], "train_marl.tasks": ["crew"], "cross_play.own_episodes": 2}
    values["train_marl.crew"] = {"environment": "team_toys:Crew"} | sizes
    ParamsEdit(root, values).write()
    assert "policy" in run_stages(root)["train_marl@crew-0"].artifacts
    rows = {row["agent"]: row for row in read_json(root / "reports/leaderboard.json")}
    assert rows.keys() == {"mappo", "random"} and rows["mappo"]["env_steps"] > 0
