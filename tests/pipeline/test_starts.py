"""`starts_from` in a workspace: what is refused, what retrains, and what the leaderboard counts."""

import contextlib
import json
import shutil

import pytest
import toys
from in_process import run_command, run_stages
from toys import match_data
from without_servers import run_without_servers

import rlyard
from rlyard.learning.policy_folders import policy_folder
from rlyard.pipeline.dvc.graph import stages_to_run
from rlyard.pipeline.params.file import ParamsEdit, read_params
from rlyard.pipeline.params.settings_file import settings_path
from rlyard.pipeline.params.stage_settings import all_settings
from rlyard.pipeline.params.starts import keep_copies
from rlyard.pipeline.running.launch import ready_params
from rlyard.pipeline.workspace import create_workspace
from rlyard.system.errors import UserError
from rlyard.tasks.gymnasium.config import GymnasiumConfig
from rlyard.tasks.gymnasium.task import GymnasiumTask
from rlyard.tracking.registry import POLICY_HASH, Registry

FEW = {"train": 2, "validation": 3, "test": 3}
STUDY = {
    **{f"{stage}.enabled": False for stage in ("train_dt", "train_world_model", "train_mbmpo")},
    **{"tasks": ["match"], "train_marl.tasks": [], "gymnasium.episodes": FEW},
    "gymnasium.environments": {"match": "toys:Match"},
    "collect.episodes": 4,
    "train.learners": ["ppo"],
    "train.ppo": {"steps": 64, "environments": 2, "rollout_steps": 16, "epochs": 1},
}
PPO = settings_path("train", "match", "ppo")


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    """Two cloned policies, each of which has learned from 30 steps."""
    folder, env = tmp_path_factory.mktemp("sources"), rlyard.make_env(toys.Match, episodes=FEW)
    for seed, name in enumerate(("first", "second")):
        options = {"data": match_data(episodes=5), "seed": seed, "progress": False}
        rlyard.train("bc", env, updates=2, width=8, **options).save(folder / name)
    return folder


@pytest.fixture
def root(tmp_path, sources, monkeypatch):
    monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)
    create_workspace(root := tmp_path / "study")
    shutil.copy(toys.__file__, root / "inputs")
    shutil.copytree(sources, root / "policies")
    ParamsEdit(root, STUDY).write()
    return root


def settings_with(root, source):
    ready_params(root, {"train.ppo.starts_from": source}).write()
    with contextlib.chdir(root):
        return all_settings(read_params(root))[PPO]


def rows_of(root):
    rows = json.loads((root / "reports/leaderboard.json").read_text())
    return {row["agent"]: row for row in rows if row["split"] == "validation"}


def test_only_the_content_of_the_source_retrains(root):
    first = settings_with(root, "policies/first")
    shutil.copytree(root / "policies/first", root / "moved")
    (root / "moved/notes.txt").write_text("The first.")
    assert settings_with(root, "moved").md5 == first.md5
    shutil.copytree(root / "policies/second", root / "moved", dirs_exist_ok=True)
    assert settings_with(root, "moved").md5 != first.md5
    assert first.params["train.ppo"]["width"] == 8


def test_an_alias_is_followed_and_a_first_night_starts_from_nothing(root):
    assert settings_with(root, "champion").start is None
    with pytest.raises(UserError, match="nothing has been registered"):
        settings_with(root, "models:/rlyard-match@champion")
    with GymnasiumTask("toys:Match", GymnasiumConfig()).make_training_env() as env:
        (registry := Registry(root, "match")).claim()
        for name in ("first", "second"):
            registry.add(root / "policies" / name, env.context, {POLICY_HASH: name}, {})
    for version, name in enumerate(("first", "second"), 1):
        registry.aliases.hold("champion", str(version))
        names = ["champion", "models:/rlyard-match@champion", f"models:/rlyard-match/{version}"]
        assert len({settings_with(root, each).md5 for each in (*names, f"policies/{name}")}) == 1
    with contextlib.chdir(root):
        policy = rlyard.train("ppo", toys.Match, starts_from=names[1], steps=0, progress=False)
    second = rlyard.evaluate(root / "policies/second", toys.Match, 2)
    assert rlyard.evaluate(policy, toys.Match, 2).tolist() == second.tolist()
    assert "has no render method" in run_command(root, "watch", "champion", code=2)
    for name, message in [("rlyard-match/9", "not found"), ("rlyard-match@best", "no alias best")]:
        with pytest.raises(UserError, match=message):
            settings_with(root, f"models:/{name}")

    with policy_folder(root / "rule", "random", {}):
        pass
    registry.add(root / "rule", env.context, {POLICY_HASH: "rule"}, {})
    registry.aliases.hold("champion", "3")
    assert settings_with(root, "champion").start is None


def test_a_champion_that_does_not_suit_a_learner_stops_no_run(root, caplog):
    with GymnasiumTask("toys:Match", GymnasiumConfig()).make_training_env() as env:
        (registry := Registry(root, "match")).claim()
        registry.add(root / "policies/first", env.context, {POLICY_HASH: "first"}, {})
    registry.aliases.hold("champion", "1")
    values = {"train_dt.enabled": True, "train_dt.starts_from": "champion"}
    values["train.wide"] = {"algorithm": "ppo", "width": 32, "starts_from": "champion"}
    values |= {"train.learners": ["ppo", "wide"], "train.ppo.starts_from": "champion"}
    ready_params(root, values).write()
    with contextlib.chdir(root):
        settings = all_settings(params := read_params(root))
        keep_copies(params)
    assert settings[PPO].start is not None
    assert settings[settings_path("train", "match", "dt")].start is None
    assert settings[settings_path("train", "match", "wide")].start is None
    assert "dt starts from nothing, since the champion doesn't suit it" in caplog.text
    with pytest.raises(UserError, match="starts only from dt"):
        ready_params(root, {"train_dt.starts_from": "models:/rlyard-match/1"})


def test_a_wrong_source_is_refused_before_anything_runs(root):
    shutil.copytree(root / "policies/first", own := root / "models/match/ppo/seed-0")
    shutil.copytree(own, root / "models/match/gone/seed-0")
    bc = {"train.learners": ["ppo", "bc"], "train.ppo.starts_from": "models/match/bc/seed-0"}
    first = {"train.ppo.starts_from": "policies/first"}
    for message, values in [
        ("is its own output", {"train.ppo.starts_from": "./models/match/ppo/seed-0/"}),
        ("a run may delete", {"train.ppo.starts_from": "models/match/gone/seed-0"}),
        ("is made from what ppo makes", bc | {"collect.mix": {"good": {"policy": "ppo"}}}),
        ("such as models/match/bc/seed-0", bc | {"train.ppo.starts_from": "bc"}),
        ("not a policy's folder", {"train.ppo.starts_from": "policies/third"}),
        ("width is 64, but the policy has 8", first | {"train.ppo.width": 64}),
        ("other actions", first | {"gymnasium.kwargs": {"discrete": True}}),
        (
            "starts only from dt",
            {"train_dt.enabled": True, "train_dt.starts_from": "policies/first"},
        ),
        ("mpc can't start from a policy", {"fit_mpc.starts_from": "policies/first"}),
        ("self-play can't start", {"train_marl.netdefence.starts_from": "policies/first"}),
    ]:
        with pytest.raises(UserError, match=f"starts_from: .*{message}"):
            ready_params(root, values)
    assert (own / "weights.safetensors").exists()


def test_the_leaderboard_counts_the_source_and_a_copy_scores_as_it_does(root, capsys):
    values = {"train.learners": ["ppo", "copy"], "train.ppo.starts_from": "policies/first"}
    values["train.copy"] = {"algorithm": "ppo", "steps": 0, "starts_from": "policies/first"}
    ready_params(root, values | {"evaluate.controllers": {"source": "policies/first"}}).write()
    run_stages(root)
    rows = rows_of(root)
    assert (rows["ppo"]["env_steps"], rows["copy"]["env_steps"]) == (30 + 64, 30)
    assert rows["ppo"]["score"] >= rows["copy"]["score"] == rows["source"]["score"]
    assert "started from policies/first" in " ".join(capsys.readouterr().out.split())
    assert "whose 30 steps are counted too" in (root / "reports/report.html").read_text()


@pytest.mark.system
def test_one_run_trains_a_source_and_then_the_learner_that_starts_from_it(root):
    values = {"train.learners": ["ppo", "bc"], "train.bc": {"updates": 2, "width": 8}}
    values["train.ppo.starts_from"] = "models/match/bc/seed-0"
    for width in (8, 4):
        run_without_servers(root, values | {"train.bc.width": width})
        stored = json.loads((root / "models/match/ppo/seed-0/config.json").read_text())
        assert stored["model"]["widths"] == [width, width]
        assert rows_of(root)["ppo"]["env_steps"] == 24 + 64
        with contextlib.chdir(root):
            assert not stages_to_run(root)
