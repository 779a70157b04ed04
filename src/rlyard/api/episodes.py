"""Playing one episode with a batched controller, from the environment's own observations."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NoReturn

import numpy as np
from gymnasium.spaces import Box, Discrete
from numpy.lib.mixins import NDArrayOperatorsMixin

from rlyard.agents.stored_spaces import Spaces
from rlyard.api.streams import TotalReward
from rlyard.system.errors import UserError
from rlyard.tasks.gymnasium.masks import MASK, allowed_choices, allows_an_action
from rlyard.tasks.gymnasium.observations import typed, with_mask_of
from rlyard.tasks.gymnasium.spaces import FlatActions, FlatObservations
from rlyard.tasks.interface import Context, Policy
from rlyard.tasks.rollout import context_for_policy, legal_actions

_NEEDS_REWARD = (
    "This policy needs the reward of its last action: call predict(observation, reward). If a new "
    "episode has begun, call reset() first."
)


class MissingRewards(NDArrayOperatorsMixin):
    """This replaces rewards that were not given. Only a policy that uses them gets an error."""

    def __init__(self, message: str = _NEEDS_REWARD) -> None:
        self._message = message

    def _refuse(self, *arguments: Any, **named: Any) -> NoReturn:
        raise UserError(self._message)

    __array__ = __array_ufunc__ = __array_function__ = __getattr__ = _refuse
    __getitem__ = __iter__ = __len__ = __float__ = __bool__ = _refuse


class Episode:
    """This plays an episode whose observations and actions have a row for each stream."""

    def __init__(self, controller: Policy, context: Context, seed: int) -> None:
        self._controller, self._is_first_step = controller, True
        self.context = context_for_policy(context, seed)
        controller.reset(self.context)

    def predict(self, observation: Any, reward: Any, mask: Any) -> Any:
        shape = (self.context.batch_size, *(self.context.observation_space.shape or ()))
        if np.shape(observation) != shape:
            raise UserError(
                f"The observation must have shape {shape}, with a row for each building, but has "
                f"{np.shape(observation)}. For another environment, call reset() first."
            )
        return self._act(np.array(observation, self.context.observation_space.dtype), reward)

    def _act(self, observations: np.ndarray, reward: Any) -> np.ndarray:
        if not np.isfinite(observations).all():
            raise UserError("The observation holds NaN or infinity.")
        actions = self._controller.act(observations, self._rewards(reward))
        self._is_first_step = False
        return legal_actions(actions, self.context)

    def _rewards(self, reward: Any) -> Any:
        streams = self.context.batch_size
        needs_rewards = getattr(self._controller, "needs_rewards", False)
        if self._is_first_step or self.context.hides_rewards:
            return np.zeros(streams)
        if reward is None:
            if needs_rewards:
                raise UserError(_NEEDS_REWARD)
            return MissingRewards()
        try:
            rewards = np.array(reward.by_stream if type(reward) is TotalReward else reward, float)
        except (TypeError, ValueError):
            raise UserError(f"The reward must be a number, not {type(reward).__name__}.") from None
        if not np.isfinite(rewards).all():
            raise UserError("The reward is NaN or infinity.")
        if rewards.size == streams:
            return rewards.ravel()
        if rewards.size == 1 and not needs_rewards:
            return MissingRewards()
        raise UserError(
            f"The policy needs a reward for each of the {streams} rows, not {rewards.size}. Give "
            'the reward just as step returned it, or info["rewards"].'
        )


class SingleEpisode(Episode):
    """This plays an episode of one stream, in the environment's own spaces.

    `read_mask` gives the environment's present mask. With `expects_mask`, the policy learned under
    one. `base` is the context to start from, if the caller has one.
    """

    def __init__(
        self,
        controller: Policy,
        spaces: Spaces,
        seed: int,
        read_mask: Callable[[], Any] | None = None,
        expects_mask: bool = False,
        base: Context | None = None,
    ) -> None:
        self._spaces, self._read_mask, self._expects_mask = spaces, read_mask, expects_mask
        seen, done = spaces.observation, spaces.action
        self._observations = None if isinstance(seen, Box) else FlatObservations(seen)
        self._actions = None if isinstance(done, Box | Discrete) else FlatActions(done)
        self._allowed: np.ndarray | None = None
        context = base or Context(
            self._observations.space if self._observations else seen,
            self._actions.space if self._actions else done,
            observation_names=spaces.observation_names,
            action_names=spaces.action_names,
            periods=spaces.periods,
            observation_parts=self._observations.parts if self._observations else (),
        )
        super().__init__(controller, replace(context, action_mask=self._batch_mask), seed)

    def _batch_mask(self) -> np.ndarray | None:
        if self._allowed is None or not isinstance(self.context.action_space, Discrete):
            return None
        return self._allowed[None].copy()

    def predict(self, observation: Any, reward: Any, mask: Any) -> Any:
        self._allowed = self._allowed_choices(observation, mask)
        own = typed(self._spaces.observation, observation)
        flat = self._observations.flatten(own) if self._observations else own
        space = self.context.action_space
        action = self._act(flat[None], reward).astype(space.dtype)[0, ...]
        if self._actions:
            return self._actions.nested(action, self._allowed)
        return int(action) if isinstance(space, Discrete) else action

    def _allowed_choices(self, observation: Any, mask: Any) -> np.ndarray | None:
        if mask is None and self._read_mask:
            mask = self._read_mask()
        if mask is None:
            mask = with_mask_of(observation, {}).get(MASK)
        if mask is None:
            if self._expects_mask and self._is_first_step:
                warnings.warn(
                    "This policy learned under an action mask, and has been given none, so it may "
                    'choose forbidden actions. Give predict mask=info["action_mask"].',
                    stacklevel=4,
                )
            return None
        allowed = allowed_choices(mask, self._spaces.action, self._actions)
        if not allows_an_action(allowed, self._actions):
            raise UserError("The action mask allows no action.")
        return allowed
