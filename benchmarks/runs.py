"""Training one learner as its stage would, without DVC, and keeping finished runs."""

from __future__ import annotations

import functools
import hashlib
import json
import math
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from figures import processor

from rlyard.learning.acting import for_acting
from rlyard.learning.fit import fit
from rlyard.learning.job import TrainingJob
from rlyard.learning.validation import SCORE
from rlyard.pipeline.params.by_task import task_config
from rlyard.pipeline.params.file import ParamsEdit
from rlyard.pipeline.params.task_learners import learner_named
from rlyard.system.cores import limit_threads
from rlyard.system.files import file_md5, read_json, write_json
from rlyard.system.memory import keep_freed_memory
from rlyard.tasks.loading import load_task
from rlyard.tasks.rollout import mean_score

ROOT = Path(__file__).resolve().parents[1]
SEEDS = (0, 1, 2)
_CODE = ("src", "stages", "flows", "envs", "presets", "*.yaml", "*.toml", "benchmarks/*.py")
_SHOWN = (
    SCORE,
    "return",
    "real/return",
    "reward_loss",
    "actor_ent",
    "model/error_0",
    "policy/deviation",
)
Result = dict[str, Any]  # `curve` has pairs of environment steps and a validation score.


@functools.cache
def _code_stamp() -> str:
    """Return a hash of the processor, and of all code, settings and locks that make a result."""
    command = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", *_CODE]
    listed = subprocess.run(command, cwd=ROOT, check=True, capture_output=True, text=True).stdout
    files = sorted(name for name in listed.split("\0") if (ROOT / name).is_file())
    hashes = [processor(), *((name, file_md5(ROOT / name)) for name in files)]
    return hashlib.sha256(json.dumps(hashes).encode()).hexdigest()[:12]


def for_this_code(folder: Path) -> Path:
    """Return the subfolder for what the present code makes. Any edit leads to another one."""
    return folder.resolve() / _code_stamp()


def once(file: Path, work: Callable[[], Result]) -> Result:
    """Return the result of `work`, which is kept for as long as the code stays the same."""
    kept = for_this_code(file.parent) / file.name
    if not kept.exists():
        write_json(kept, work())
    return read_json(kept)


def from_scratch(
    environment: Mapping[str, Any],
    name: str,
    values: Mapping[str, Any],
    seed: int,
    split: str = "test",
    device: str = "cpu",
    weights: str = "kept",
) -> Result:
    """Train a learner without offline data, and return its scores, time and learning curve.

    `environment` is an entry of `gymnasium.environments`, and `values` are as for `-S`. The result
    has the return on `split` under the name of the `weights` that played: `last`, or `kept` for the
    checkpoint that validation chose.
    """
    limit_threads(1)
    keep_freed_memory()
    own = {"tasks": ["task"], "gymnasium.environments.task": dict(environment)}
    params = ParamsEdit(ROOT, dict(values) | own | {"train_marl.tasks": []}).params
    kind, learner = params.kind_of("task"), learner_named(params, "task", name)
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        kind.prepare("task", task_config(params, "task", kind), folder / "prepared")
        task, started = load_task(folder / "prepared"), time.process_time()
        job = TrainingJob(seed, device, task, _no_data, folder, folder, _Printer(), has_data=False)
        trainer = learner.algorithm.trainer(learner.config, job)
        kept = fit(trainer, job.judge, job.log)
        seconds, env = time.process_time() - started, task.make_env(split)
        policy = kept if weights == "kept" else trainer.current_policy()
        scores = {weights: mean_score(env, for_acting(policy))}
        job.close()
    validations = [each for each in trainer.progress.validations if each[0] == SCORE]
    curve = [(steps * task.action_repeat, score) for _, steps, _, score in validations]
    return scores | {"cpu_seconds": seconds, "curve": curve}


def describe_gpu(device: str) -> str:
    """Return the card and the torch that a device's name leads to, or nothing for the CPU."""
    import torch

    from rlyard.system.devices import choose_device, describe_device

    chosen = choose_device(device)
    return (
        "" if chosen.type == "cpu" else f"{describe_device(chosen)} with torch {torch.__version__}"
    )


class _Printer:
    """This prints the latest value of each metric at every validation."""

    def __init__(self) -> None:
        self._latest: dict[str, Any] = {}

    def __call__(self, step: int, metrics: Mapping[str, Any]) -> None:
        self._latest |= {name: each for name, each in metrics.items() if name in _SHOWN}
        if SCORE in metrics:
            shown = "  ".join(f"{name} {each:.4g}" for name, each in self._latest.items())
            print(f"step {step}  {shown}", file=sys.stderr, flush=True)


def _no_data() -> Any:
    raise AssertionError("The learner was told that there is no data.")


def each_seed(results: Sequence[Result], key: str) -> list[float]:
    return [result[key] for result in results]


def plot_curves(
    panels: Mapping[str, Mapping[str, Sequence[Result]]], marks: Mapping[str, float], file: Path
) -> None:
    """Plot a panel for each task, with each method's mean and seeds, and any published figure."""
    from matplotlib.figure import Figure

    columns = min(len(panels), 4)
    rows = math.ceil(len(panels) / columns)
    figure = Figure(figsize=(max(3.4 * columns, 5), 3 * rows), layout="constrained")
    grid = [figure.add_subplot(rows, columns, place + 1) for place in range(len(panels))]
    for axes, (title, methods) in zip(grid, panels.items(), strict=True):
        for number, (method, results) in enumerate(methods.items()):
            curves = [np.array(result["curve"]).T for result in results]
            steps = curves[0][0]
            scores = np.array([np.interp(steps, *curve) for curve in curves])
            axes.plot(steps / 1000, scores.T, color=f"C{number}", alpha=0.3, linewidth=0.8)
            axes.plot(steps / 1000, scores.mean(0), color=f"C{number}", label=method)
        if title in marks:
            axes.axhline(marks[title], color="black", linestyle=":", label="Published")
        axes.set(title=title, xlabel="Environment steps (thousands)")
        axes.spines[["top", "right"]].set_visible(False)
    grid[0].set_ylabel("Return")
    grid[0].legend(frameon=False)
    figure.savefig(file, dpi=110)
