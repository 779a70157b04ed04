"""The whole stack, from `docker compose up` to faults between its containers.

The tests share one stack, and each leaves it running.
"""

import itertools
import os
import shutil
import time
from contextlib import contextmanager
from unittest.mock import patch

import pytest
from commands import call
from engine import (
    LONG_TRAINING,
    STAGE,
    UPDATES,
    docker,
    edit_params,
    eventually,
    hand_over,
    has_checkpoint,
    weights,
)
from playwright.sync_api import sync_playwright

from rlyard.pipeline.params.presets import preset_values

# Another interval between logs makes the stage run again, and must give the same weights.
LOG_INTERVALS = itertools.cycle([200, 250, 300, 500, 125, 150, 75, 50])


@pytest.fixture(scope="module")
def first_night(stack, image):
    """The first run that the schedule starts. The user then leaves that schedule switched off."""
    edit_params(stack.root, preset_values(stack.root, "tiny") | LONG_TRAINING)
    # Nothing on the cluster's network can leave this machine, even if Ray should try.
    (stack.root / "compose.override.yaml").write_text("networks: {cluster: {internal: true}}\n")
    hand_over(stack.root)
    stack.up()
    nightly = stack.deployment("nightly")
    (schedule,) = nightly["schedules"]
    assert schedule["schedule"]["cron"] == "0 2 * * *"
    path = f"deployments/{nightly['id']}/schedules/{schedule['id']}"
    stack.ask(path, "PATCH", schedule={"cron": "* * * * *", "timezone": "UTC"})
    going = {"state": {"type": {"any_": ["RUNNING"]}}}
    run = eventually(lambda: stack.ask("flow_runs/filter", flow_runs=going))[0]
    stack.ask(path, "PATCH", active=False)
    assert run["auto_scheduled"] and stack.ending_of(run["id"])["type"] == "COMPLETED"
    return run | {"weights": weights(stack.root)}


def test_both_uis_show_the_scheduled_run(stack, first_night, tmp_path):
    (training,) = (run.info for run in stack.mlflow_runs() if run.info.run_name == STAGE)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=os.environ.get("CHROMIUM") or shutil.which("chromium"),
            args=["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--disable-quic"],
        )
        page = browser.new_page(viewport={"width": 1400, "height": 900})
        page.set_default_timeout(120_000)
        page.goto(stack.prefect_address)
        page.locator("input[type=password]").fill(":".join(stack.prefect_login))
        page.keyboard.press("Enter")
        page.get_by_text("Dashboard").first.wait_for()
        page.goto(f"{stack.prefect_address}/runs/flow-run/{first_night['id']}?tab=Task+Runs")
        page.get_by_text(first_night["name"]).first.wait_for()
        page.get_by_text("Completed").first.wait_for()
        page.get_by_text(STAGE).first.wait_for()
        page.screenshot(path=tmp_path / "prefect.png")

        login = dict(zip(("username", "password"), stack.mlflow_login, strict=True))
        page = browser.new_page(viewport={"width": 1400, "height": 900}, http_credentials=login)
        page.set_default_timeout(120_000)
        page.goto(
            f"{stack.mlflow_address}/#/experiments/{training.experiment_id}/runs/{training.run_id}"
        )
        page.get_by_text(STAGE).first.wait_for()
        page.get_by_text("Finished").first.wait_for()
        page.get_by_text("loss", exact=True).first.wait_for()
        page.screenshot(path=tmp_path / "mlflow.png")


def test_everything_survives_down_and_up(stack, first_night, tmp_path):
    def state():
        with stack.mlflow() as client:
            models = {each.name: each.aliases for each in client.search_registered_models()}
        runs = [(run.info.run_id, run.info.status) for run in stack.mlflow_runs()]
        return stack.deployment("nightly")["schedules"], models, runs

    schedules, models, _ = before = state()
    assert [(s["schedule"]["cron"], s["active"]) for s in schedules] == [("* * * * *", False)]
    stack.down()
    assert not stack.containers()
    stack.up()
    assert state() == before
    assert stack.ending_of(first_night["id"])["type"] == "COMPLETED"
    plays = (
        f"import mlflow; mlflow.pyfunc.load_model('models:/{next(iter(models))}@champion')\n"
        "print('It loads.')"
    )
    assert "It loads." in stack.compose("exec", "-T", "worker", "python", "-c", plays)


@contextmanager
def training(stack, first_night):
    """Enter the block in the middle of a deployment's training, and yield a list of its run.

    Afterwards that run, or else the next, must give the weights and the record of an unbroken one.
    """
    interval, known = next(LOG_INTERVALS), {run.info.run_id for run in stack.mlflow_runs()}
    edit_params(stack.root, {"train_dt.log_every": interval})
    run = stack.trigger("nightly", stages=["train_dt"])
    eventually(lambda: has_checkpoint(stack.root))
    yield run
    state = stack.ending_of(run)
    print("The run that met the fault:", state["type"], state["message"])
    if state["type"] != "COMPLETED" or any((stack.root / "mlruns/journals").iterdir()):
        following = stack.ending_of(stack.trigger("nightly", stages=["train_dt"]))
        assert following["type"] == "COMPLETED", following["message"]
    assert weights(stack.root) == first_night["weights"]

    runs = [run.info for run in stack.mlflow_runs() if run.info.run_id not in known]
    attempts = [run for run in runs if run.run_name == STAGE]
    assert "RUNNING" not in {run.status for run in runs} and attempts[-1].status == "FINISHED"
    with stack.mlflow() as client:
        curves = [client.get_metric_history(run.run_id, "loss") for run in attempts]
        assert client.list_artifacts(attempts[-1].run_id, "policy")
    logged = {point.step for curve in curves for point in curve}
    assert logged >= {*range(interval, UPDATES + 1, interval)}


def log_of_training(stack):
    return (stack.root / f".rlyard/logs/{STAGE}.log").read_text()


@pytest.mark.parametrize("service", ["postgres", "mlflow"])
def test_a_server_is_stopped_until_training_has_ended(stack, first_night, service):
    with training(stack, first_night):
        stack.compose("stop", service)
        assert has_checkpoint(stack.root)
        eventually(lambda: not has_checkpoint(stack.root))
        time.sleep(20)  # So that the run's end meets the fault too.
        stack.up()


@pytest.mark.parametrize("command", ["stop", "kill"])
def test_the_worker_is_ended(stack, first_night, command):
    with training(stack, first_night) as run:
        stack.compose(command, "worker")
        (worker,) = stack.containers("worker")
        assert worker["State"]["ExitCode"] == {"stop": 0, "kill": 137}[command]
        stack.up()
        assert stack.ending_of(run)["type"] == "CRASHED"
    assert "Going on from update" in log_of_training(stack)


@pytest.fixture(scope="module")
def cluster(stack, first_night):
    stack.down()
    stack.up(profile="cluster")
    return stack


def training_node(stack):
    """Return the one container that runs the training stage's body."""
    nodes = stack.containers("node")
    (node,) = (each for each in nodes if "stages/train.py" in docker("top", each["Id"]))
    return node


def test_training_runs_on_a_node_that_has_no_disk_of_the_workspace(cluster, first_night):
    with training(cluster, first_night):
        assert training_node(cluster)["Mounts"] == []
    assert len(cluster.containers("node")) == 2 and not cluster.containers("worker")
    # A container that had sent anything beyond its network would know the gateway's address.
    for container in cluster.containers("head", "node"):
        neighbours = docker("exec", container["Id"], "cat", "/proc/net/arp").split()
        (network,) = container["NetworkSettings"]["Networks"]
        gateway = docker(
            "network", "inspect", "--format", "{{(index .IPAM.Config 0).Gateway}}", network
        )
        assert len(neighbours) > 10 and gateway.strip() not in neighbours
    joins = ("exec", "-T", "-e", "RAY_AUTH_TOKEN=wrong", "cluster-worker", "ray", "status")
    assert "uthenticat" in cluster.compose(*joins, "--address", "head:6379", code=1)


def test_a_node_is_stopped(cluster, first_night):
    with training(cluster, first_night) as run:
        docker("stop", training_node(cluster)["Id"])
        assert cluster.ending_of(run)["type"] == "COMPLETED"
    assert "Its node was lost" in log_of_training(cluster)
    assert "Going on from update" in log_of_training(cluster)
    cluster.up(profile="cluster")


def test_a_node_is_cut_off_from_the_network(cluster, first_night):
    with training(cluster, first_night) as run:
        node = training_node(cluster)
        (network,) = node["NetworkSettings"]["Networks"]
        docker("network", "disconnect", network, node["Id"])
        assert cluster.ending_of(run)["type"] == "COMPLETED"
        docker("network", "connect", network, node["Id"])
    assert "Its node was lost" in log_of_training(cluster)
    status = ("exec", "-T", "cluster-worker", "ray", "status", "--address", "head:6379")
    eventually(lambda: "/2.0 CPU" in cluster.compose(*status))  # It joins again by itself.


def test_the_engine_gets_the_request_that_gpus_all_makes(cluster, image):
    cluster.down()
    typed = docker("create", "--gpus", "all", image).strip()
    try:
        wanted = call(
            cluster.root,
            "docker",
            "inspect",
            "--format",
            "{{json .HostConfig.DeviceRequests}}",
            typed,
        )
    finally:
        docker("rm", typed)
    assert '"Count":-1' in wanted and '[["gpu"]]' in wanted
    with patch.dict(os.environ, RLYARD_DEVICE="gpu"):
        cluster.compose("create", "worker")
    (request,) = cluster.containers("worker")[0]["HostConfig"]["DeviceRequests"]
    assert (request["Count"], request["Capabilities"]) == (-1, [["gpu"]])
