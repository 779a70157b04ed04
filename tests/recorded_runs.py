"""A workspace whose one stage is a shell command, and nights in it with no server or registry."""

import json
import subprocess
from unittest import mock

from rlyard.pipeline.dvc.graph import plan_run
from rlyard.pipeline.dvc.repository import open_repo
from rlyard.pipeline.dvc.reproducing import Reproducer
from rlyard.pipeline.nightly import loop
from rlyard.pipeline.nightly.records import list_records

JOIN = {
    "cmd": "find inputs -name '*.csv' -print0 | sort -z | xargs -0 cat stages/head.txt >out",
    "deps": ["inputs", "stages"],
    "outs": ["out"],
}
IDENTITY = ("-c", "user.name=Tester", "-c", "user.email=tester@example.org")


def git(folder, *arguments, check=True):
    command = ["git", *IDENTITY, *map(str, arguments)]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert not (check and done.returncode), done.stderr
    return done.stdout.strip()


def write(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(text.encode())


def append(file, text):
    with file.open("a") as opened:
        opened.write(text)


def commit(root):
    git(root, "add", "-A")
    git(root, "commit", "-m", "Work")


def small_workspace(root, top=None, is_committed=True):
    files = {
        ".dvc/config": "[core]\n    analytics = false\n",
        ".dvc/.gitignore": "/config.local\n/tmp\n/cache\n",
        ".gitignore": "/.rlyard/\n/out\n/.env\n",
        "dvc.yaml": json.dumps({"stages": {"join": JOIN}}),
        "params.yaml": "format_version: 3\ntasks: [site]\nseeds: [0]\n",
        "stages/head.txt": "",
        "inputs/README.md": "Data\n",
    }
    write(root, files)
    git(top or root, "init", "-b", "main")
    if is_committed:
        commit(root)
    return root


def add_remotes(root, folder):
    """Give a workspace a git and a DVC remote in `folder`, and push its branch."""
    git(folder, "init", "--bare", "-b", "main", "team.git")
    git(root, "remote", "add", "origin", folder / "team.git")
    append(root / ".dvc/config", f"['remote \"shelf\"']\n    url = {folder / 'shelf'}\n")
    append(root / "params.yaml", "nightly: {dvc_remote: shelf, git_remote: origin}\n")
    commit(root)
    git(root, "push", "-u", "origin", "main")


def dvc_add(root, *paths):
    with open_repo(root) as repo:
        repo.add(list(paths))


def publish(root, *paths, with_data=True):
    """Do what a teammate does with new data: `dvc add`, `dvc push` and `git push`."""
    dvc_add(root, *paths)
    if with_data:
        with open_repo(root) as repo:
            repo.push(list(paths), remote="shelf")
    commit(root)
    git(root, "push")


def train(root, after_planning=lambda: None):
    def execute(stage, _):
        subprocess.run(stage.block["cmd"], shell=True, check=True)

    plan = plan_run(root)
    after_planning()
    with Reproducer(root, plan.graph) as reproducer:
        for name in plan.stages:
            reproducer.reproduce(name, execute)


def night(root, meanwhile=lambda: None, register=lambda *_: (), after_planning=lambda: None):
    """Run one night, and return the commit of the latest record."""
    loop.before_run(root)
    train(root, after_planning)
    meanwhile()
    with mock.patch.object(loop, "_register", register):
        list(loop.after_run(root))
    return list_records(root)[-1].commit


def result(root):
    return (root / "out").read_bytes().decode()
