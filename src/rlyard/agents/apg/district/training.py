"""Training: simulate some days under the policy, and descend the gradient of their score."""

from __future__ import annotations

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from rlyard.agents.apg.config import APGConfig
from rlyard.agents.apg.descent import Descent
from rlyard.agents.apg.district.districts import DistrictSampler
from rlyard.agents.apg.district.history import HISTORY
from rlyard.agents.apg.district.network import Network, Stretch
from rlyard.agents.apg.district.objective import score_terms
from rlyard.agents.apg.district.policy import APGPolicy
from rlyard.agents.apg.district.simulation import (
    BatteryStart,
    BoundaryStates,
    SimulatedDays,
    simulate,
)
from rlyard.learning.cuda_graphs import Graphed
from rlyard.learning.muon import Muon, split_for_muon
from rlyard.learning.resuming import BEST, move_weights
from rlyard.learning.starting import CRITIC_SHARE, hold_still, take_weights
from rlyard.learning.trainer import Intervals, Metrics, Trainer
from rlyard.system.devices import choose_device, upload
from rlyard.tasks.district.differentiable import TorchBatteries
from rlyard.tasks.district.env import DistrictEnv
from rlyard.tasks.district.observations import homes_of

_ADAM_SHARE = 0.4  # Of the learning rate, for the biases and the thin layers.


class APGTrainer(Trainer):
    """APG's trainer. It uses the data and equipment of the district `env`, but never steps it."""

    def __init__(
        self, env: DistrictEnv, config: APGConfig, seed: int = 0, device: str = "auto"
    ) -> None:
        super().__init__()
        self.config, self.device, self._seed = config, choose_device(device), seed
        self.total = config.updates
        self.intervals = Intervals(config.log_every, config.evaluate_every, config.log_every)
        homes, self._delay = homes_of(env, "apg"), env.rules.delay
        self._districts = DistrictSampler(env, homes, 24 * config.days, config.augment)
        self._batteries = TorchBatteries(env.engine.equipment, env.rules, self.device)
        self._action_energy = torch.tensor(homes.action_energy[0]).float().to(self.device)
        self._sizes = config.district_sizes if config.augment else homes.shape[1:]

        torch.manual_seed(seed)
        self.network, self._boundaries = Network(config), BoundaryStates()
        sample, _ = self._districts.sample(100, 5, 0, np.random.default_rng([seed, 0]))
        self.network.fit_scales(self._districts.as_seen(sample))
        self.networks = nn.ModuleDict({"policy": self.network, "seams": self._boundaries})
        self.networks.to(self.device)
        wide, thin = split_for_muon(self.network.parameters())
        decay = config.weight_decay
        self.optimizers = {
            "muon": Muon(wide, decay),
            "adam": torch.optim.AdamW(thin, betas=(0.9, 0.99), weight_decay=decay, fused=True),
        }
        self._descent = Descent(
            network=self.network,
            optimizers=self.optimizers,
            learning_rate=config.learning_rate,
            updates=config.updates,
            warm_up_updates=20,
            decay_share=0.8,
            max_gradient_norm=0.3,
            rate_shares={"adam": _ADAM_SHARE},
        )
        self._graphed = Graphed(self._learn_from, self.optimizers.values())

    def start_from(self, policy: APGPolicy) -> None:
        """Take over the network. It waits until the states at a stretch's ends are its own."""
        take_weights(self.network, policy.network)
        optimizers, first = self.optimizers.values(), int(CRITIC_SHARE * self.total)
        hold_still(optimizers, self.network.parameters(), lambda: self.position < first)

    def step(self) -> Metrics:
        config, rng = self.config, np.random.default_rng([self._seed, self.position + 1])
        size, phase = self._sizes[self.position % len(self._sizes)], int(rng.integers(24))
        stretch, own = self._districts.sample(max(config.batch_size // size, 1), size, phase, rng)
        stretch = Stretch(*(upload(part, self.device) for part in stretch))
        start, worth = self._boundaries.start(phase, stretch, rng), self._boundaries.worth[phase]
        self._descent.set_rate(self.position)
        measures, days, slope = self._graphed(stretch, upload(own, self.device), start, worth)
        self.position += 1
        self._boundaries.learn(phase, stretch, slope, days, rng)
        self.env_steps += days.drawn.numel()
        return measures

    def _learn_from(
        self, stretch: Stretch, own: Tensor, start: BatteryStart, worth: Tensor
    ) -> tuple[Metrics, SimulatedDays, Tensor]:
        """Make an update on districts that have the batteries of the homes `own`.

        Also return the simulated days, and the loss's slope in the charge at their start.
        """
        config, unit = self.config, stretch.unit[..., None]
        start = start._replace(charge=start.charge.detach().requires_grad_())
        codes, forecasts = self.network.encode(self._districts.as_seen(stretch))
        plant = self._batteries.take(own), self._action_energy[own], self._delay
        days = simulate(self.network, codes, stretch, start, *plant)

        terms = score_terms(stretch, days.drawn, start.drawn, self._delay)
        grid = (terms["ramping"] + config.peak_weight * terms["load_factor"]) / 2
        score = (terms["price"] + terms["emission"] + grid) / 3
        # A full or empty battery ignores its action, and so would give the action no gradient.
        refused = ((days.asked - days.drawn.detach()) / unit).square().mean()
        following = (stretch.load[..., HISTORY:] - stretch.solar[..., HISTORY:]) / unit
        forecast_error = (forecasts.permute(1, 2, 0) - following).abs().mean()
        loss = score + worth * days.charge.mean()
        loss = loss + config.refusal_weight * refused + config.forecast_weight * forecast_error

        norm = self._descent.step(loss)
        measures = {name: 1 + value for name, value in (terms | {"score": score}).items()}
        measures |= {"forecast_error": forecast_error, "gradient_norm": norm}
        assert start.charge.grad is not None
        return measures, days, start.charge.grad.sum()

    def current_policy(self) -> APGPolicy:
        return APGPolicy(self.network)

    def upgrade_checkpoint(self, tensors: dict[str, Tensor], notes: dict[str, Any]) -> None:
        for old, new in (("0.", "model/policy."), ("1.", BEST), ("2.", "model/seams.")):
            move_weights(tensors, old, new)
        notes["loop"] = {name: notes[name] for name in ("best_score", "seconds")}
