"""Each of rlyard's own torch learners on a GPU: checked against the CPU, and timed on both.

    python benchmarks/on_gpu.py [LEARNER ...] [--device cuda] [--sizes default paper] [--publish]

Run it from a checkout. It makes its own data, and needs torch, NumPy, Numba and SciPy, with these
small wheels and what they require: charset-normalizer, gymnasium, nvidia-ml-py, pillow,
platformdirs, psutil, pydantic, ruamel.yaml, safetensors and threadpoolctl. `--device cpu` tries the
script itself, and gives the CPU's times. `--any-kernels` runs as `compute.deterministic: false`
does, to show what deterministic kernels cost.

The three APGs' gradients pass through the three differentiable simulators, and so check those.
"""

from __future__ import annotations

import os
import sys
import tempfile
import time
import warnings
from collections.abc import Callable, Mapping
from functools import partial
from itertools import islice
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NamedTuple
from unittest import mock

CHECKOUT = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(CHECKOUT / "src"))

import figures
import made_up_tasks
import numpy as np
import torch
from ruamel.yaml import YAML

from rlyard.agents.loading import load_policy
from rlyard.agents.registry import find_algorithm
from rlyard.agents.rules.simple import RandomActions
from rlyard.data.episodes import Dataset, Episode
from rlyard.learning.cuda_graphs import SWITCH
from rlyard.learning.job import TrainingJob
from rlyard.learning.metrics import as_numbers
from rlyard.learning.resuming import restore_training, save_training
from rlyard.system.cores import limit_threads
from rlyard.system.determinism import deterministic_kernels
from rlyard.system.devices import choose_device, describe_device
from rlyard.system.settings import merged
from rlyard.tasks.contract import TaskKind
from rlyard.tasks.district import KIND as DISTRICT
from rlyard.tasks.features.definition import without_features
from rlyard.tasks.gymnasium import KIND as GYMNASIUM
from rlyard.tasks.gymnasium.env import as_batch
from rlyard.tasks.rollout import context_for_policy, transitions
from rlyard.tracking.telemetry import Telemetry

MOST_STALLS, ACTION_TOLERANCE, TIMED_SECONDS = 2, 0.01, 2
# APG's districts have five sizes, and a size is first replayed at its second turn.
REPEATED_UPDATES = 16
RECORDING_UPDATES = 50  # Before a timing with graphs, so that nearly all have been recorded.
PENDULUM = partial(as_batch, "Pendulum-v1")


class Case(NamedTuple):
    # The paper's sizes. APG has no paper, so these are merely large. None: another case has them.
    paper: Mapping[str, Any] | None
    make_env: Callable[[], Any] = made_up_tasks.batteries_env
    # How far the first update's gradient may be from the CPU's, as a share of its length. None if
    # the update draws on its device, so that the two can't agree.
    tolerance: float | None = 0.02
    changes: Mapping[str, Any] = {}  # For the check and the timings alike.
    kind: TaskKind = DISTRICT  # Whose defaults apply.


# With these, a learner only makes updates, on the recorded data.
DREAMER_UPDATES = {"pretrain": 10**6, "prefill": 0}
MBMPO_UPDATES = {"steps": 0, "meta_steps": 1, "warm_up": 1, "ensemble": {"max_updates": 20}}
CASES = {
    "apg": Case({"width": 256, "head_width": 128, "batch_size": 4096}),
    "heat_apg": Case({"width": 256, "memory": 128, "batch_size": 768}, made_up_tasks.heat_env),
    "site_apg": Case({"width": 256, "batch_size": 4096}, made_up_tasks.site_env),
    "bc": Case({"width": 256}),
    "iql": Case({"width": 256}),
    "dt": Case(
        {"context": 20, "width": 128, "layers": 3, "heads": 1, "batch_size": 64},
        changes={"target_return": 1.0},
    ),
    "dreamer": Case(
        {"version": 2, "setting": "paper", "imag_horizon": 15, "imag_starts": 0},
        tolerance=None,
        changes=DREAMER_UPDATES,
    ),
    "dreamer-gymnasium": Case(None, PENDULUM, None, DREAMER_UPDATES, GYMNASIUM),
    "mbmpo": Case(
        {"ensemble": {"width": 512, "layers": 3}, "width": 32, "first_order": False}
        | {"starts": 50, "repeats": 1, "horizon": 200},
        tolerance=None,
        changes=MBMPO_UPDATES,
    ),
    "mbmpo-gymnasium": Case(None, PENDULUM, None, MBMPO_UPDATES, GYMNASIUM),
}


def recorded(env: Any) -> Dataset:
    steps = list(transitions(env, RandomActions()))
    observations = np.array([steps[0].observations, *(each.step.observations for each in steps)])
    actions = np.array([each.actions for each in steps], np.float32)
    rewards = np.array([each.step.rewards for each in steps], np.float32)
    streams = zip(*(each.swapaxes(0, 1) for each in (observations, actions, rewards)), strict=True)
    context = env.context
    spaces = context.observation_space, context.action_space
    episodes = [Episode(*own, False) for own in streams]
    return Dataset(episodes, *spaces, context.observation_names, dict(context.periods))


def trainer_for(name: str, changes: Mapping[str, Any], device: str, scratch: Path) -> Any:
    """Return a started trainer with the default run's settings, less the district's features."""
    algorithm, case = find_algorithm(name.partition("-")[0]), CASES[name]
    block = YAML(typ="safe").load(CHECKOUT / "params.yaml").get(algorithm.stage, {})
    values = without_features(merged(case.kind.defaults(algorithm.name), block))
    values = merged(merged(values, case.changes), changes)
    values.pop("enabled", None)
    config = algorithm.Config.parse(merged(algorithm.defaults_given(values), values), name)
    folder, data = Path(tempfile.mkdtemp(dir=scratch)), partial(recorded, case.make_env())
    # Nothing is validated here, so one environment stands in for all of the task's.
    makers = dict.fromkeys(("make_training_env", "make_env", "make_preview_env"), case.make_env)
    task: Any = SimpleNamespace(lower_is_better=True, has_training_batch=False, **makers)
    trainer = algorithm.trainer(config, TrainingJob(0, device, task, data, folder, folder))
    trainer.start()
    return trainer


def first_update(trainer: Any) -> Callable[[], Any]:
    """Make the trainer's first update, and return a function that makes another."""
    while not (metrics := trainer.step()):
        pass
    as_numbers([metrics])
    if hasattr(trainer, "meta_step"):  # Its step is a whole iteration.
        return partial(trainer.meta_update, trainer.model.draw_starts(trainer.data))
    return trainer.step


def gradient_of(trainer: Any) -> torch.Tensor:
    gradients = [each.grad for each in trainer.networks.parameters() if each.grad is not None]
    return torch.cat([each.flatten() for each in gradients]).cpu()


def stalls_in(update: Callable[[], Any], device: torch.device) -> int:
    if device.type != "cuda":
        return 0
    with warnings.catch_warnings(record=True, action="always") as caught:
        torch.cuda.set_sync_debug_mode("warn")
        update()
        torch.cuda.set_sync_debug_mode("default")
    return sum("synchronizing CUDA operation" in str(each.message) for each in caught)


def action_gap(name: str, folder: Path, device: str) -> float:
    """Return the largest gap between a policy's actions on the CPU and on the device.

    Both get the same inputs, for three days.
    """
    env, other = CASES[name].make_env(), load_policy(folder, device)
    other.reset(context_for_policy(env.context, 0))
    space, rewards, gaps = env.context.action_space, np.zeros(env.context.batch_size), []
    for each in islice(transitions(env, load_policy(folder, "cpu")), 72):
        actions = other.act(each.observations, rewards).clip(space.low, space.high)
        gaps.append(np.abs(actions - each.actions).max())
        rewards = each.step.rewards
    return float(np.max(gaps))


def graphs(are_used: bool) -> Any:
    return mock.patch.dict(os.environ, {SWITCH: str(int(are_used))})


def repeats(name: str, device: str, scratch: Path) -> bool:
    """Return whether a seed gives the same weights with graphs and without, to the last bit."""
    weights = []
    for are_used in (True, False):
        with graphs(are_used):
            update = first_update(trainer := trainer_for(name, {}, device, scratch))
            for _ in range(REPEATED_UPDATES):
                update()
        weights.append([each.cpu() for each in trainer.networks.state_dict().values()])
    return all(map(torch.equal, *weights))


def check(name: str, device: torch.device, scratch: Path, must_repeat: bool) -> bool:
    changes, tolerance = {"dropout": 0.0} if name == "dt" else {}, CASES[name].tolerance
    first_update(on_cpu := trainer_for(name, changes, "cpu", scratch))
    update = first_update(trainer := trainer_for(name, changes, str(device), scratch))
    expected = gradient_of(on_cpu)
    gap = float((gradient_of(trainer) - expected).norm() / expected.norm())
    with graphs(False):  # A recording waits once, and a replay would hide what it holds.
        stalls = stalls_in(update, device)
    save_training(checkpoint := scratch / f"{name}.safetensors", trainer)
    restore_training(checkpoint, trainer)
    as_numbers([update() for _ in range(10)])
    trainer.current_policy().save(scratch / name)
    actions = action_gap(name, scratch / name, str(device))
    is_right = (tolerance is None or gap <= tolerance) and actions <= ACTION_TOLERANCE
    is_same = repeats(name, str(device), scratch)
    is_right = is_right and stalls <= MOST_STALLS and (is_same or not must_repeat)
    gradient = "Not comparable" if tolerance is None else f"{gap:.1e}"
    cells = f"{gradient} | {actions:.1e} | {stalls} | {'the same' if is_same else 'OTHERS'}"
    print(f"| `{name}` | {cells} | {'yes' if is_right else 'NO'} |")
    return is_right


def milliseconds(trainer: Any, untimed: int = 0) -> float:
    """Return the mean time of an update, with the drawing of its batch."""
    update = first_update(trainer)
    as_numbers([update() for _ in range(untimed)])
    started, metrics = time.perf_counter(), []
    while time.perf_counter() - started < TIMED_SECONDS:
        metrics.append(update())
    as_numbers(metrics)  # This waits for the device.
    return 1000 * (time.perf_counter() - started) / len(metrics)


def time_updates(name: str, size: str, device: str, scratch: Path, found: figures.Figures) -> None:
    if (changes := CASES[name].paper if size == "paper" else {}) is None:
        return
    on_cpu = milliseconds(trainer_for(name, changes, "cpu", scratch))
    found.cost(f"{name}/{size}/cpu_ms", on_cpu)
    if device != "cpu":
        with graphs(False):
            launched = milliseconds(trainer_for(name, changes, device, scratch))
        found.note(f"{name}/{size}/without_graphs_ms", launched)
        replayed = milliseconds(trainer_for(name, changes, device, scratch), RECORDING_UPDATES)
        found.cost(f"{name}/{size}/gpu_ms", replayed, figures.Reference("one core", on_cpu))


def main() -> None:
    parser = figures.new_parser(__doc__)
    parser.add_argument("learners", nargs="*", help=f"of {', '.join(CASES)}; by default, all")
    parser.add_argument("--device", default="cuda")
    parser.add_argument(
        "--sizes", nargs="*", default=["default", "paper"], choices=["default", "paper"]
    )
    parser.add_argument("--any-kernels", action="store_true", help="as deterministic: false does")
    arguments = parser.parse_args()
    if unknown := set(arguments.learners) - set(CASES):
        parser.error(f"there is no learner {unknown.pop()}")
    if arguments.publish and (arguments.any_kernels or arguments.device == "cpu"):
        parser.error("the published times are those of a GPU with deterministic kernels")
    names, device = arguments.learners or list(CASES), choose_device(arguments.device)
    must_repeat = not arguments.any_kernels
    limit_threads(1)
    torch.backends.cudnn.allow_tf32 = False  # So that the LSTMs can be compared.
    print(card := f"{describe_device(device)} with torch {torch.__version__}", end="\n\n")
    samples: list[Mapping[str, float]] = []
    with (
        figures.checking(__file__, arguments.publish, card) as found,
        deterministic_kernels(device.type, must_repeat),
        tempfile.TemporaryDirectory() as folder,
    ):
        with Telemetry(lambda _, own: samples.append(own)):
            print("| Learner | Gradient's gap | Actions' gap | Stalls | A seed's weights | Right |")
            print("|---" * 6 + "|")
            for name in names:
                found.require(check(name, device, Path(folder), must_repeat), f"{name} is wrong.")
        readings = [key for key in samples[-1] if key.startswith("system/gpu_0")]
        for key in readings:
            print(f"{key}: at most {max(sample.get(key, 0) for sample in samples):.0f}")
        found.require(device.type != "cuda" or bool(readings), "The telemetry shows no GPU.")
        for name in names:
            for size in arguments.sizes:
                time_updates(name, size, str(device), Path(folder), found)


if __name__ == "__main__":
    main()
