"""Training on two real Ray nodes on loopback, which can't see the workspace."""

import json
import os
import re
import shutil
import socket
import tempfile
from contextlib import suppress
from pathlib import Path

import psutil
import pytest
import team_toys
from commands import assert_all_ended, call, mlflow_runs, started, wait_until
from toy_pipeline import recorded, toy_workspace

from rlyard.pipeline.params.file import ParamsEdit
from rlyard.pipeline.workspace import create_workspace
from rlyard.system.errors import UserError
from rlyard.system.files import folder_hash
from rlyard.system.local_ray import CLUSTER, check_address, node_variables

# `ray start` takes no second node under the variable that keeps Ray on loopback.
NODES = """
import signal, sys
from ray.cluster_utils import Cluster

cluster = Cluster()
common = dict(node_ip_address="127.0.0.1", object_store_memory=200_000_000, include_dashboard=False)
cluster.add_node(num_cpus=0, gcs_server_port=int(sys.argv[1]), **common)
for _ in range(2):
    cluster.add_node(num_cpus=1, **common)
print("All are up", flush=True)
signal.pause()
"""
WITNESS = """
import os, ray, team_toys

def make():
    if ray.is_initialized():
        with open(os.environ["WITNESSES"], "a") as file:
            print(ray.get_runtime_context().get_node_id(), file=file)
    return team_toys.Crew()
"""


@pytest.mark.parametrize("address", ["auto", "ray://127.0.0.1:10001", "127.0.0.1:99999"])
def test_an_address_that_is_not_the_head_s_is_refused(address):
    with pytest.raises(UserError, match="HOST:PORT"):
        check_address(address)


@pytest.fixture
def cluster(tmp_path, monkeypatch):
    """A workspace, the address, and the parent of a head and of two nodes that have a CPU."""
    if os.geteuid():
        pytest.skip("hiding the workspace from the nodes needs root")
    create_workspace(root := tmp_path / "study", "tiny")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        address = f"127.0.0.1:{(port := listener.getsockname()[1])}"
    assert "no cluster answers" in call(root, "rlyard", "run", "--ray", address, code=2)
    monkeypatch.setenv("RAY_AUTH_MODE", "token")
    monkeypatch.setenv("RAY_AUTH_TOKEN", os.urandom(16).hex())
    monkeypatch.setenv("WITNESSES", str(tmp_path / "witnesses"))
    with tempfile.TemporaryDirectory(prefix="r") as home:
        variables = [f"{key}={value}" for key, value in node_variables(Path(home)).items()]
        hide = ["unshare", "--mount", "sh", "-c", 'mount -t tmpfs none "$0" && exec "$@"', root]
        with started(
            home, *hide, "env", *variables, f"RAY_TMPDIR={home}", "python", "-c", NODES, str(port)
        ) as nodes:
            wait_until(lambda: "All are up" in nodes.printed(), nodes)
            yield root, address, psutil.Process(nodes.pid)


def running(nodes, script):
    """The supervisor of each such stage. Its worker has the same command line."""
    found = []
    for process in nodes.children(recursive=True):
        with suppress(psutil.Error):
            if process.cmdline()[2:3] == [script] != process.parent().cmdline()[2:3]:
                found.append(process)
    return found


@pytest.mark.system
def test_trials_run_on_the_nodes_and_score_as_they_do_here(cluster):
    root, address, nodes = cluster
    command = ["rlyard", "tune", "dt", "--search", "learning_rate=1e-3..1e-2", "--trials", "2"]
    with started(root, *command, "--ray", address) as search:
        wait_until(lambda: len(running(nodes, "-P")) == 2, search)
        assert search.wait(600) == 0
        remote = set(re.findall(r"✓ trial.*", search.printed()))
    (root / ".rlyard/studies.db").unlink()
    assert set(re.findall(r"✓ trial.*", call(root, *command))) == remote and len(remote) == 2


@pytest.mark.system
def test_an_edit_in_the_workspace_while_a_node_trains_is_not_recorded(cluster, tmp_path):
    script = (root := toy_workspace(tmp_path / "toy")) / "stages/toy.py"
    trains = script.read_text().replace("run_stage()", "run_stage(trains=True)")
    script.write_text(trains.replace("during.py", str(during := tmp_path / "during.py")))
    command = ["env", f"{CLUSTER}={cluster[1]}", "dvc", "repro", "toy"]
    during.write_text(f"edit('{root}/params.yaml', 'width: 64', 'width: 128')")
    assert "width changed from 64 to 128 while toy ran" in call(root, *command, code=255)
    assert not recorded(root)
    during.write_text(f"result += str(Path.cwd() == Path('{root}'))")
    call(root, *command)
    assert (root / "out.txt").read_text() == "one 128False"


@pytest.mark.system
def test_runners_spread_and_a_stage_outlives_its_node_with_the_same_weights(cluster, tmp_path):
    root, address, nodes = cluster
    shutil.copy(team_toys.__file__, root / "inputs")
    (root / "inputs/witness.py").write_text(WITNESS)
    crew = {"environment": "witness:make", "env_runners": 2} | team_toys.CREW
    settings = {"train_marl.tasks": ["crew"], "train_marl.crew": crew, "train_dt.updates": 1500}
    ParamsEdit(root, settings | {"train_dt.log_every": 50, "train_dt.evaluate_every": 1500}).write()
    call(root, "rlyard", "run", "--ray", address, "cross_play")
    assert len(set((tmp_path / "witnesses").read_text().split())) == 2
    records = json.loads((root / "results/crew/cross_play/evaluation.json").read_text())
    assert min(each["score"] for each in records if each["agent"] == "mappo") > 3

    with started(root, "rlyard", "run", "--ray", address, "train_dt") as run:
        wait_until(lambda: list(root.glob(".rlyard/resume/train_dt*/*/checkpoint.*")), run)
        (stage,) = running(nodes, "stages/train.py")
        next(each for each in stage.parents() if each.name() == "raylet").kill()
        assert_all_ended([stage])
        assert run.wait(600) == 0
        assert "Its node was lost" in run.printed() and "Going on from update" in run.printed()
    client, runs = mlflow_runs(root)
    (info,) = (run.info for run in runs if run.info.run_name == "train_dt@district-0")
    assert info.status == "FINISHED" and len(client.list_artifacts(info.run_id, "policy")) == 2
    assert {m.step for m in client.get_metric_history(info.run_id, "loss")} == {
        *range(50, 1501, 50)
    }
    remote = folder_hash(root / "models/district/dt")
    call(root, "dvc", "repro", "--force", "--single-item", "train_dt@district-0")
    assert folder_hash(root / "models/district/dt") == remote
