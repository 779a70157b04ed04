"""The observations and rewards of a task with several streams, such as a district's buildings.

They are an ordinary array and an ordinary number, so the usual Gymnasium loop plays the task. Each
also carries what `Policy.predict` needs to know beside its value.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from rlyard.tasks.interface import Context


class StreamObservations(np.ndarray):
    """This (streams, observation) array knows which buildings its rows describe."""

    context: Context | None = None

    @classmethod
    def of(cls, values: np.ndarray, context: Context) -> StreamObservations:
        observations = values.view(cls)
        observations.context = context
        return observations

    def __array_finalize__(self, original: Any) -> None:
        if isinstance(original, StreamObservations) and original.shape == self.shape:
            self.context = original.context

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        return array[()] if return_scalar else array  # What is computed from it is a plain array.

    def __repr__(self) -> str:
        return repr(np.asarray(self))


class TotalReward(float):
    """This number is the sum of the streams' rewards, and keeps each one in `by_stream`."""

    by_stream: np.ndarray

    @classmethod
    def of(cls, rewards: np.ndarray) -> TotalReward:
        total = cls(rewards.sum())
        total.by_stream = rewards
        return total
