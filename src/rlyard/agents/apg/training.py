"""Training: simulate some days under the policy, and descend the gradient of their score."""

from __future__ import annotations

import copy
import logging
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from torch import nn

from rlyard.agents.apg.config import APGConfig
from rlyard.agents.apg.districts import Districts
from rlyard.agents.apg.history import HISTORY
from rlyard.agents.apg.muon import Muon
from rlyard.agents.apg.network import Network, Stretch
from rlyard.agents.apg.objective import score_terms
from rlyard.agents.apg.policy import APGPolicy
from rlyard.agents.apg.simulation import Seams, simulate
from rlyard.agents.homes import homes_of
from rlyard.agents.judging import Judge
from rlyard.system.checkpoints import load_checkpoint, save_checkpoint
from rlyard.system.devices import choose_device
from rlyard.tasks.district.differentiable import TorchBatteries
from rlyard.tasks.district.env import DistrictEnv

logger = logging.getLogger(__name__)

_GRADIENT_CLIP = 0.3
_ADAM_SHARE = 0.4  # Of the learning rate, for the biases and the thin layers.


class APG:
    """`env` is the training district. Only its data and equipment are used: it is never stepped."""

    def __init__(
        self, env: DistrictEnv, config: APGConfig, seed: int = 0, device: str = "auto"
    ) -> None:
        self.config, self.device, self._seed = config, choose_device(device), seed
        self.updates, self.env_steps, self.seconds = 0, 0, 0.0
        self.best_score: float | None = None
        homes, self._delay = homes_of(env, "apg"), env.rules.delay
        self._districts = Districts(env, homes, 24 * config.days, config.augment)
        self._batteries = TorchBatteries(env.engine.equipment, env.rules, self.device)
        self._action_energy = torch.tensor(homes.action_energy[0]).float().to(self.device)
        self._sizes = config.district_sizes if config.augment else homes.shape[1:]

        torch.manual_seed(seed)
        self.network, self._seams = Network(config), Seams()
        sample, _ = self._districts.sample(100, 5, 0, np.random.default_rng([seed, 0]))
        self.network.fit_scales(self._districts.as_seen(sample))
        self.best = copy.deepcopy(self.network)
        self._all = nn.ModuleList([self.network, self.best, self._seams]).to(self.device)
        wide = [
            each for each in self.network.parameters() if each.ndim == 2 and min(each.shape) > 4
        ]
        thin = [each for each in self.network.parameters() if not any(each is w for w in wide)]
        decay = config.weight_decay
        self._optimizers: dict[str, torch.optim.Optimizer] = {
            "muon": Muon(wide, decay),
            "adam": torch.optim.AdamW(thin, betas=(0.9, 0.99), weight_decay=decay, fused=True),
        }

    def update(self) -> dict[str, float]:
        config, rng = self.config, np.random.default_rng([self._seed, self.updates + 1])
        size, phase = self._sizes[self.updates % len(self._sizes)], int(rng.integers(24))
        stretch, own = self._districts.sample(max(config.batch_size // size, 1), size, phase, rng)
        stretch = Stretch(*(part.to(self.device) for part in stretch))
        start, unit = self._seams.start(phase, stretch, rng), stretch.unit[..., None]
        codes, forecasts = self.network.encode(self._districts.as_seen(stretch))
        plant = self._batteries.take(own), self._action_energy[own], self._delay
        days = simulate(self.network, codes, stretch, start, *plant)

        terms = score_terms(stretch, days.drawn, start.drawn, self._delay)
        grid = (terms["ramping"] + config.peak_weight * terms["load_factor"]) / 2
        score = (terms["price"] + terms["emission"] + grid) / 3
        # A full or empty battery ignores its action, and so would give the action no gradient.
        refused = ((days.asked - days.drawn.detach()) / unit).square().mean()
        following = (stretch.load - stretch.solar)[..., HISTORY:] / unit
        forecast_error = (forecasts.permute(1, 2, 0) - following).abs().mean()
        loss = score + self._seams.worth[phase].item() * days.charge.mean()
        loss = loss + config.refusal_weight * refused + config.forecast_weight * forecast_error

        norm = self._descend(loss)
        self._seams.learn(phase, stretch, start, days, rng)
        self.env_steps += days.drawn.numel()
        measures = {name: 1 + value for name, value in (terms | {"score": score}).items()}
        measures |= {"forecast_error": forecast_error, "gradient_norm": norm}
        return {name: value.item() for name, value in measures.items()}

    def _descend(self, loss: torch.Tensor) -> torch.Tensor:
        self.network.zero_grad()
        loss.backward()
        norm = nn.utils.clip_grad_norm_(self.network.parameters(), _GRADIENT_CLIP)
        if not norm.isfinite():
            raise FloatingPointError(
                f"Training diverged at update {self.updates + 1}. Lower the learning rate."
            )
        # A short warm-up, and after the first fifth a straight line to zero.
        left = (1 - self.updates / self.config.updates) / 0.8
        self.updates += 1
        rate = self.config.learning_rate * min(self.updates / 20, 1, left)
        for optimizer, share in zip(self._optimizers.values(), (1, _ADAM_SHARE), strict=True):
            optimizer.param_groups[0]["lr"] = rate * share
            optimizer.step()
        return norm

    def train(
        self,
        judge: Judge | None = None,
        log: Callable[[int, dict[str, float]], None] = lambda update, metrics: None,
        checkpoint: Path | None = None,
    ) -> APGPolicy:
        """The policy that `judge` likes best, or else the last. Goes on from `checkpoint`."""
        config, kept = self.config, ("updates", "env_steps", "seconds", "best_score")
        if checkpoint and checkpoint.exists():
            notes = load_checkpoint(checkpoint, self._all, self._optimizers)
            vars(self).update({name: notes[name] for name in kept})
            logger.warning("Going on from update %d.", self.updates)
        started, recent = time.perf_counter() - self.seconds, []
        while self.updates < config.updates:
            recent.append(self.update())
            last = self.updates == config.updates
            judged = last or self.updates % config.evaluate_every == 0
            if judged or self.updates % config.log_every == 0:
                metrics = {name: float(np.mean([m[name] for m in recent])) for name in recent[0]}
                log(self.updates, metrics | (self._keep_if_best(judge) if judged else {}))
                recent.clear()
                self.seconds = time.perf_counter() - started
                if checkpoint:
                    notes = {name: getattr(self, name) for name in kept}
                    save_checkpoint(checkpoint, self._all, self._optimizers, notes)
        return APGPolicy(self.best)

    def _keep_if_best(self, judge: Judge | None) -> dict[str, float]:
        score = judge.score(APGPolicy(self.network)) if judge else None
        if score is None or (judge and judge.prefers(score, self.best_score)):
            self.best.load_state_dict(self.network.state_dict())
            self.best_score = score
        return {} if score is None else {"validation/score": score}
