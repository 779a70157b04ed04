"""What a role's recurrent networks remember while they sample, and their steps as sequences."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

Remember = Callable[[np.ndarray, np.ndarray], np.ndarray]  # From inputs and a memory to the next.
# A step's number has its runner in the highest bits, then its agent, and then its time.
RUNNER_SHIFT, _AGENT_SHIFT = 52, 32


class Memories:
    """This holds one network's memory for each agent of a role, as (teams, agents, size).

    A memory changes only when its agent moves, and is cleared when the episode is over.
    """

    def __init__(self, agents: tuple[int, ...], size: int) -> None:
        self.values = np.zeros((*agents, size), np.float32)

    def read(self, remember: Remember, inputs: np.ndarray, moves: np.ndarray) -> np.ndarray:
        """Take in one step, and return its inputs with the memory that includes them."""
        following = remember(inputs, self.values)
        self.values = np.where(moves[..., None], following, self.values)
        return np.concatenate([inputs, following], axis=-1)

    def forget(self, over: np.ndarray) -> None:
        self.values = self.values * ~over[..., None]

    def read_all(
        self,
        remember: Remember,
        inputs: tuple[np.ndarray, np.ndarray],
        moves: np.ndarray,
        over: np.ndarray,
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Take in the inputs before and after each step, which have a leading axis of time.

        Return each of the two with its memory, and the memory before each step. What follows an
        episode's last step is read with that episode's memory, since its value is bootstrapped.
        """
        before, read, after = [], [], []
        for now, own_moves, own_over in zip(inputs[0], moves, over, strict=True):
            before.append(self.values)
            read.append(self.read(remember, now, own_moves))
            after.append(self.values)
            self.forget(own_over)
        ahead = np.concatenate([inputs[1], remember(inputs[1], np.stack(after))], axis=-1)
        return np.stack(read), ahead, np.stack(before)


def step_numbers(active: np.ndarray, over: np.ndarray, samples: int) -> np.ndarray:
    """Number the steps of a sample, (time, teams, agents), given how many samples came before.

    Two numbers are consecutive only for one agent's successive steps in one episode and sample.
    """
    advance = active.astype(np.int64) + over
    agents = np.arange(active[0].size, dtype=np.int64).reshape(active.shape[1:])
    return (agents << _AGENT_SHIFT) + samples * (2 * len(active) + 1) + advance.cumsum(0) - advance


def sequences(numbers: np.ndarray, length: int) -> tuple[np.ndarray, np.ndarray]:
    """Return rows' indices as (sequences, length), and where each starts from its stored memory.

    Agents' runs of steps are laid end to end, so nothing is padded. The last sequence is filled
    with the first rows again. The sequences keep the random order of their first rows.
    """
    indices = np.resize(np.argsort(numbers), (-(-len(numbers) // length), length))
    indices = indices[np.argsort(indices[:, 0])]
    return indices, np.diff(numbers[indices], prepend=-2) != 1
