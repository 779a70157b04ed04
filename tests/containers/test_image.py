"""The manual's `docker run` lines, with no network wherever none is needed."""

import json
import os
import re
import uuid
from contextlib import contextmanager

import httpx
import pytest
from engine import (
    LONG_TRAINING,
    OWNER,
    copy_checkout,
    docker,
    edit_params,
    eventually,
    free_port,
    hand_over,
    has_checkpoint,
    inspect,
    weights,
)

from rlyard.pipeline.workspace import create_workspace

OFFLINE = ("--network", "none", "--shm-size", "2g")


def run(image, root, *command, options=(), code=0):
    mount = ("--volume", f"{root}:/workspace")
    return docker("run", "--rm", *OFFLINE, *mount, *options, image, *command, code=code)


@contextmanager
def detached(*arguments):
    docker("run", "--detach", "--name", name := f"rlyard-test-{uuid.uuid4().hex[:6]}", *arguments)
    try:
        yield name
    finally:
        print(docker("logs", name))
        docker("rm", "--force", name)


def workspace(folder, values, owner=OWNER):
    create_workspace(folder, "tiny")
    edit_params(folder, values)
    return hand_over(folder, owner)


def ranked(root):
    return {row["agent"] for row in json.loads((root / "reports/leaderboard.json").read_text())}


def test_an_empty_folder_runs_every_learner_with_no_network(image, tmp_path):
    (root := tmp_path / "study").mkdir()
    learners = ["train_apg", "fit_mpc", "train_world_model", "train_mbmpo"]
    settings = [f"--set={name}.enabled=true" for name in learners]
    settings.append("--set=train_marl.tasks=[district, netdefence]")
    printed = run(image, hand_over(root), "rlyard", "run", "--preset", "tiny", *settings)
    assert "No GPU is here" in printed and "Building the side environment" not in printed
    assert ranked(root) >= {"apg", "mpc", "dt", "dreamer", "mbmpo", "mappo"}
    assert {file.lstat().st_uid for file in root.rglob("*")} == {OWNER[0]}
    assert "Everything is up to date" in run(image, root)
    report = run(image, root, "rlyard", "doctor")
    built = re.findall(r"^✓ env (\S+) +built$", report, re.MULTILINE)
    assert {*built, "core"} == {each.parent.name for each in root.glob("envs/*/lock.txt")}
    on_cuda = ("rlyard", "run", "--set", "compute.device=cuda")
    assert "torch finds no GPU" in run(image, root, *on_cuda, code=2)


def test_a_checkout_runs_its_own_code(image, tmp_path):
    root = copy_checkout(tmp_path / "checkout")
    with (root / "src/rlyard/stages/prepare.py").open("a") as file:
        file.write('\nprint("This is the checkout.")\n')
    printed = run(image, hand_over(root), "rlyard", "run", "--preset", "tiny", "prepare")
    assert "This is the checkout." in printed


@pytest.mark.skipif(os.geteuid() != 0, reason="Giving a folder to another user needs root.")
def test_another_user_runs_heat_with_its_referee(image, tmp_path):
    heat = {
        "district.rules": "challenge-2023",
        "district.days": 2,
        "district.train": "citylearn_challenge_2023_phase_1",
        "district.validation": "citylearn_challenge_2023_phase_2_online_evaluation_1",
        "district.test": "citylearn_challenge_2023_phase_3_1",
    }
    root = workspace(tmp_path / "study", heat, owner=(4321, 4321))
    assert "Run the container as 4321:4321" in run(image, root, code=2)
    assert "confirmed by CityLearn" in run(image, root, options=("--user", "4321:4321"))
    assert {file.lstat().st_uid for file in root.rglob("*")} == {4321}


def test_the_side_environments_that_no_run_here_uses_load_their_libraries(image):
    def python(environment, code):
        docker("run", "--rm", *OFFLINE, image, "rlyard", "python", environment, "-c", code)

    python("citylearn-2022", "import citylearn.citylearn")
    python("cyborg", "import csle_cyborg, gymnasium, prettytable")
    python("citylearn-lstm", "import torch, citylearn.dynamics")
    # With no GPU, this is as far as CUDA can be tried: every library that TensorFlow opens loads.
    opens = (
        "import ctypes, glob, nvidia\n"
        "for name in 'cudart cublas cublasLt cudnn cufft cusolver cusparse'.split():\n"
        "    (file,) = glob.glob(f'{nvidia.__path__[0]}/*/lib/lib{name}.so.*')\n"
        "    ctypes.CDLL(file)\n"
    )
    python("tf-agents", opens)


def test_dreamer_learns_from_mujoco_s_pixels_with_no_screen(image, tmp_path):
    pixels = {
        "tasks": ["InvertedPendulum-v5"],
        "gymnasium.kwargs": {"render_mode": "rgb_array", "width": 16, "height": 16},
        "gymnasium.wrappers": ["AddRenderObservation"],
        "gymnasium.episodes": {"train": 2, "validation": 2, "test": 2},
        "train_world_model.enabled": True,
        "train_dt.enabled": False,
    }
    run(image, root := workspace(tmp_path / "study", pixels))
    assert "dreamer" in ranked(root)


def test_a_stop_in_the_middle_of_training_loses_nothing(image, tmp_path):
    root = workspace(tmp_path / "study", LONG_TRAINING)
    command = ("rlyard", "run", "train_dt")
    with detached(*OFFLINE, "--volume", f"{root}:/workspace", image, *command) as name:
        eventually(lambda: has_checkpoint(root))
        docker("stop", name)
        assert inspect(name)["State"]["ExitCode"] == 130  # It ended by itself, before any SIGKILL.
    assert not (root / "models/district/dt/seed-0/config.json").exists()
    assert "Going on from update" in run(image, root, *command)
    resumed = weights(root)
    assert "Going on" not in run(image, root, *command, "--force", "train_dt")
    assert weights(root) == resumed
    statuses = (
        "import mlflow; mlflow.set_tracking_uri('sqlite:///mlruns/mlflow.db')\n"
        "runs = mlflow.search_runs(experiment_names=['rlyard'], order_by=['start_time ASC'])\n"
        "print(*runs[runs['tags.mlflow.runName'] == 'train_dt@district-0'].status)"
    )
    assert "KILLED FINISHED FINISHED" in run(image, root, "python", "-c", statuses)


def test_serve_is_reached_through_a_published_port(image, tmp_path):
    root, port = workspace(tmp_path / "study", {}), free_port()
    options = ("--publish", f"127.0.0.1:{port}:4200", "--volume", f"{root}:/workspace")
    with detached(*options, image, "rlyard", "serve") as name:
        eventually(lambda: "Prefect is at" in docker("logs", name))
        login = tuple((root / ".rlyard/prefect/password").read_text().strip().split(":"))
        address = f"http://127.0.0.1:{port}/api/hello"
        assert httpx.get(address, auth=login, trust_env=False).status_code == 200
        assert httpx.get(address, trust_env=False).status_code == 401
        docker("stop", name)
        assert inspect(name)["State"]["ExitCode"] != 137


def test_the_image_leaves_out_what_nothing_loads(image):
    assert inspect(image)["Size"] < 14.5e9
    installed = docker("run", "--rm", *OFFLINE, image, "pip", "list", "--format=freeze")
    assert "dvc-s3" in installed
    assert not re.findall(r"^(?:triton|playwright|mypy|pytest|moto)=", installed, re.MULTILINE)


def test_a_change_of_code_installs_nothing_but_rlyard_again(image, build):
    before, file = inspect(image), build.source / "src/rlyard/system/side_envs.py"
    code = file.read_text()
    try:
        file.write_text(f"{code}\n# {uuid.uuid4()}\n")
        build("image")
        old, new = before["RootFS"]["Layers"], inspect(image)["RootFS"]["Layers"]
    finally:  # A cluster's nodes must have the checkout's own code.
        file.write_text(code)
        docker("tag", before["Id"], image)
    assert new[:-1] == old[:-1] and new[-1] != old[-1]
