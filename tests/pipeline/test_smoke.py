"""The `smoke` preset: every stage with its real code."""

import csv
import json
import shutil
from pathlib import Path

import pytest
from browser import opened
from commands import call, mlflow_runs
from in_process import run_command
from PIL import Image
from ruamel.yaml import YAML

from rlyard.pipeline.dvc.graph import stages_to_run
from rlyard.pipeline.dvc.placeholders import has_only_placeholders
from rlyard.pipeline.params.file import ParamsEdit
from rlyard.tasks.district.env import DistrictEnv

pytestmark = pytest.mark.xdist_group("smoke")
OFFLINE_STEPS = 15 * 5 * 671


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    parent = tmp_path_factory.mktemp("smoke")
    run_command(parent, "init", "study", "--preset", "smoke")
    printed = call(parent / "study", "rlyard", "run", "--jobs", "1", "-S", "compute.device=cpu")
    assert "Skipped" not in printed
    assert "TensorFlow is using the CPU." in printed
    return parent / "study"


def rows_of(root, task, split):
    rows = json.loads((root / "reports/leaderboard.json").read_text())
    return {row["agent"]: row for row in rows if (row["task"], row["split"]) == (task, split)}


def stages_in(root):
    return YAML().load(root / "dvc.lock")["stages"]


def stages_with_work(root):
    return {name for name, entry in stages_in(root).items() if not has_only_placeholders(entry)}


def curves_of(root, stage):
    client, runs = mlflow_runs(root)
    (run,) = (run.info.run_id for run in runs if run.info.run_name == stage)
    return lambda name: sorted((m.step, m.value) for m in client.get_metric_history(run, name))


def test_every_stage_ran_and_the_quick_learners_beat_idle_batteries_on_the_real_citylearn(root):
    ran = {name.partition("@")[0] for name in stages_in(root)}
    assert ran | {"train", "train_online"} == set(YAML().load(root / "dvc.yaml")["stages"])
    skipped = stages_in(root).keys() - stages_with_work(root)
    assert skipped == {"select_teachers@district", "cross_play@district", "train_red@district"}
    rows, steps = rows_of(root, "district", "test"), {"dt": 0, "dreamer": 4000, "mbmpo": 6000}
    steps = {agent: OFFLINE_STEPS + own for agent, own in steps.items()}
    for agent, expected in (steps | {"mappo": (10 + 1) * 6 * 6 * 96 * 5, "mpc": 0}).items():
        assert rows[agent]["citylearn_score"] == pytest.approx(rows[agent]["score"], abs=1e-9)
        assert rows[agent]["env_steps"] == expected
    # At these sizes, whether Dreamer and MB-MPO have begun to learn is a matter of luck.
    assert all(rows[agent]["score"] < 0.98 for agent in ("dt", "mappo", "mpc", "apg"))
    assert rows["apg"]["citylearn_score"] == pytest.approx(rows["apg"]["score"], abs=1e-9)
    taught = json.loads((root / "results/district/collect.json").read_text())["policies"]
    assert taught["apg"]["episodes"] == 4 and max(taught[n]["score"] for n in ("apg", "mpc")) < 0.9


@pytest.mark.parametrize(
    ("agent", "stage", "curves"),
    [
        ("mbmpo", "train_mbmpo", ["real/reward", "model/error_4", "imagined/return_after"]),
        ("mappo", "train_marl", ["policy_0/reward", "policy_0/explained_variance"]),
    ],
)
def test_mlflow_gets_curves_against_real_steps_and_the_best_policy_is_kept(
    root, agent, stage, curves
):
    curve, row = (
        curves_of(root, f"{stage}@district-0"),
        rows_of(root, "district", "validation")[agent],
    )
    assert all(curve(name)[-1][0] == row["env_steps"] for name in curves)
    assert min(score for _, score in curve("validation/score")) == row["score"]


def test_simulate_knows_mappo_by_name(root):
    split = "data/district/prepared/test"
    result = json.loads(run_command(root, "simulate", split, "--policy", "mappo", "--json"))
    assert result["score"] == rows_of(root, "district", "test")["mappo"]["score"]


def test_mlflow_gets_dreamer_s_predictions_and_the_score_that_evaluate_finds(root):
    client, runs = mlflow_runs(root)
    (run,) = (run for run in runs if run.info.run_name == "train_world_model@district-0")
    score = rows_of(root, "district", "validation")["dreamer"]["score"]
    assert run.data.metrics["validation/score"] == score
    with (root / "results/district/dreamer/seed-0/open_loop.csv").open() as file:
        table = [(int(row["horizon"]), float(row["model"])) for row in csv.DictReader(file)]
    assert curves_of(root, run.info.run_name)("open_loop/model") == table and len(table) == 24
    with Image.open(client.download_artifacts(run.info.run_id, "trajectories.png")) as picture:
        assert picture.width > 500


def test_self_play_s_metrics_and_telemetry_come_through_from_its_side_environment(root):
    curve = curves_of(root, "train_marl@netdefence-0")
    steps = [number * 2 * 96 * 50 for number in range(1, 7)]
    assert [step for step, _ in curve("blue/return_against_scripted")] == steps
    assert curve("system/stage_peak_memory_megabytes")[-1][1] > 500  # TensorFlow's.
    (events,) = (root / ".rlyard/logs/train_marl@netdefence-0").glob("events.out.*")
    assert b"red/entropy" in events.read_bytes()


def test_the_cross_play_table_gives_the_leaderboard_s_rows_and_the_best_response_s_rivals(root):
    with (root / "results/netdefence/cross_play/table.csv").open() as file:
        pooled = [row for row in csv.DictReader(file) if row["seed"] == "all"]
    means = {(row["network"], row["red"], row["blue"]): float(row["mean"]) for row in pooled}
    assert len(means) == 2 * 3 * 3 and {row["episodes"] for row in pooled} == {"100"}
    assert all(float(row["low"]) < float(row["mean"]) < float(row["high"]) for row in pooled)
    scores = {agent: row["score"] for agent, row in rows_of(root, "netdefence", "test").items()}
    for kind in ("learned", "scripted", "random"):
        assert scores[f"red_{kind}"] == pytest.approx(means["trained", kind, "scripted"])
        assert scores[f"blue_{kind}"] == pytest.approx(-means["trained", "scripted", kind])
    assert all(scores[f"{side}_learned"] > scores[f"{side}_random"] for side in ("red", "blue"))
    found = json.loads(
        (root / "results/netdefence/best_response/against-blue-seed-0.json").read_text()
    )
    for kind in ("learned", "scripted"):
        assert found[kind]["mean"] == pytest.approx(means["trained", kind, "learned"])
    gain = found["best_response"]["mean"] - found["learned"]["mean"]
    assert found["gain"]["mean"] == pytest.approx(gain) and gain


@pytest.mark.parametrize(
    "agent",
    [
        "dreamer",
        "mbmpo",
        "mappo",
        *(pytest.param(n, marks=pytest.mark.system) for n in ("apg", "dt")),
    ],
)
def test_the_example_gets_the_leaderboard_s_score_from_onnx_without_torch(root, tmp_path, agent):
    file = tmp_path / "policy.onnx"
    assert "observations" in run_command(root, "export", agent, "--to", file)
    (tmp_path / "torch.py").write_text("raise ImportError")  # Beside the script, so it comes first.
    script = shutil.copy(Path(__file__).parents[2] / "examples/control_with_onnx.py", tmp_path)
    result = json.loads(call(root, "python", script, file, "data/district/prepared/test"))
    expected = rows_of(root, "district", "test")[agent]["score"]
    assert result["score"] == pytest.approx(expected, abs=1e-3)


def test_the_report_gives_the_leaderboard_s_answer_in_a_browser_and_in_mlflow(root):
    file, validation = root / "reports/report.html", rows_of(root, "district", "validation")
    chosen = next(agent for agent, row in validation.items() if row["legal"])
    row = rows_of(root, "district", "test")[chosen]
    bill = DistrictEnv(root / "data/district/prepared/test").scorer.idle.price * 365 / 28
    with opened(file, width=400) as page:
        assert f"scores {row['score']:.3f} on the test split" in page.inner_text(".lead >> nth=0")
        assert page.inner_text("#money b >> nth=0") == f"${bill * (1 - row['price']):,.0f} less"
        assert page.locator("#buildings tbody tr").count() == 7
        assert page.locator("img[alt^='The learning curve']").count() == 7
        assert page.locator(".week").count() == page.locator(".cross-play").count() == 2
        assert page.locator("img[src^='data:image/gif']").count() == 1
        assert page.inner_text("#hardware").count(" MB") == len(stages_with_work(root)) - 1
        origin = page.text_content("#reproduce")
    assert call(root, "git", "rev-parse", "HEAD").strip() in origin
    assert stages_in(root)["train_dt@district-0"]["outs"][0]["md5"] in origin
    client, runs = mlflow_runs(root)
    (run,) = (run.info.run_id for run in runs if run.info.run_name == "report")
    assert Path(client.download_artifacts(run, "report.html")).read_bytes() == file.read_bytes()


def test_leaving_the_district_out_of_train_marl_makes_its_row_stale(root, tmp_path):
    copy = shutil.copytree(root, tmp_path / "copy", symlinks=True)
    ParamsEdit(copy, {"train_marl.tasks": ["netdefence"]}).write()
    assert set(stages_to_run(copy)) == {"configure", "evaluate@district", "report"}


@pytest.mark.parametrize(
    ("key", "stale"),
    [
        ("train_world_model.actor_ent", "train_world_model@district-0"),
        ("train_mbmpo.clip", "train_mbmpo@district-0"),
        ("train_marl.district.clip", "train_marl@district-0"),
        ("train_marl.netdefence.clip", "train_marl@netdefence-0"),
    ],
)
def test_a_change_to_a_learner_s_params_reruns_no_other_learner(root, tmp_path, key, stale):
    copy = shutil.copytree(root, tmp_path / "copy", symlinks=True)
    ParamsEdit(copy, {key: 0.1}).write()
    assert [name for name in stages_to_run(copy) if name.startswith("train_")] == [stale]
