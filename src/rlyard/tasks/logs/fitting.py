"""Fitting the ensemble of `model`, as in PETS (Chua et al. 2018)."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from rlyard.system.ensembles import ensemble_layers, run_ensemble
from rlyard.system.seeding import stream, stream_seed
from rlyard.tasks.logs.config import MEMBERS, ModelConfig
from rlyard.tasks.logs.model import LOG_DEVIATIONS, Model
from rlyard.tasks.logs.steps import Steps

_ALL = sum(MEMBERS.values())
_BATCH, _PASSES, _UPDATES = 256, 80, (2000, 10_000)
_LEARNING_RATE, _WEIGHT_DECAY = 3e-3, 0.01
_MOST_DRAWS, _FEWEST_ENDS_AT_A_LIMIT, _FEW_VALUES = 2_000_000, 2, 16
_ENDS_IN_A_BATCH, _TERMINATION_WIDTHS = 64, (64, 64)


def fit_model(steps: Steps, config: ModelConfig) -> dict[str, np.ndarray]:
    """Fit the ensemble on the CPU, and return its arrays by name.

    Each member has its own initial weights and its own batches.
    """
    torch.manual_seed(stream_seed(config.seed, "model of the logs"))
    updates = config.updates or int(np.clip(_PASSES * len(steps.rewards) / _BATCH, *_UPDATES))
    known = np.hstack([steps.states, steps.actions])
    rewards = steps.rewards[:, None]
    targets = np.hstack([steps.next_states - steps.states, rewards, rewards])
    # Each step has only some of the three targets: the change of state, the reward if the episode
    # continues, and the reward if it ends.
    has_change = np.repeat(steps.has_next[:, None], steps.states.shape[1], axis=1)
    given = np.hstack([has_change, ~steps.terminals[:, None], steps.terminals[:, None]])
    reached = np.vstack([steps.states, steps.next_states])
    arrays = {
        "lowest": reached.min(axis=0),
        "highest": reached.max(axis=0),
        "is_whole": (reached % 1 == 0).all(axis=0),
        "reward_limits": np.array([rewards.min(), rewards.max()]),
    }
    arrays["few_valued"], arrays["values"] = _few_values(reached)
    arrays["input_mean"], arrays["input_scale"] = _moments(known, np.ones_like(known, bool))
    arrays["output_mean"], arrays["output_scale"] = _moments(targets, given)

    inputs = (known - arrays["input_mean"]) / _nonzero(arrays["input_scale"])
    targets = (targets - arrays["output_mean"]) / _nonzero(arrays["output_scale"])
    arrays["input_scale"] = _nonzero(arrays["input_scale"])
    draws = steps.draw(min(updates * _BATCH, _MOST_DRAWS), stream(config.seed, "batches"))
    layers = _fit_dynamics((inputs, targets, given, draws), config, updates)
    arrays |= _named("dynamics", layers)
    return arrays | _fit_ends(steps, Model(arrays, slice(None)), max(updates // 3, 1))


def _named(network: str, layers: nn.ParameterList) -> dict[str, np.ndarray]:
    return {f"{network}.{index}": each.detach().numpy() for index, each in enumerate(layers)}


def _fit_ends(steps: Steps, model: Model, updates: int) -> dict[str, np.ndarray]:
    """Fit the model of terminations, and return its arrays by name.

    Most episodes end when one observation passes a limit. A classifier learns the other ends.
    """
    after, missing = steps.next_states.copy(), ~steps.has_next
    guessed = model.predict(steps.states[missing], steps.actions[missing]).next_states
    after[missing] = guessed.mean(axis=0)
    ongoing = np.vstack([steps.states, after[steps.has_next & ~steps.terminals]])
    extremes = np.concatenate([(-ongoing).max(axis=0), ongoing.max(axis=0)])
    beyond = (np.hstack([-after, after]) > extremes) & steps.terminals[:, None]
    limits, explained = np.full_like(extremes, np.inf), np.zeros(len(after), bool)
    while (counts := beyond[~explained].sum(axis=0)).max() >= _FEWEST_ENDS_AT_A_LIMIT:
        side = counts.argmax()
        limits[side], explained = extremes[side], explained | beyond[:, side]
    arrays, ends = {"end_limits": limits}, steps.terminals[~explained]
    if 0 < ends.sum() < len(ends):
        inputs = model.inputs(after, steps.actions)[~explained]
        arrays |= _named("termination", _fit_termination(inputs, ends, updates))
    return arrays


def _few_values(states: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the columns that take only a few values, such as modes, and each one's values."""
    found = {i: own for i, own in enumerate(map(np.unique, states.T)) if len(own) <= _FEW_VALUES}
    values = np.array([np.resize(own, _FEW_VALUES) for own in found.values()], np.float32)
    return np.array(list(found), np.int64), values.reshape(len(found), _FEW_VALUES)


def _moments(values: np.ndarray, given: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each column's mean and standard deviation, over the rows in which it is given."""
    own = np.ma.masked_array(values.astype(np.float64), ~given)
    return own.mean(0).filled(0).astype(np.float32), own.std(0).filled(0).astype(np.float32)


def _nonzero(deviations: np.ndarray) -> np.ndarray:
    return np.where(deviations > 1e-8, deviations, 1).astype(np.float32)


def _minimise(layers: nn.ParameterList, loss: Callable[[], Tensor], updates: int) -> None:
    optimizer = torch.optim.AdamW(
        layers.parameters(), _LEARNING_RATE, weight_decay=_WEIGHT_DECAY, fused=True
    )
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, updates)
    for _ in range(updates):
        optimizer.zero_grad()
        loss().backward()
        optimizer.step()
        schedule.step()


def _fit_dynamics(
    data: tuple[np.ndarray, ...], config: ModelConfig, updates: int
) -> nn.ParameterList:
    """Train the networks that predict the change of state and the reward, and return their layers.

    `data` holds the inputs, the targets, a mask of the known targets, and the rows to draw from.
    """
    known, wanted, counted, draws = map(torch.from_numpy, data)
    size, (low, high) = wanted.shape[1], LOG_DEVIATIONS
    sizes = [known.shape[1], *[config.width] * config.layers, 2 * size]
    layers = ensemble_layers(_ALL, sizes, last_gain=0.1)
    layers[-1].data[..., size:] = math.log(-low / high)  # Deviations start at 1.

    def loss() -> Tensor:
        rows = draws[torch.randint(len(draws), (_ALL, _BATCH))]
        outputs = run_ensemble(list(layers), known[rows], functional.silu)
        errors = (outputs[..., :size] - wanted[rows]).square()
        logs = low + (high - low) * outputs[..., size:].sigmoid()
        # The likelihood, weighted by the deviation so that hard steps still count (Seitzer 2022).
        losses = logs.detach().exp() * (0.5 * errors * (-2 * logs).exp() + logs)
        return (losses * counted[rows]).mean()

    _minimise(layers, loss, updates)
    return layers


def _fit_termination(inputs: np.ndarray, terminals: np.ndarray, updates: int) -> nn.ParameterList:
    """Train the classifier of terminations, and return its layers.

    Terminations are rare, so they are oversampled. The last bias is then corrected for that.
    """
    layers = ensemble_layers(_ALL, [inputs.shape[1], *_TERMINATION_WIDTHS, 1], last_gain=0.1)
    ends, others = torch.from_numpy(inputs[terminals]), torch.from_numpy(inputs[~terminals])
    counts = _ENDS_IN_A_BATCH, _BATCH - _ENDS_IN_A_BATCH
    labels = (torch.arange(_BATCH) < counts[0]).float().expand(_ALL, -1)

    def loss() -> Tensor:
        pools = zip((ends, others), counts, strict=True)
        batch = torch.cat([pool[torch.randint(len(pool), (_ALL, n))] for pool, n in pools], dim=1)
        logits = run_ensemble(list(layers), batch, functional.silu)[..., 0]
        return functional.binary_cross_entropy_with_logits(logits, labels)

    _minimise(layers, loss, updates)
    layers[-1].data += math.log(len(ends) / len(others) * counts[1] / counts[0])
    return layers
