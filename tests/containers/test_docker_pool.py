"""A worker on this machine that starts a container for each run, with the stack's servers."""

import json
import os
import shutil
from unittest.mock import patch

import pytest
from commands import call, started, wait_until
from engine import STAGE, docker, edit_params, hand_over

from rlyard.pipeline.workspace import create_workspace


@pytest.fixture(scope="module")
def root(stack, image, tmp_path_factory):
    stack.up("prefect", "mlflow")
    create_workspace(root := tmp_path_factory.mktemp("pool") / "study", "tiny")
    edit_params(root, {"evaluate.referee": False})
    replace_in(root, "image: rlyard:gpu", f"image: {image}")
    own = {"PWD": str(root), "PREFECT_HOME": str(root.parent / "prefect")}
    with patch.dict(os.environ, stack.clients_variables() | own):
        yield root


def replace_in(root, old, new):
    text = (root / "prefect.yaml").read_text()
    assert old in text
    (root / "prefect.yaml").write_text(text.replace(old, new))


def test_the_schedule_moves_to_the_docker_pool_whose_runs_reach_mlflow(stack, root):
    with started(root, "rlyard", "worker") as worker:
        wait_until(lambda: "started!" in worker.printed(), worker)
        assert "Another `rlyard worker`" in call(root, "rlyard", "worker", code=2)
    create_workspace(second := root.with_name("second"))
    assert "runs another folder" in call(second, "rlyard", "worker", code=2)
    nightly = stack.deployment("nightly")
    path = f"deployments/{nightly['id']}/schedules/{nightly['schedules'][0]['id']}"
    stack.ask(path, "PATCH", schedule={"cron": "7 3 * * 1", "timezone": "UTC"}, active=False)

    replace_in(root, "    <<: *process\n", "    <<: *docker\n")
    hand_over(root)
    with started(root, "rlyard", "worker") as worker:
        wait_until(lambda: "started!" in worker.printed(), worker)
        deployments = stack.ask("deployments/filter")
        assert [each["work_pool_name"] for each in deployments] == ["rlyard-docker"] * 2
        schedules = [schedule for each in deployments for schedule in each["schedules"]]
        assert [(s["schedule"]["cron"], s["active"]) for s in schedules] == [("7 3 * * 1", False)]

        if not shutil.which("nvidia-smi"):  # The request for GPUs reaches the engine.
            state = stack.ending_of(stack.trigger())
            assert "could not select device driver" in state["message"]
            assert "[[gpu]]" in state["message"]
            replace_in(root, "device_requests:", "# device_requests:")
        call(root, "prefect", "--no-prompt", "deploy", "--all")
        hand_over(root)
        assert stack.ending_of(stack.trigger())["type"] == "COMPLETED"

    assert [run.info.status for run in stack.mlflow_runs() if run.info.run_name == STAGE] == [
        "FINISHED"
    ]
    assert not (root / "mlruns/mlflow.db").exists()
    stored = json.dumps([stack.ask(f"{kind}/filter") for kind in ("deployments", "work_pools")])
    assert "MLFLOW_TRACKING_PASSWORD" in stored and stack.mlflow_login[1] not in stored
    pools_own = "label=io.prefect.work-pool-name=rlyard-docker"
    assert not docker("ps", "--all", "--quiet", "--filter", pools_own)
