"""A `DistrictEnv` as a `Team`: one agent per building, like `DistrictParallelEnv` but batched."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from rlyard.tasks.district.engine import Layout
from rlyard.tasks.features.definition import Features
from rlyard.tasks.features.streams import FeatureStream, extended
from rlyard.tasks.teams import Role, Seen, assign_roles


class DistrictTeam:
    """The buildings of the `DistrictEnv` `env` as agents. Its `as_team` makes one."""

    def __init__(self, env: Any, share: bool = True, features: Features | None = None) -> None:
        self.env, self.copies, engine = env, env.copies, env.engine
        self._features, each = features, []
        context = extended(env.context, features) if features else env.context
        periods = env.context.periods.items()
        for b, building in enumerate(context.buildings[: len(env.district.buildings)]):
            names, own = building.observation_names, list(engine.actions.columns[b])
            low, high = engine.action_low[b], engine.action_high[b]
            if env.comfort_scorer:  # Each battery has its own bounds there, which the engine keeps.
                low, high = engine.action_low.min(axis=0), engine.action_high.max(axis=0)
            bounds = zip(low[own], high[own], strict=True)
            each.append(
                Role(
                    agents=(building.name,),
                    observation_size=len(names),
                    observation_names=names,
                    periods={name: period for name, period in periods if name in names},
                    action_names=building.action_names,
                    action_bounds=tuple(bounds),
                )
            )
        roles, places = assign_roles(each, share)
        # A building with nothing to control is not an agent.
        self.roles = [role for role in roles if role.action_names]
        self._rows = [own for role, own in zip(roles, places, strict=True) if role.action_names]
        observed = Layout.of([role.observation_names for role in each], context.observation_names)
        self._observation_index, self._action_index = self._at(observed), self._at(engine.actions)

    def _at(self, layout: Layout) -> list[Any]:
        """Return, for each role, the index of its part of an array (copies, buildings, columns)."""
        return [(slice(None), *np.ix_(rows, layout.columns[rows[0]])) for rows in self._rows]

    def reset(self, seed: int | None = None) -> list[Seen]:
        return self._begin(self.env.reset(seed))

    def reset_within(self, share: float) -> list[Seen] | None:
        step = int(share * self.env.steps)
        if not step or not self.env.can_start_later or self.env.context.is_random:
            return None
        return self._begin(self.env.reset_at(step))

    def _begin(self, observations: np.ndarray) -> list[Seen]:
        features = self._features
        self._stream = FeatureStream.of(features, self.env.context) if features else None
        return self._split(observations)

    def step(self, actions: Sequence[np.ndarray]) -> list[Seen]:
        batch = np.zeros((self.copies, *self.env.engine.action_low.shape))
        for place, own in zip(self._action_index, actions, strict=True):
            batch[place] = own
        step = self.env.step(batch.reshape(self.env.context.batch_size, -1))
        return self._split(step.observations, step.rewards, bool(step.truncated[0]))

    def _split(
        self, observations: np.ndarray, rewards: np.ndarray | None = None, over: bool = False
    ) -> list[Seen]:
        shape = self.copies, len(self.env.district.buildings)
        if self._stream:
            observations = self._stream.add_to(observations)
        observations = observations.reshape(*shape, -1)
        rewards = np.zeros(shape) if rewards is None else rewards.reshape(shape)
        return [
            Seen(
                observations[place],
                np.ones((self.copies, len(rows), 0), bool),
                np.full((self.copies, len(rows)), not over),
                rewards[:, rows],
                np.zeros((self.copies, len(rows)), bool),
                np.full((self.copies, len(rows)), not over),
            )
            for rows, place in zip(self._rows, self._observation_index, strict=True)
        ]

    def close(self) -> None:
        self.env.close()
