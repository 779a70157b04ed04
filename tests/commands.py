"""Running the installed commands as a user does."""

import os
import re
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
from mlflow import MlflowClient

from rlyard.tracking import store

BIN = Path(sys.executable).parent
LOOPBACK = {"127.0.0.1", "::1", "::ffff:127.0.0.1"}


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
    experiment = client.get_experiment_by_name(store.experiment_name(root)).experiment_id
    return client, client.search_runs([experiment], order_by=["start_time ASC"])


@contextmanager
def started(folder, *command, **options):
    """A command in the background, which is ended with all that it started."""
    with tempfile.TemporaryFile("w+") as output:
        process = subprocess.Popen(
            command,
            cwd=folder,
            env=environment(),
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
            **options,
        )
        process.printed = lambda: os.pread(output.fileno(), 10**7, 0).decode(errors="replace")
        try:
            yield process
        finally:
            if process.poll() is None:
                family = [own := psutil.Process(process.pid), *own.children(recursive=True)]
                process.terminate()
                for each in psutil.wait_procs(family, timeout=20)[1]:
                    with suppress(psutil.NoSuchProcess):
                        each.kill()
            process.wait()
            print(process.printed())  # For pytest to show after a failure.


def wait_until(condition, process, seconds=400):
    deadline = time.monotonic() + seconds
    while not condition():
        assert process.poll() is None and time.monotonic() < deadline
        time.sleep(0.5)


def assert_all_ended(processes):
    alive = psutil.wait_procs(processes, timeout=30)[1]
    assert not [each.cmdline() for each in alive if each.status() != psutil.STATUS_ZOMBIE]


def addresses_in(trace):
    """The internet addresses in strace's output, of which there must be some."""
    found = set(re.findall(r'inet_(?:addr|pton)\((?:AF_INET6, )?"([^"]+)"', trace.read_text()))
    assert found
    return found
