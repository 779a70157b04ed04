"""Running the installed commands as a user does."""

import os
import subprocess
import sys
from pathlib import Path

from mlflow import MlflowClient

from rlyard.tracking import store

BIN = Path(sys.executable).parent


def environment(bin_folder=BIN):
    return os.environ | {"PATH": f"{bin_folder}{os.pathsep}{os.environ['PATH']}"}


def call(folder, *command, code=0, bin_folder=BIN):
    """Returns what the command printed, on both streams."""
    done = subprocess.run(
        command,
        cwd=folder,
        env=environment(bin_folder),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    assert done.returncode == code, done.stdout
    return done.stdout


def mlflow_runs(root):
    """The client, and the workspace's runs from the oldest."""
    client = MlflowClient(store.tracking_uri(root))
    experiment = client.get_experiment_by_name("rlyard").experiment_id
    return client, client.search_runs([experiment], order_by=["start_time ASC"])
