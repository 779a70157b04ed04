"""Open-loop evaluation: the model sees a sequence's start, and predicts the rest from actions."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from rlyard.agents.dreamer.episode_log import as_video
from rlyard.agents.dreamer.replay import Arrays
from rlyard.agents.dreamer.rssm import State, stack
from rlyard.agents.dreamer.world_model import WorldModel


@dataclass(frozen=True)
class Prediction:
    """Real and predicted observations by key, each (time, batch, ...) in the model's units.

    The model saw the first `context` steps.
    """

    real: dict[str, np.ndarray]
    predicted: dict[str, np.ndarray]
    context: int
    unbroken: np.ndarray  # (horizon, batch): no new episode has begun since the context's end

    def errors(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the model's mean squared error by horizon, and that of repeating its input."""

        def flat(arrays: dict[str, np.ndarray]) -> np.ndarray:
            return np.concatenate(
                [each.reshape(*each.shape[:2], -1) for each in arrays.values()], 2
            )

        real, counts = flat(self.real), self.unbroken.sum(1)
        model, repeating = (
            (np.square(guess - real[self.context :]).mean(2) * self.unbroken).sum(1)[counts > 0]
            / counts[counts > 0]
            for guess in (flat(self.predicted)[self.context :], real[self.context - 1])
        )
        return model, repeating

    def video(self, key: str, sequences: int = 6) -> np.ndarray:
        """Return a video of sequences side by side, in rows: real, predicted and difference."""
        real, model = (each[key][:, :sequences] + 0.5 for each in (self.real, self.predicted))
        rows = np.concatenate([real, model, (model - real + 1) / 2], axis=2)
        return as_video(np.concatenate(list(rows.swapaxes(0, 1)), axis=2))


@torch.inference_mode()
def predict(model: WorldModel, sequences: Arrays, context: int, samples: int = 1) -> Prediction:
    """Return the mean of `samples` imagined futures for each (time, batch) sequence."""
    generator = torch.Generator(model.device).manual_seed(0)
    batch = {key: torch.from_numpy(each).to(model.device) for key, each in sequences.items()}
    seen = {key: each[:context] for key, each in batch.items()}
    replayed = model.replayed(batch)
    totals: dict[str, torch.Tensor] = {}
    for _ in range(samples):
        observed = model.observe(seen, model.scaled(seen), generator)[0]
        states = [State(*parts) for parts in zip(*observed, strict=True)]
        for t in range(context, len(batch["action"])):
            given = None if replayed is None else replayed[t]
            states.append(model.imagine(states[-1], batch["action"][t], generator, given))
        for key, decoded in model.decode(stack(states).features).items():
            totals[key] = totals.get(key, 0) + decoded / samples
    real = model.scaled(batch)
    return Prediction(
        {key: real[key].cpu().numpy() for key in totals},
        {key: total.cpu().numpy() for key, total in totals.items()},
        context,
        sequences["is_first"][context:].cumsum(0) == 0,
    )


def report(model: WorldModel, sequences: Arrays) -> dict[str, Any]:
    """Return the open-loop metrics to log: the mean error, and a video of each image."""
    context = min(5, len(sequences["reward"]) - 1)
    prediction = predict(model, {key: each[:, :6] for key, each in sequences.items()}, context)
    if not (prediction.real and prediction.unbroken.any()):
        return {}
    images = [key for key in prediction.real if key in model.observations.images]
    videos = {f"openl_{key}": prediction.video(key) for key in images}
    return {"openl_error": float(prediction.errors()[0].mean())} | videos
