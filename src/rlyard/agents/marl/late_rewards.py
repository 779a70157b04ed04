"""Crediting the rewards that reach an agent after it has left to the actions that it took."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from rlyard.agents.marl.episodes import Arrays, under, with_prefix
from rlyard.agents.marl.rows import Rows


class _Held(NamedTuple):
    """This holds back the rows of an agent that has left an episode which is still going on."""

    rows: Rows
    place: tuple[int, int]  # Its team and its agent.
    weights: np.ndarray  # How much a reward at the next sample's first step adds to each return.


class LateRewards:
    """This credits one role's late rewards to the actions that earned them.

    Arrays have shape (time, teams, agents), and `over` has (time, teams, 1).

    A late reward is added, discounted, to the reward of the agent's last action. It may come in a
    later sample than that action. So once a role has had one, the rows of its agents that leave are
    held back until their episode is over.
    """

    def __init__(self, discount: float, gae_lambda: float) -> None:
        self._discount, self._gae_lambda = discount, gae_lambda
        self._is_paid_late = False
        self._held: list[_Held] = []

    def state(self) -> Arrays:
        arrays = {"is_paid_late": np.array(self._is_paid_late), "held": np.array(len(self._held))}
        for number, (rows, place, weights) in enumerate(self._held):
            own = rows._asdict() | {"place": np.array(place), "weights": weights}
            arrays |= with_prefix(str(number), own)
        return arrays

    def restore(self, state: Arrays) -> None:
        self._is_paid_late = bool(state["is_paid_late"])
        for number in range(int(state["held"])):
            own = under(str(number), state)
            (team, agent), weights = own.pop("place").tolist(), own.pop("weights")
            self._held.append(_Held(Rows(**own), (team, agent), weights))

    def credit(self, active: np.ndarray, rewards: np.ndarray, over: np.ndarray) -> np.ndarray:
        """Return a sample's rewards, with each late one added to that of the last action."""
        # What is left here after the loop belongs to actions of earlier samples.
        self._owed = np.zeros_like(rewards[0])
        if not rewards[~active].any():
            return rewards
        self._is_paid_late, credited = True, rewards.copy()
        for time in reversed(range(len(rewards))):
            credited[time] += self._discount * self._owed * ~over[time]
            self._owed = credited[time] * ~active[time]
        return credited

    def settle(self, rows: Rows, active: np.ndarray, goes_on: np.ndarray, over: np.ndarray) -> Rows:
        """Return the rows whose returns are complete: this sample's, and any that were held."""
        if not self._is_paid_late:
            return rows
        complete, held, self._held = [], self._held, []
        for own, place, weights in held:
            gain = (weights * self._owed[place]).astype(own.returns.dtype)
            own = own._replace(advantages=own.advantages + gain, returns=own.returns + gain)
            if over[:, place[0]].any() or active[:, place[0], place[1]].any():
                complete.append(own)
            else:
                self._held.append(_Held(own, place, weights * self._discount ** len(active)))
        weights = self._weights(active, goes_on, over)[active]
        places, is_open = np.argwhere(active)[:, 1:], weights > 0
        for team, agent in np.unique(places[is_open], axis=0).tolist():
            chosen = is_open & (places == (team, agent)).all(axis=1)
            own = Rows(*(column[chosen] for column in rows))
            self._held.append(_Held(own, (team, agent), weights[chosen]))
        complete.append(Rows(*(column[~is_open] for column in rows)))
        return Rows(*map(np.concatenate, zip(*complete, strict=True)))

    def _weights(self, active: np.ndarray, goes_on: np.ndarray, over: np.ndarray) -> np.ndarray:
        """Return how much a late reward just after this sample would add to each step's return."""
        weights, later = np.zeros(active.shape), 1.0 - goes_on[-1]
        for time in reversed(range(len(active))):
            decay = self._discount * np.where(goes_on[time], self._gae_lambda, 1)
            weights[time] = later = decay * later * ~over[time] * (active[time] | ~goes_on[time])
        return weights
