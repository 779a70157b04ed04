"""Playing teams, and turning their steps into rows for PPO. Both back ends use this NumPy code."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from rlyard.agents.marl.config import TeamConfig
from rlyard.agents.marl.late_rewards import LateRewards
from rlyard.agents.marl.rows import Rows as Rows
from rlyard.system.seeding import stream
from rlyard.tasks.teams import Seen, Team, is_over

FORBIDDEN = -1e4  # A logit that gives no probability, but keeps the entropy term finite.


class Networks(Protocol):
    """The sampler calls these methods of a role's actor and critic, with any leading axes."""

    def features(self, observations: np.ndarray) -> np.ndarray: ...

    def distribution(self, features: np.ndarray, masks: np.ndarray) -> np.ndarray:
        """Return the logits, or the means and then the log deviations."""

    def values(self, states: np.ndarray) -> np.ndarray: ...


class Sample(NamedTuple):
    rows: list[Rows]  # By role.
    episode_returns: list[list[float]]  # By role: its agents' mean, in each episode that ended.


def advantages(
    errors: np.ndarray, goes_on: np.ndarray, discount: float, gae_lambda: float
) -> np.ndarray:
    """Return generalised advantage estimates from TD errors of shape (time, ...).

    No advantage reaches across the end of an episode.
    """
    result, later = np.zeros_like(errors), np.zeros_like(errors[0])
    for time in reversed(range(len(errors))):
        result[time] = later = errors[time] + discount * gae_lambda * goes_on[time] * later
    return result


def critic_states(
    features: Sequence[np.ndarray], present: Sequence[np.ndarray]
) -> list[np.ndarray]:
    """Return each agent's features, with the mean features of every role's present agents."""
    means = [
        (own * here[..., None]).sum(-2) / np.maximum(here.sum(-1, dtype=own.dtype), 1)[..., None]
        for own, here in zip(features, present, strict=True)
    ]
    everyone = np.concatenate(means, axis=-1)[..., None, :]
    return [np.concatenate([own, everyone.repeat(own.shape[-2], -2)], -1) for own in features]


def state_sizes(feature_sizes: Sequence[int], config: TeamConfig) -> list[int]:
    return [size + sum(feature_sizes) * config.shared for size in feature_sizes]


def _joined(seen: Sequence[Sequence[Seen]], join: Callable = np.concatenate) -> list[Seen]:
    """Return each role's arrays, with the outer list's items joined along the first axis."""
    return [Seen(*map(join, zip(*own, strict=True))) for own in zip(*seen, strict=True)]


class Sampler:
    """This samples steps from teams, whose episodes continue from one call to the next.

    Each team starts at its fraction, in `shares`, of the way through an episode, if it can.
    """

    def __init__(
        self,
        teams: Sequence[Team],
        shares: Sequence[float],
        config: TeamConfig,
        seed: Sequence[int],
    ) -> None:
        self.teams, self.roles, self.config = teams, teams[0].roles, config
        self._rng = stream(seed[0], "policy", *seed[1:])
        self._episode_seeds = stream(seed[0], "environment", *seed[1:])
        within = [team.reset_within(share) for team, share in zip(teams, shares, strict=True)]
        self._seen = [seen or self._reset(t) for t, seen in zip(teams, within, strict=True)]
        # NaN for an episode that was joined halfway, whose return means nothing.
        self._returns = np.array([[np.nan if s else 0.0] * len(self.roles) for s in within])
        self._late = [LateRewards(config.discount, config.gae_lambda) for _ in self.roles]

    def _reset(self, team: Team) -> list[Seen]:
        # Below 2**31, where the seeds for evaluation begin.
        return team.reset(int(self._episode_seeds.integers(2**31)))

    def _draw(self, distribution: np.ndarray, discrete: bool) -> np.ndarray:
        if discrete:
            return (distribution + self._rng.gumbel(size=distribution.shape)).argmax(axis=-1)
        mean, log_deviation = np.split(distribution, 2, axis=-1)
        return mean + np.exp(log_deviation) * self._rng.standard_normal(mean.shape, np.float32)

    def _step(self, actions: list[np.ndarray], ended: list[list[float]]) -> list[Seen]:
        """Step every team, and return what the actions led to, before finished teams are reset."""
        after, copies = [], self.teams[0].copies
        for place, team in enumerate(self.teams):
            seen = team.step([each[place * copies : (place + 1) * copies] for each in actions])
            after.append(seen)
            self._returns[place] += [each.rewards.sum() / each.rewards.size for each in seen]
            if is_over(seen):
                for own, value in zip(ended, self._returns[place], strict=True):
                    own += [] if np.isnan(value) else [float(value)]
                self._returns[place], seen = 0, self._reset(team)
            self._seen[place] = seen
        return _joined(after)

    def sample(self, networks: Sequence[Networks]) -> Sample:
        before, after, choices = [], [], []
        ended: list[list[float]] = [[] for _ in self.roles]
        for _ in range(self.config.steps):
            before.append(_joined(self._seen))
            actions, chosen = [], []
            for role, own, seen in zip(self.roles, networks, before[-1], strict=True):
                distribution = own.distribution(own.features(seen.observations), seen.masks)
                drawn = self._draw(distribution, bool(role.choices))
                chosen.append((distribution, drawn))
                actions.append(role.to_action(drawn))
            choices.append(chosen)
            after.append(self._step(actions, ended))
        drawn_by_role = [
            [*map(np.stack, zip(*own, strict=True))] for own in zip(*choices, strict=True)
        ]
        timelines = _joined(before, np.stack), _joined(after, np.stack)
        return Sample(self._rows(networks, *timelines, drawn_by_role), ended)

    def _rows(
        self,
        networks: Sequence[Networks],
        before: list[Seen],
        after: list[Seen],
        drawn: list[list[np.ndarray]],
    ) -> list[Rows]:
        """Return each role's steps as rows. The arrays are (time, teams * copies, agents, ...)."""
        config, rows = self.config, []
        features, next_features = (
            [own.features(seen.observations) for own, seen in zip(networks, side, strict=True)]
            for side in (before, after)
        )
        states, next_states = features, next_features
        over = ~np.any([each.active.any(-1, keepdims=True) for each in after], axis=0)
        if config.shared:
            # At a time limit, the state to bootstrap from is that of those who were just playing.
            left = [np.where(over, a.active, b.active) for a, b in zip(before, after, strict=True)]
            states = critic_states(features, [each.active for each in before])
            next_states = critic_states(next_features, left)
        for r, (own, now, then) in enumerate(zip(networks, before, after, strict=True)):
            values, ahead = own.values(states[r]), own.values(next_states[r]) * ~then.terminated
            rewards = self._late[r].credit(now.active, then.rewards, over)
            errors = (rewards + config.discount * ahead - values).astype(np.float32)
            gains = advantages(errors, then.active, config.discount, config.gae_lambda)
            columns = now.observations, features[r], states[r], now.masks, *drawn[r], rewards
            columns += self._against_copies(gains), gains + values
            played = Rows(*(each[now.active] for each in columns))
            rows.append(self._late[r].settle(played, now.active, then.active, over))
        return rows

    def _against_copies(self, gains: np.ndarray) -> np.ndarray:
        """Subtract a baseline across copies, which meet the same random events."""
        if self.teams[0].copies == 1:
            return gains
        by_team = gains.reshape(len(gains), len(self.teams), self.teams[0].copies, -1)
        return (by_team - by_team.mean(axis=2, keepdims=True)).reshape(gains.shape)
