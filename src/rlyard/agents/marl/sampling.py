"""Playing teams, and turning their steps into rows for PPO. Both back ends use this NumPy code."""

from __future__ import annotations

import json
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from rlyard.agents.marl.config import TeamConfig
from rlyard.agents.marl.episodes import Arrays, Episode, under, with_prefix
from rlyard.agents.marl.late_rewards import LateRewards
from rlyard.agents.marl.memories import Memories, step_numbers
from rlyard.agents.marl.rows import Rows as Rows
from rlyard.system.seeding import stream
from rlyard.tasks.teams import Seen, Team, is_over

FORBIDDEN = -1e4  # A logit that gives no probability, but keeps the entropy term finite.


class Networks(Protocol):
    """The sampler calls these methods of a role's actor and critic, with any leading axes.

    Recurrent ones also have `remember` and `remember_state`, which give the actor's and the
    critic's next memory. `distribution` and `values` then get that after their other inputs.
    """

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


def _over(seen: Sequence[Seen]) -> np.ndarray:
    """Return whether each team's episode is over, with an axis of length 1 for the agents."""
    return ~np.any([each.active.any(-1, keepdims=True) for each in seen], axis=0)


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
        self._episodes = [
            Episode(team, None, seen) if seen else self._new_episode(team)
            for team, seen in zip(teams, within, strict=True)
        ]
        self._late = [LateRewards(config.discount, config.gae_lambda) for _ in self.roles]
        shapes = [(len(teams) * teams[0].copies, len(role.agents)) for role in self.roles]
        self._actors, self._critics = (
            [Memories(shape, config.remembered) for shape in shapes] for _ in range(2)
        )
        self._samples = 0

    def _new_episode(self, team: Team) -> Episode:
        # Below 2**31, where the seeds for evaluation begin.
        return Episode(team, int(self._episode_seeds.integers(2**31)))

    def state(self) -> Arrays:
        """Return all that a new sampler needs, to go on as this one would."""
        generators = [each.bit_generator.state for each in (self._rng, self._episode_seeds)]
        arrays = {"generators": np.frombuffer(json.dumps(generators).encode(), np.uint8)}
        arrays["samples"] = np.array(self._samples)
        for place, episode in enumerate(self._episodes):
            arrays |= with_prefix(f"episodes/{place}", episode.state())
        for r, late in enumerate(self._late):
            arrays |= with_prefix(f"late/{r}", late.state())
        memories = enumerate([*self._actors, *self._critics])
        return arrays | {f"memories/{number}": each.values for number, each in memories}

    def restore(self, state: Arrays) -> bool:
        """Go on from `state`. If an environment doesn't repeat its episode, return False.

        The sampler must be new, and is of no use after a failure.
        """
        generators = json.loads(state["generators"].tobytes())
        self._rng.bit_generator.state, self._episode_seeds.bit_generator.state = generators
        self._samples = int(state["samples"])
        for r, late in enumerate(self._late):
            late.restore(under(f"late/{r}", state))
        for number, memories in enumerate([*self._actors, *self._critics]):
            memories.values = state[f"memories/{number}"]
        episodes = enumerate(self._episodes)
        return all(each.replay(under(f"episodes/{place}", state)) for place, each in episodes)

    def _draw(self, distribution: np.ndarray, discrete: bool) -> np.ndarray:
        if discrete:
            return (distribution + self._rng.gumbel(size=distribution.shape)).argmax(axis=-1)
        mean, log_deviation = np.split(distribution, 2, axis=-1)
        return mean + np.exp(log_deviation) * self._rng.standard_normal(mean.shape, np.float32)

    def _step(self, drawn: list[np.ndarray], ended: list[list[float]]) -> list[Seen]:
        """Step every team, and return what the actions led to, before finished teams are reset."""
        after, copies = [], self.teams[0].copies
        for place, episode in enumerate(self._episodes):
            after.append(episode.step([own[place * copies :][:copies] for own in drawn]))
            if is_over(episode.seen):
                for own, value in zip(ended, episode.returns or (), strict=False):
                    own.append(value)
                self._episodes[place] = self._new_episode(self.teams[place])
        return _joined(after)

    def _choose(self, r: int, networks: Any, seen: Seen) -> tuple[np.ndarray, ...]:
        """Return a role's distributions, the actions drawn from them, and its memory before."""
        inputs, memory = networks.features(seen.observations), self._actors[r].values
        if self.config.remembered:
            inputs = self._actors[r].read(networks.remember, inputs, seen.moves)
        distribution = networks.distribution(inputs, seen.masks)
        return distribution, self._draw(distribution, bool(self.roles[r].choices)), memory

    def sample(self, networks: Sequence[Networks]) -> Sample:
        before, after, choices = [], [], []
        ended: list[list[float]] = [[] for _ in self.roles]
        for _ in range(self.config.steps):
            before.append(_joined([each.seen for each in self._episodes]))
            pairs = enumerate(zip(networks, before[-1], strict=True))
            choices.append([self._choose(r, own, seen) for r, (own, seen) in pairs])
            after.append(self._step([drawn for _, drawn, _ in choices[-1]], ended))
            for memories in self._actors if self.config.remembered else ():
                memories.forget(_over(after[-1]))
        chosen_by_role = [
            [*map(np.stack, zip(*own, strict=True))] for own in zip(*choices, strict=True)
        ]
        timelines = _joined(before, np.stack), _joined(after, np.stack)
        rows = self._rows(networks, *timelines, chosen_by_role)
        self._samples += 1
        return Sample(rows, ended)

    def _rows(
        self,
        networks: Sequence[Any],
        before: list[Seen],
        after: list[Seen],
        chosen: list[list[np.ndarray]],
    ) -> list[Rows]:
        """Return each role's steps as rows. The arrays are (time, teams * copies, agents, ...)."""
        config, rows, over = self.config, [], _over(after)
        features, next_features = (
            [own.features(seen.observations) for own, seen in zip(networks, side, strict=True)]
            for side in (before, after)
        )
        states, next_states = features, next_features
        if config.shared:
            # At a time limit, the state to bootstrap from is that of those who were just playing.
            left = [np.where(over, a.active, b.active) for a, b in zip(before, after, strict=True)]
            states = critic_states(features, [each.active for each in before])
            next_states = critic_states(next_features, left)
        for r, (own, now, then) in enumerate(zip(networks, before, after, strict=True)):
            (distributions, drawn, memories), known, ahead = chosen[r], states[r], next_states[r]
            if config.remembered:
                read_all = self._critics[r].read_all
                known, ahead, kept = read_all(own.remember_state, (known, ahead), now.moves, over)
                memories = np.concatenate([memories, kept], axis=-1)
            values, later = own.values(known), own.values(ahead) * ~then.terminated
            rewards = self._late[r].credit(now.active, then.rewards, over)
            errors = (rewards + config.discount * later - values).astype(np.float32)
            gains = advantages(errors, then.active, config.discount, config.gae_lambda)
            columns = [now.observations, features[r], states[r], now.masks, distributions, drawn]
            columns += [rewards, self._against_copies(gains), gains + values, memories, now.moves]
            columns.append(step_numbers(now.active, over, self._samples))
            played = Rows(*(each[now.active] for each in columns))
            rows.append(self._late[r].settle(played, now.active, then.active, over))
        return rows

    def _against_copies(self, gains: np.ndarray) -> np.ndarray:
        """Subtract a baseline across copies, which meet the same random events."""
        if self.teams[0].copies == 1:
            return gains
        by_team = gains.reshape(len(gains), len(self.teams), self.teams[0].copies, -1)
        return (by_team - by_team.mean(axis=2, keepdims=True)).reshape(gains.shape)
