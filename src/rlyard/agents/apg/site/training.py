"""Training: simulate some days under the policy, and descend the gradient of their cost."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from rlyard.agents.apg.descent import Descent
from rlyard.agents.apg.site import policy as outputs_of
from rlyard.agents.apg.site.config import SiteAPGConfig
from rlyard.agents.apg.site.features import energy_features, price_features
from rlyard.agents.apg.site.policy import Network, SiteAPGPolicy, import_limit_of
from rlyard.agents.apg.site.simulation import Controls, simulate
from rlyard.learning.cuda_graphs import Graphed
from rlyard.learning.starting import take_weights
from rlyard.learning.trainer import Intervals, Metrics, State, Trainer
from rlyard.system.devices import choose_device, upload
from rlyard.system.durations import DAY
from rlyard.system.seeding import stream, stream_seed
from rlyard.tasks.site import description as columns
from rlyard.tasks.site.env import SiteEnv
from rlyard.tasks.site.prices import PriceOutlook

# The noise on the levels, at first and at last. Without it an unused level has no gradient.
_NOISE = 0.15, 0.02
_LOGIT_GAIN, _DAYS_A_MONTH = 4.0, 30


class Batch(NamedTuple):
    """Samples of two days each, from random starts. The first two axes are (steps, batch)."""

    features: Tensor
    outlook: Tensor
    load: Tensor
    pv: Tensor
    prices: Tensor  # (steps, batch, import and export)
    homes: Tensor  # (columns, batch)


class SiteAPGTrainer(Trainer):
    """Trains the site's policy on the recorded days of its training split."""

    def __init__(self, env: SiteEnv, config: SiteAPGConfig, seed: int, device: str) -> None:
        super().__init__()
        self.config, self._site, self._seed = config, env.site, seed
        self.device, self.total = choose_device(device), config.updates
        self._steps_per_update = config.batch_size * 2 * env.site.steps_a_day
        self.intervals = Intervals(config.log_every, config.evaluate_every, config.log_every)
        torch.manual_seed(stream_seed(seed, "model"))
        self.networks = self.network = Network(config, env.site)
        self._env = env
        self._fit_scales(env)
        self._read(env)
        self.network.standardise.fit(self._sample(stream(seed, "scales")).features.flatten(0, 1))
        adam = torch.optim.AdamW(
            self.network.parameters(),
            betas=(0.9, 0.99),
            weight_decay=config.weight_decay,
            fused=self.device.type == "cuda",
        )
        self.optimizers = {"adam": adam}
        self._descent = Descent(
            network=self.network,
            optimizers=self.optimizers,
            learning_rate=config.learning_rate,
            updates=config.updates,
            warm_up_updates=20,
            decay_share=0.8,
            max_gradient_norm=1.0,
        )
        self._graphed = Graphed(self._learn_from, [adam])

    def start_from(self, policy: SiteAPGPolicy) -> None:
        take_weights(self.network.cpu(), policy.networks)
        self._read(self._env)  # The features depend on the source's scales.

    @torch.no_grad()
    def _fit_scales(self, env: SiteEnv) -> None:
        """Take the usual day and the unit of prices from the training days."""
        site, period, network = env.site, env.period, self.network
        times = period.clock % DAY // site.step
        counts = np.maximum(np.bincount(times, minlength=site.steps_a_day), 1)
        usual = [np.bincount(times, x.mean(axis=1), len(counts)) for x in (period.load, period.pv)]
        network.memory.usual.copy_(torch.tensor(np.array(usual) / counts))
        network.price_unit.fill_(np.abs(period.import_price).mean() or 1.0)

    @torch.no_grad()
    def _read(self, env: SiteEnv) -> None:
        """Play the training days once, for the features that no action changes."""
        site, period, network = env.site, env.period, self.network
        observations, firsts, outlooks = env.reset(), [], []
        state = torch.zeros(len(observations), network.memory.size)
        for _ in range(len(period)):
            outlook, state = network.memory(torch.from_numpy(observations), state)
            outlooks.append(outlook)
            firsts.append(observations[0].copy())
            observations = env.step(np.zeros((len(observations), 5))).observations
        seen = self._tensor(np.array(firsts))
        network.to(self.device)
        # (time, homes, load and PV, features)
        self._outlooks = torch.stack(outlooks).to(self.device)
        self._price_features = price_features(seen, network.price_unit)
        # The cost has the true prices, also where the network is shown only a forecast of them.
        prices = PriceOutlook.of_period(site, period)
        self._prices = self._tensor(
            np.array([prices.paid(clock, clock + DAY) for clock in period.clock.tolist()])
        )
        self._powers = self._tensor(np.stack([period.load, period.pv], axis=-1))
        # Finite, since an infinite bound would make gradients NaN.
        self._homes = self._tensor(site.equipment()).clamp(max=1e7)
        self._with_battery = np.flatnonzero(site.equipment()[:, columns.POWER])

    def _sample(self, rng: np.random.Generator) -> Batch:
        """Draw a batch.

        With `augment`, the battery, the load and the PV are rescaled at random, and the load may
        come from a nearby week.
        """
        size, day, rows = self.config.batch_size, self._site.steps_a_day, len(self._powers)
        strength = float(self.config.augment)

        def factors(deviation: float, *shape: int) -> Tensor:
            return self._tensor(np.exp(strength * deviation * rng.standard_normal(shape)))

        times = rng.integers(rows, size=size) + np.arange(2 * day)[:, None]
        shifts = day * 7 * rng.integers(-2, 3, size) * self.config.augment
        load_times = np.where((times[0] + shifts >= 0) & (times[-1] + shifts < rows), shifts, 0)
        own = upload(np.stack([times + load_times, times], axis=-1) % rows, self.device)
        which = upload(rng.choice(self._with_battery, size), self.device)
        both = torch.arange(2, device=self.device)
        scales = factors(0.25, size, 2)
        outlook = self._outlooks[own, which[:, None], both] * scales[..., None]
        load, pv = (self._powers[own, which[:, None], both] * scales).unbind(-1)
        homes = self._homes[which].T.clone()
        larger = factors(0.4, size)
        homes[columns.CAPACITY] *= larger
        homes[columns.RESERVE] *= larger
        homes[columns.POWER] *= factors(0.2, size)
        energy = energy_features(outlook, homes[columns.CAPACITY], homes[columns.POWER])
        features = torch.cat([energy, self._price_features[own[..., 1]]], -1)
        return Batch(features, outlook, load, pv, self._prices[own[..., 1]], homes)

    def step(self) -> Metrics:
        rng, size = stream(self._seed, "sampler", self.position), self.config.batch_size
        batch, done = self._sample(rng), self.position / self.config.updates
        noise = np.interp(done, (0, 0.8), _NOISE) * rng.standard_normal((4, 1, size))
        share = rng.uniform(-0.4, 1.1, size).clip(0, 1)
        self._descent.set_rate(self.position)
        metrics = self._graphed(batch, self._tensor(noise), self._tensor(share))
        self.position += 1
        self.env_steps += self._steps_per_update
        return metrics

    def _learn_from(self, batch: Batch, noise: Tensor, share: Tensor) -> Metrics:
        """Make an update, with `noise` on the levels and batteries that start `share` full."""
        day = self._site.steps_a_day
        # The second day only puts a value on the charge that the first day leaves. With a
        # gradient, it would teach the policy to empty the battery at the end.
        learning = self.network(batch.features[:day])
        with torch.no_grad():
            following = self.network(batch.features[day:])
        cost = self._cost(batch, torch.cat([learning, following]), noise, share)
        levels = learning[..., outputs_of.LEVELS]
        beyond = (levels - levels.clamp(-0.15, 1.15)).square().mean()
        logits = learning[..., outputs_of.STOP_EXPORT :]
        beyond = beyond + (logits - logits.clamp(-1, 1)).square().mean()
        norm = self._descent.step(cost + 0.1 * beyond)
        return {"loss": cost, "gradient_norm": norm}

    def _cost(self, batch: Batch, outputs: Tensor, noise: Tensor, share: Tensor) -> Tensor:
        """Return the cost less that with no battery, in units of a typical day's cost."""
        site, homes = self._site, batch.homes
        levels = outputs[..., outputs_of.LEVELS].permute(2, 0, 1) + noise
        limit = import_limit_of(outputs, batch.outlook)
        stops = (_LOGIT_GAIN * outputs[..., outputs_of.STOP_EXPORT :]).sigmoid()
        # A straight-through estimator: the switches are on or off, with the sigmoid's gradient.
        stops = stops + ((stops > 0.5).float() - stops).detach()
        controls = Controls(
            levels * homes[columns.CAPACITY],
            limit if site.peak_price else torch.full_like(limit, 1e7),
            *stops.unbind(-1),
        )
        charge = homes[columns.RESERVE].lerp(homes[columns.CAPACITY], share)
        grid, battery = simulate(homes, controls, charge, batch.load, batch.pv, site.hours)

        def bill(grid: Tensor) -> Tensor:
            buy, sell = batch.prices.unbind(-1)
            return (grid * torch.where(grid > 0, buy, sell)).sum(0)

        unaided = (batch.load - batch.pv).maximum(-homes[columns.EXPORT_LIMIT])
        wear = homes[columns.WEAR] * (-battery).relu().sum(0)
        cost = site.hours * (bill(grid) - bill(unaided) + wear)
        if site.peak_price:  # A month's peak is at most the limit plus each day's excess over it.
            usual = limit[: site.steps_a_day].mean(0)
            excess = (grid[site.steps_a_day // 2 : -site.steps_a_day // 2].amax(0) - usual).relu()
            cost = cost + site.peak_price * (usual / _DAYS_A_MONTH + excess / 4)
        return cost.mean() / (site.step_cost * site.steps_a_day)

    def _tensor(self, values: np.ndarray) -> Tensor:
        return upload(values.astype(np.float32), self.device)

    def current_policy(self) -> SiteAPGPolicy:
        return SiteAPGPolicy(self.network)

    def state(self) -> State:
        return State({"updates": self.position}, {})

    def restore(self, state: State) -> None:
        self.position = state.notes["updates"]
        self.env_steps = self.position * self._steps_per_update
