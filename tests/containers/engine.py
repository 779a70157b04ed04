"""Typing Docker's commands, and the folders that containers get."""

import json
import os
import shutil
import socket
import subprocess
import time
from pathlib import Path

from commands import call

from rlyard.pipeline.params.file import ParamsEdit

CHECKOUT = Path(__file__).parents[2]
OWNER = (os.getuid() or 1000, os.getgid() or 1000)  # Never root, which no permission would stop.
STAGE = "train_dt@district-0"
UPDATES = 3000
# Training lasts long enough to be interrupted. Nothing else takes long.
LONG_TRAINING = {
    "evaluate.referee": False,
    "train_dt.updates": UPDATES,
    "train_dt.evaluate_every": 500,
    "train_dt.log_every": 100,
}


def docker(*arguments, code=0):
    return call(CHECKOUT, "docker", *map(str, arguments), code=code)


def inspect(name):
    return json.loads(docker("inspect", name))[0]


def copy_checkout(folder):
    """Copy the checkout's files as they are now into a new repository."""
    for name in call(CHECKOUT, "git", "ls-files", "-co", "--exclude-standard").splitlines():
        if (CHECKOUT / name).is_file() and not name.startswith(("tests/", "compose.override")):
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(CHECKOUT / name, folder / name)
    identity = ["-c", "user.name=test", "-c", "user.email=test@localhost"]
    for command in (["init"], ["add", "."], [*identity, "commit", "-m", "Start"]):
        call(folder, "git", *command)
    return folder


def hand_over(folder, owner=OWNER):
    subprocess.run(["chown", "-R", "{}:{}".format(*owner), folder], check=True)
    return folder


def edit_params(root, values):
    owner = root.stat()
    ParamsEdit(root, values).write()
    os.chown(root / "params.yaml", owner.st_uid, owner.st_gid)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def eventually(condition, seconds=600):
    """Return the condition's first true value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"Still false after {seconds} s."
        time.sleep(1)
    return value


def has_checkpoint(root):
    return any(root.glob(".rlyard/resume/train_dt*/*/checkpoint.*"))


def weights(root):
    (file,) = (root / "models/district/dt/seed-0").glob("*.safetensors")
    return file.read_bytes()
