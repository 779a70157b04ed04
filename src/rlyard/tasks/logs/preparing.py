"""Learning a task's models from its logs, and testing them on the steps that were held out."""

from __future__ import annotations

import logging
import math
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium.spaces import Discrete
from safetensors.numpy import save

from rlyard.system.files import atomic_file, read_json, write_json
from rlyard.system.seeding import stream
from rlyard.tasks.logs.choices import ACTION_VALUES
from rlyard.tasks.logs.config import MEMBERS, ModelConfig
from rlyard.tasks.logs.env import Doubt
from rlyard.tasks.logs.fitting import fit_model
from rlyard.tasks.logs.model import Model
from rlyard.tasks.logs.scoring import model_warning
from rlyard.tasks.logs.steps import FEWEST_EPISODES, Steps, steps_of
from rlyard.tasks.logs.task import ARRAYS, members_of

log = logging.getLogger(__name__)

FEWEST_STEPS, MOST_OBSERVATIONS, LONGEST_HORIZON = 200, 1024, 1000
STEPS_AHEAD = 10
FRAGMENTS_HORIZON = 100  # For shuffled logs, which don't show how long an episode is.
_MOST_STARTS, _MOST_CHECKS, _USUAL_SHARE = 1000, 2000, 0.99
_HARMLESS_DISAGREEMENT, _LOST_FACTOR = 0.07, 3


def add_model(logs: Any, config: ModelConfig, folder: Path) -> None:
    """Learn a model from `logs`, a `Dataset`, and save it in the task's folder.

    If no model can be learned, this warns, and the task stays without a simulator.
    """
    stored = read_json(folder / "task.json")
    if logs.action_values:
        stored[ACTION_VALUES] = logs.action_values
        write_json(folder / "task.json", stored)
    if reason := _why_not(logs, config):
        log.warning("No model of %s is learned, so nothing is scored: %s.", stored["task"], reason)
        return
    print(f"{stored['task']} has no simulator. Learning models of it, to estimate scores in.")
    episodes, rng = [each for each in logs.episodes if len(each)], stream(config.seed, "held out")
    steps, longest = steps_of(episodes, logs.action_space, rng), max(map(len, episodes))
    has_fragments = any(each.is_fragment for each in episodes)
    usual = max(longest, FRAGMENTS_HORIZON) if has_fragments else longest
    horizon = config.horizon or min(usual, LONGEST_HORIZON)
    arrays = fit_model(steps.only(~steps.held_out), config)

    starts = np.array([each.observations[0].ravel() for each in episodes], np.float32)
    if has_fragments or len(episodes) < FEWEST_EPISODES or longest > horizon:
        starts = steps.states
    arrays["starts"] = starts[np.sort(rng.permutation(len(starts))[:_MOST_STARTS])]
    spaces = {"observation": logs.observation_space, "action": logs.action_space}
    actions = spaces.pop("action") if isinstance(logs.action_space, Discrete) else None
    for name, space in spaces.items():
        arrays |= {f"{name}_low": space.low, f"{name}_high": space.high}
    facts = {
        "horizon": horizon,
        "episodes": config.episodes,
        "action_choices": None if actions is None else [int(actions.start), int(actions.n)],
        "observation_names": logs.observation_names,
        "periods": logs.periods,
        "doubt": {split: _doubt(Model(arrays, members_of(split)), steps, rng) for split in MEMBERS},
    } | _held_out_checks(arrays, steps, rng)
    print(
        f"On held-out steps, its error {facts['steps_ahead']} steps ahead is "
        f"{facts['state_error']:.0%} of the observations' spread, and "
        f"{facts['reward_error']:.0%} of the rewards'."
    )
    if warning := model_warning(facts):
        log.warning("%s", warning)
    with atomic_file(folder / ARRAYS) as draft:
        draft.write_bytes(save({name: np.array(each, order="C") for name, each in arrays.items()}))
    write_json(folder / "task.json", stored | {"simulator": True, "learned_model": facts})


def _why_not(logs: Any, config: ModelConfig) -> str:
    shape = logs.observation_space.shape
    if not config.enabled:
        return "model.enabled is false"
    if logs.steps < FEWEST_STEPS:
        return f"it needs {FEWEST_STEPS} steps, and the logs have {logs.steps}"
    if not any(len(each.observations) > 1 for each in logs.episodes):
        return "the logs have no next observations"
    if len(shape) > 2 or math.prod(shape) > MOST_OBSERVATIONS:
        return f"it takes no images, and at most {MOST_OBSERVATIONS} observations"
    return ""


def _doubt(model: Model, steps: Steps, rng: np.random.Generator) -> dict[str, Any]:
    held = steps.only(steps.held_out)
    sample = held.only(held.draw(_MOST_CHECKS, rng))
    usual = float(np.quantile(model.disagreement(sample.states, sample.actions), _USUAL_SHARE))
    outside, ongoing = max(usual, _HARMLESS_DISAGREEMENT), steps.rewards[~steps.terminals]
    low = float(np.quantile(steps.rewards, 1 - _USUAL_SHARE))
    ends = bool(steps.terminals.any() and ongoing.sum() > 0)
    return Doubt(outside, _LOST_FACTOR * outside, low, ends)._asdict()


def _held_out_checks(
    arrays: dict[str, np.ndarray], steps: Steps, rng: np.random.Generator
) -> dict[str, Any]:
    """Return the test ensemble's errors on held-out steps, rolled out with the logged actions."""
    held = np.flatnonzero(steps.held_out)
    model = Model(arrays, members_of("test"))
    ahead = int(np.clip(np.median(steps.remaining[held]), 1, STEPS_AHEAD))
    rows = rng.permutation(held[steps.remaining[held] >= ahead - 1])[:_MOST_CHECKS]
    states, errors = np.stack([steps.states[rows]] * model.members), []
    for now in (rows + offset for offset in range(ahead)):
        predicted = model.predict(states, np.stack([steps.actions[now]] * model.members))
        rewards = np.where(steps.terminals[now], predicted.last_rewards, predicted.rewards)
        states = model.plausible(predicted.next_states)
        errors.append(rewards - steps.rewards[now])
    state_errors = (states - steps.next_states[now]) / model.state_scale
    state_errors = state_errors[:, steps.has_next[now]][..., arrays["highest"] > arrays["lowest"]]
    return {
        "steps_ahead": ahead,
        "state_error": _root_mean_square(state_errors),
        "reward_error": _root_mean_square(np.array(errors)) / (float(steps.rewards.std()) or 1.0),
    }


def _root_mean_square(values: np.ndarray) -> float:
    return math.sqrt(float(np.square(values).sum()) / max(values.size, 1))
