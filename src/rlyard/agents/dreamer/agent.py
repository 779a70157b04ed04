"""The agent: the world model, the actor-critics, and one update of them all."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from rlyard.agents.dreamer.behaviour import Aims, Behaviour, Dream
from rlyard.agents.dreamer.config import DreamerConfig
from rlyard.agents.dreamer.exploration import Explorer
from rlyard.agents.dreamer.optimizer import Optimizer
from rlyard.agents.dreamer.rssm import State
from rlyard.agents.dreamer.spaces import Observations, describe_actions
from rlyard.agents.dreamer.world_model import Batch, WorldModel
from rlyard.learning.cuda_graphs import Graphed
from rlyard.learning.metrics import as_numbers
from rlyard.system.devices import has_fast_bfloat16, upload
from rlyard.tasks.interface import Context

Arrays = Mapping[str, np.ndarray]
_LEAST_REWARD_UNIT = 1e-6  # So that a later reward of 100 still fits the bins.
_DISCOUNT_RISES = (0.15, 0.65)  # Between these shares of training.


class Learners(NamedTuple):
    """Which behaviours an update trains, beside the world model."""

    task: bool = True
    explorer: bool = True


BOTH = Learners()


@contextmanager
def _without_denormals() -> Iterator[None]:
    """Round denormal numbers to zero: unused bins get them, and a CPU multiplies them slowly."""
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(False)


class Agent(nn.Module):
    """Holds the world model and the behaviours that are learned in it, and updates them."""

    reward_unit: Tensor

    def __init__(self, config: DreamerConfig, context: Context, device: torch.device) -> None:
        super().__init__()
        self.config = config
        observations = Observations.of(context, config)
        actions = describe_actions(context.action_space, config)
        self.model = WorldModel(config, observations, actions).to(device)
        self.behaviour = Behaviour(self.model)
        learns_to_explore = config.expl_behavior in ("Plan2Explore", "ModelLoss")
        self.explorer = Explorer(self.model) if learns_to_explore else None
        self.model_optimizer = Optimizer("model", self.model, config.model_opt)
        self.mixed_precision = config.precision == 16 and has_fast_bfloat16(device)
        held = (value for module in self.modules() for value in vars(module).values())
        self._optimizers = [each for each in held if isinstance(each, Optimizer)]
        # The size of a task's rewards, if they are small. All that is learned is in this unit.
        unit = torch.ones((), device=device)
        self.register_buffer("reward_unit", unit, persistent=config.value_norm)
        self._graphed = Graphed(self._learn, self.optimizers().values())

    def optimizers(self) -> dict[str, torch.optim.Optimizer]:
        """Return the optimisers by name and type, so a new type ignores a checkpoint's state."""
        return {
            f"{owner}.{value.name}_{type(part).__name__}": part
            for owner, module in self.named_modules()
            for value in vars(module).values()
            if isinstance(value, Optimizer)
            for part in value.parts
        }

    def set_progress(self, done: float, task_updates: int = 0) -> None:
        """Set the learning rates and the entropy bonus for this share of training.

        The task's actor has had `task_updates`. It starts slowly, while its critic is still wrong.
        """
        config, actor = self.config, self.behaviour.actor_optimizer
        share = 1 - (1 - config.final_lr_share) * min(max(2 * done - 1, 0), 1)
        warmth = min((task_updates + 1) / max(config.actor_warmup, 1), 1) ** 2
        for optimizer in self._optimizers:
            optimizer.scale_rate(share * warmth if optimizer is actor else share)
        last = config.actor_ent_discrete if self.behaviour.actor.discrete else 1.0
        multiple = last * (config.actor_ent_start / last) ** max(1 - 2 * done, 0)
        self.behaviour.entropy_bonus = multiple * config.actor_ent

    def limit_discount(self, start: float, done: float) -> None:
        """Set the task's discount for this share of training. Its horizon grows geometrically."""
        risen = float(np.interp(done, _DISCOUNT_RISES, (0, 1)))
        shortfall = (1 - start) ** (1 - risen) * (1 - self.config.discount) ** risen
        self.behaviour.highest_discount = 1 - shortfall

    def fit_scales(self, episodes: Sequence[Arrays]) -> None:
        """Standardise vector observations and continuous actions by these episodes."""

        def all_of(key: str, start: int = 0) -> Tensor:
            return torch.from_numpy(np.concatenate([each[key][start:] for each in episodes]))

        for key, features in self.model.features_of.items():
            if key not in self.model.observations.choices:
                features.fit(all_of(key).to(self.model.device))
        if self.model.replayed_features:
            self.model.replayed_features.fit(all_of("vector").to(self.model.device))
        if not self.model.action_scale.choices:
            self.model.standardise_action.fit(all_of("action", 1))

    def fit_reward_unit(self, episodes: Sequence[Arrays]) -> None:
        """Take the mean size of the rewards that are not zero as their unit, if it is below 1."""
        sizes = np.abs(np.concatenate([each["reward"] for each in episodes]))
        if sizes.any() and self.config.value_norm and self.config.clip_rewards == "identity":
            self.reward_unit.fill_(float(sizes[sizes > 0].mean().clip(_LEAST_REWARD_UNIT, 1)))

    def stretch_imagination(self) -> None:
        """Apply `imag_stretch` from now on."""
        self.config = self.behaviour.config = self.config.stretched()
        if self.explorer:
            self.explorer.behaviour.config = self.config
        self._graphed.forget()

    def update(self, sequences: Arrays, number: int) -> dict[str, float]:
        """Call `learn`, and return its metrics as numbers."""
        return as_numbers([self.learn(sequences, number)])[0]

    def learn(self, sequences: Arrays, number: int, learners: Learners = BOTH) -> dict[str, Tensor]:
        """Update the world model, and then the behaviours inside it. `number` counts updates."""
        device = self.model.device
        batch = {key: upload(each, device) for key, each in sequences.items()}
        chosen = upload(self._starts(sequences), device)
        learn = self._graphed if self._is_usual_update(batch, len(chosen)) else self._learn
        metrics = learn(batch, chosen, learners, self.behaviour.aims)
        self.behaviour.follow_critic(number)
        if self.explorer and learners.explorer:
            self.explorer.behaviour.follow_critic(number)
        return metrics

    def _is_usual_update(self, batch: Batch, starts: int) -> bool:
        """Return whether other updates launch the same kernels, so that a graph can serve them.

        They don't if each draws its priors from an ensemble, or if episodes' ends have cost this
        one some of its starts.
        """
        config = self.config
        ahead = 0 if self.model.replayed_features is None else config.imag_horizon
        usual = config.imag_starts, batch["is_first"][ahead:].numel()
        return starts in usual and config.rssm.ensemble == 1

    def _learn(
        self, batch: Batch, chosen: Tensor, learners: Learners, aims: Aims
    ) -> dict[str, Tensor]:
        model, config = self.model, self.config
        batch = {**batch, "reward": batch["reward"] / self.reward_unit}

        def reward_of(dream: Dream) -> Tensor:
            return model.reward(dream.features[1:])

        # Cached copies of the weights would outlive an optimiser's step.
        precision = torch.autocast(
            model.device.type, torch.bfloat16, self.mixed_precision, cache_enabled=False
        )
        with precision, _without_denormals():
            loss, observed, metrics = model.loss(batch)
            if learners.task and (weight := config.loss_scales.replay_critic):
                on_replay = self.behaviour.replay_loss(
                    model, observed.features, batch, aims.discount
                )
                loss, metrics["replay_critic_loss"] = loss + weight * on_replay, on_replay
            metrics |= self.model_optimizer.descend(loss)
            replayed = model.replayed(batch)
            start = State(*(part.flatten(0, 1)[chosen] for part in observed.states))
            is_terminal = batch["is_terminal"].flatten()[chosen]
            if replayed is not None:  # The observations that really followed each start.
                ahead = torch.arange(1, config.imag_horizon + 1, device=chosen.device)[:, None]
                replayed = replayed.flatten(0, 1)[chosen + replayed.shape[1] * ahead]
            if learners.task:
                metrics |= self.behaviour.update(
                    model, start, is_terminal, reward_of, aims, replayed
                )
                for name in ("reward_mean", "critic", "critic_target"):
                    metrics[name] = metrics[name] * self.reward_unit
            if self.explorer and learners.explorer:
                metrics |= self.explorer.update(
                    model, observed, batch, start, is_terminal, replayed
                )
        return metrics

    def _starts(self, sequences: Arrays) -> Tensor:
        """Choose the rows of a flattened batch to imagine from."""
        is_first, horizon = sequences["is_first"], self.config.imag_horizon
        allowed = np.ones(is_first.size, bool)
        if self.model.replayed_features is not None:  # The horizon must stay within the episode.
            episodes = is_first.cumsum(0)
            is_unbroken = (episodes[horizon:] == episodes[:-horizon]).ravel()
            # If all episodes are shorter than the horizon, the next one has to stand in.
            allowed = is_unbroken | ~is_unbroken.any()
        places = torch.from_numpy(np.flatnonzero(allowed))
        return places[torch.randperm(len(places))[: self.config.imag_starts or None]]
