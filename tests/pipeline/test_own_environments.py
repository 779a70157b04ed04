"""Users' own environments in the real pipeline: a Gymnasium one, and a ParallelEnv."""

import csv
import json
import shutil

import pytest
import team_toys
import vector_toys
from commands import call
from in_process import run_stages
from without_servers import run_without_servers

from rlyard.data.storage import load_dataset
from rlyard.pipeline.dvc.graph import plan_run, stages_to_run
from rlyard.pipeline.params.file import ParamsEdit
from rlyard.pipeline.running.launch import ready_params
from rlyard.pipeline.workspace import create_workspace
from rlyard.tasks.gymnasium.task import prepare

pytestmark = pytest.mark.xdist_group("own")

OWN = """
import gymnasium

class Corridor(gymnasium.Env):
    observation_space, action_space = gymnasium.spaces.Discrete(4), gymnasium.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        self.place = 0
        return 0, {}

    def step(self, action):
        self.place = min(self.place + action, 3)
        return self.place, float(self.place == 3), False, False, {}
"""
SETTINGS = {
    "tasks": ["corridor"],
    "compute.device": "cpu",
    "gymnasium.environments.corridor": "own:Corridor",
    "gymnasium.episodes": {"train": 2, "validation": 2, "test": 3},
    "gymnasium.time_limit": 12,
    "collect.episodes": 4,
    "collect.mix.random.weight": 1,
    "train_world_model.enabled": True,
    "train_world_model.observations": None,
    "train_mbmpo.enabled": True,
    "train_marl.tasks": ["crew"],
    "train_marl.crew": {"environment": "team_toys:Crew"} | team_toys.CREW,
}


def run_workspace(root, settings):
    create_workspace(root, "tiny")
    (root / "inputs/own.py").write_text(OWN)
    shutil.copy(team_toys.__file__, root / "inputs")
    ParamsEdit(root, SETTINGS).write()
    ParamsEdit(root, settings).write()
    run_without_servers(root)
    return root


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return run_workspace(tmp_path_factory.mktemp("own"), {})


def ranking(root, task):
    rows = json.loads((root / "reports/leaderboard.json").read_text())
    return {r["agent"]: r for r in rows if (r["task"], r["split"]) == (task, "validation")}


def test_a_gymnasium_task_is_ranked_by_return_and_steps_include_the_offline_ones(root):
    own = ranking(root, "corridor")
    scores = [row["score"] for row in own.values()]
    assert scores == sorted(scores, reverse=True) and set(own) == {
        "random",
        "dt",
        "dreamer",
        "mbmpo",
    }
    assert own["dreamer"]["env_steps"] == own["mbmpo"]["env_steps"] == 4 * 12 + 200
    assert own["dt"]["env_steps"] == 4 * 12
    page = (root / "reports/report.html").read_text()
    assert page.count("The test split is one episode, which training has seen") == 1


def test_a_vector_in_params_trains_a_recurrent_teacher_that_is_recorded(tmp_path, monkeypatch):
    create_workspace(tmp_path, "control")
    monkeypatch.chdir(tmp_path)
    shutil.copy(vector_toys.__file__, tmp_path / "inputs/slots.py")
    values = {"tasks": ["cues"], "gymnasium.environments.cues": "slots:Arrays", "seeds": [0]}
    values |= {"gymnasium.episodes": {"train": 2, "validation": 4, "test": 4}}
    values |= {"train.ppo.steps": 512, "train.ppo.environments": 8, "train.ppo.recurrent": True}
    values |= {"train.ppo.rollout_steps": 32, "train.ppo.validations": 2, "collect.episodes": 8}
    ready_params(tmp_path, values).write()
    run_stages(tmp_path, "collect")
    stored = json.loads((tmp_path / "data/cues/prepared/task.json").read_text())
    assert stored["vector"] == "arrays" and stored["action_mask"]
    policy = json.loads((tmp_path / "models/cues/ppo/seed-0/config.json").read_text())
    assert policy["recurrent"]
    episodes = load_dataset(tmp_path / "data/cues/offline").episodes
    assert len(episodes) == 8 and "expert" in {each.source for each in episodes}
    for each in episodes:  # Its clock counts the steps, so none is a restart's.
        assert each.observations[:, 0].tolist() == list(range(len(each) + 1))


def test_an_id_that_a_module_in_the_workspace_s_root_registers_is_watched(tmp_path, monkeypatch):
    create_workspace(tmp_path, "control")
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "halls.py").write_text(OWN + "gymnasium.register('Hall-v0', Corridor)")
    hall = {"tasks": ["hall"], "gymnasium.environments.hall": "halls:Hall-v0"}
    edit = ready_params(tmp_path, hall | {"gymnasium.time_limit": 12})
    prepare("hall", edit.params.gymnasium, tmp_path / "task")
    assert json.loads((tmp_path / "task/task.json").read_text())["code"]
    assert [link.resolve().name for link in tmp_path.glob("inputs/.linked/*.link")] == ["halls.py"]


@pytest.mark.parametrize("file", ["inputs/own.py", "inputs/team_toys.py"])
def test_an_edit_to_an_environment_makes_stale_only_the_stages_that_loaded_it(copy, file):
    assert not stages_to_run(copy)
    (copy / "inputs/unused.py").write_text("GAIN = 2")
    with (copy / file).open("a") as source:
        source.write("# Edited.")
    stale = {
        name
        for name, each in plan_run(copy).with_work().items()
        if f"{file} has changed" in each.reasons
    }
    playing = ["collect@corridor", "evaluate@corridor", "train_dt@corridor-0"]
    playing += ["train_world_model@corridor-0", "train_mbmpo@corridor-0"]
    crew = ["train_marl@crew-0", "cross_play@crew"]
    assert stale == set(playing if file == "inputs/own.py" else crew)


def assert_the_crew_has_learned(root, algorithm):
    own = ranking(root, "crew")
    assert (
        list(own) == [algorithm, "random"] and own[algorithm]["score"] > 3 > own["random"]["score"]
    )
    with (root / "results/crew/cross_play/table.csv").open() as file:
        means = {(row["learned"], row["agent"]): float(row["mean"]) for row in csv.DictReader(file)}
    assert means["all", "late"] == means["only late", "late"] == 8 > means["only early", "late"]


def test_a_parallel_env_trains_on_rllib(root):
    assert_the_crew_has_learned(root, "mappo")


@pytest.mark.system
@pytest.mark.parametrize("setting", [{"backend": "tf-agents"}, {"env_runners": 1}])
def test_a_parallel_env_trains_in_other_processes_with_no_other_task(tmp_path, setting):
    settings = {f"train_marl.crew.{k}": v for k, v in (setting | {"algorithm": "ippo"}).items()}
    assert_the_crew_has_learned(run_workspace(tmp_path, settings | {"tasks": []}), "ippo")


@pytest.fixture
def copy(tmp_path, root):
    return shutil.copytree(root, tmp_path / "copy", symlinks=True)


@pytest.mark.system
def test_a_task_whose_actions_mbmpo_refuses_goes_on_without_it(copy):
    grid = OWN.replace("Discrete(2)", "Box(0, 1, (2, 2))").replace("+ action", "+ 1")
    (copy / "inputs/own.py").write_text(grid)
    ParamsEdit(copy, {"evaluate.learners": ["mbmpo"]}).write()
    call(copy, "dvc", "repro", "train_mbmpo@corridor-0")
    call(copy, "dvc", "repro", "--single-item", "evaluate@corridor")
    records = json.loads((copy / "results/corridor/evaluation.json").read_text())
    assert {record["agent"] for record in records} == {"random"}


@pytest.mark.system
def test_a_change_to_one_s_own_code_reruns_its_task_but_not_the_others(copy):
    ParamsEdit(copy, {"train_marl.tasks": ["crew", "netdefence"]}).write()
    call(copy, "dvc", "repro", "prepare_marl@netdefence")
    game = (copy / "data/netdefence/marl/task.json").read_text()
    (copy / "inputs/own.py").write_text(OWN.replace("== 3", "== 2"))
    call(copy, "dvc", "repro", "prepare", "prepare_marl")  # Every task watches inputs/.
    stale = stages_to_run(copy)
    assert "collect@corridor" in stale and "train_marl@crew-0" not in stale
    assert (copy / "data/netdefence/marl/task.json").read_text() == game
