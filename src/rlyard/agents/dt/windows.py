"""Training windows, drawn from recorded episodes."""

from __future__ import annotations

import numpy as np
import torch

from rlyard.agents.dt.model import Window
from rlyard.data.episodes import Episode
from rlyard.system.devices import upload
from rlyard.system.errors import UserError


def returns_to_go(rewards: np.ndarray) -> np.ndarray:
    """Return each step's undiscounted sum of the rewards from that step to the episode's end."""
    return np.cumsum(rewards[::-1], dtype=np.float64)[::-1]


def rank_weights(returns: np.ndarray, best: float) -> np.ndarray:
    """Return weights that grow geometrically with a return's rank, from 1 to `best`.

    Equal returns share the mean of their ranks.
    """
    ordered = np.sort(returns)
    ranks = (ordered.searchsorted(returns) + ordered.searchsorted(returns, side="right") - 1) / 2
    return best ** (ranks / max(len(returns) - 1, 1))


class WindowSampler:
    """Draws training windows from episodes. One that is longer than `horizon` counts as several.

    A window of the best episode is drawn `best_weight` times as often as one of the worst.
    """

    def __init__(
        self, episodes: list[Episode], context: int, horizon: int, best_weight: float = 1.0
    ) -> None:
        pieces = [piece for episode in episodes for piece in episode.pieces(horizon)]
        self._context = context
        self._lengths = np.array([len(piece) for piece in pieces])
        self._firsts = np.cumsum(self._lengths) - self._lengths
        # Room for the windows that hang over an episode's ends; see `sample`.
        self._slots = np.cumsum(self._lengths + context - 1)

        def joined(parts: list[np.ndarray], what: str) -> torch.Tensor:
            values = np.concatenate(parts, dtype=np.float32).reshape(self._lengths.sum(), -1)
            if not np.isfinite(values).all():
                raise UserError(f"The training data has {what} that are not finite numbers.")
            return torch.from_numpy(values)

        self.observations = joined([p.observations[: len(p)] for p in pieces], "observations")
        self.actions = joined([piece.actions for piece in pieces], "actions")
        self.returns_to_go = joined([returns_to_go(p.rewards) for p in pieces], "rewards")[:, 0]
        self.episode_returns = self.returns_to_go[self._firsts].numpy()
        self._shares = None  # Each episode's share of the windows, unless all weigh the same.
        if best_weight > 1:
            weights = rank_weights(self.episode_returns, best_weight)
            weights *= self._lengths + context - 1
            self._shares = weights / weights.sum()

    def move_to(self, device: torch.device) -> None:
        self.observations, self.actions = self.observations.to(device), self.actions.to(device)
        self.returns_to_go = self.returns_to_go.to(device)

    def sample(self, count: int, rng: np.random.Generator) -> Window:
        """Draw windows that never leave their episode. A short episode's is padded in front."""
        slots = self._draw_slots(count, rng)
        episodes = np.searchsorted(self._slots, slots, side="right")
        lengths = self._lengths[episodes]
        # Windows that hang over either end are slid back inside. The first and last steps are
        # then drawn at least as often as any other, and no compute is spent on needless padding.
        ends = np.clip(self._slots[episodes] - slots, np.minimum(self._context, lengths), lengths)
        timesteps = np.maximum(ends[:, None] + np.arange(-self._context, 0), -1)
        device = self.observations.device
        rows = upload(self._firsts[episodes, None] + np.maximum(timesteps, 0), device)
        return Window(
            self.returns_to_go[rows],
            self.observations[rows],
            self.actions[rows],
            upload(timesteps, device),
        )

    def _draw_slots(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Draw the places where windows end, among those of all episodes."""
        if self._shares is None:
            return rng.integers(self._slots[-1], size=count)
        episodes = rng.choice(len(self._shares), count, p=self._shares)
        return self._slots[episodes] - rng.integers(1, self._lengths[episodes] + self._context)
