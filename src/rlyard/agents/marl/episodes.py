"""A team's episode in training. It is stored as its seed and actions, and resumed by replaying.

So a resumed run ends as an unbroken one would. It starts new episodes only on TF-Agents, after a
change of `env_runners`, or if the environment doesn't repeat itself.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from rlyard.tasks.teams import Seen, Team, is_over

Arrays = dict[str, np.ndarray]


def with_prefix(prefix: str, arrays: Mapping[str, np.ndarray]) -> Arrays:
    return {f"{prefix}/{name}": array for name, array in arrays.items()}


def under(prefix: str, arrays: Mapping[str, np.ndarray]) -> Arrays:
    """Return the arrays that `with_prefix` gave this prefix, without it."""
    start = f"{prefix}/"
    return {name.removeprefix(start): a for name, a in arrays.items() if name.startswith(start)}


class Episode:
    """This plays one episode. A `seed` of None means that it was joined halfway, at `seen`."""

    def __init__(self, team: Team, seed: int | None, seen: list[Seen] | None = None) -> None:
        self._team, self._seed, self.seen = team, seed, seen or team.reset(seed)
        self._drawn: list[Sequence[np.ndarray]] = []
        self._returns = np.zeros(len(team.roles))

    @property
    def returns(self) -> list[float] | None:
        """Return each role's mean return so far, or None if the episode's start was skipped."""
        return None if self._seed is None else self._returns.tolist()

    def step(self, drawn: Sequence[np.ndarray]) -> list[Seen]:
        """Take each role's actions, which are on the networks' scale."""
        pairs = zip(self._team.roles, drawn, strict=True)
        self.seen = self._team.step([role.to_action(own) for role, own in pairs])
        self._drawn.append(drawn)
        self._returns += [each.rewards.sum() / each.rewards.size for each in self.seen]
        return self.seen

    def state(self) -> Arrays:
        arrays = {} if self._seed is None else {"seed": np.array(self._seed)}
        arrays |= {f"seen/{r}": each.observations for r, each in enumerate(self.seen)}
        by_role = enumerate(zip(*self._drawn, strict=True))
        return arrays | {f"drawn/{r}": np.stack(own) for r, own in by_role}

    def replay(self, state: Arrays) -> bool:
        """Go on from a stored episode, and return whether the environment has repeated it.

        An episode that was joined halfway must have just been joined at the same place.
        """
        if "seed" in state:
            self._seed = int(state["seed"])
            self.seen = self._team.reset(self._seed)
        by_role = [state.get(f"drawn/{r}", ()) for r in range(len(self.seen))]
        for drawn in zip(*by_role, strict=True):
            if not all(map(_allows, self.seen, drawn)) or is_over(self.step(drawn)):
                return False
        return all(np.array_equal(state[f"seen/{r}"], own[0]) for r, own in enumerate(self.seen))


def _allows(seen: Seen, drawn: np.ndarray) -> bool:
    return not seen.masks.size or bool(np.take_along_axis(seen.masks, drawn[..., None], -1).all())
