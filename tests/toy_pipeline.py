"""A workspace with a cheap stage, which runs a test's code in the middle of its work."""

import json
import textwrap

from ruamel.yaml import YAML

from rlyard.pipeline.workspace import create_workspace

SCRIPT = """
import os, subprocess, sys, time
from pathlib import Path

def hook(name):
    if Path(name).exists():
        exec(Path(name).read_text(), globals())

def edit(file, old, new):
    Path(file).write_text(Path(file).read_text().replace(old, new))

VERSION = "one"
hook("before.py")
from rlyard.pipeline.stage.lifecycle import run_stage

with run_stage() as stage:
    checkpoint = stage.resume_folder / "checkpoint"
    print("resumed" if checkpoint.exists() else "afresh", flush=True)
    checkpoint.parent.mkdir(parents=True, exist_ok=True)
    checkpoint.touch()
    result = f"{VERSION} {stage.params.train_dt.width}"
    Path("out.txt").write_text(result)
    hook("during.py")
    Path("out.txt").write_text(result)
hook("after.py")
"""


def toy_workspace(root, command="python stages/toy.py", params=("train_dt",), deps=()):
    """`toy` writes out.txt from train_dt.width, and `copy` copies that."""
    create_workspace(root)
    (root / "stages/toy.py").write_text(SCRIPT)
    (root / "controllers/mine.py").write_text("GAIN = 1\n")
    deps = ["stages/toy.py", "controllers", *deps]
    toy = {"cmd": command, "params": list(params), "deps": deps, "outs": ["out.txt"]}
    copy = {"cmd": "cp out.txt copy.txt", "deps": ["out.txt"], "outs": ["copy.txt"]}
    (root / "dvc.yaml").write_text(json.dumps({"stages": {"toy": toy, "copy": copy}}))
    return root


def hooks(root, **code):
    """Set the code that runs `before`, `during` and `after` the stage's body, and no other."""
    for name in ("before", "during", "after"):
        (root / f"{name}.py").write_text(textwrap.dedent(code.get(name, "")))


def recorded(root):
    """The commands that dvc.lock or the run cache has a result of."""
    entries = [YAML().load(file) for file in root.glob(".dvc/cache/runs/*/*/*")]
    if (root / "dvc.lock").exists():
        entries += YAML().load(root / "dvc.lock")["stages"].values()
    return [entry["cmd"] for entry in entries]
