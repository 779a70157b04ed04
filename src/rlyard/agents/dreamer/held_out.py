"""A trained world model's predictions on episodes that it has not learned from.

The model sees the start of a window, and predicts the rest from the actions and any replayed
observations. A prediction is the mean of several imagined futures.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import torch

from rlyard.agents.dreamer.distributions import symexp
from rlyard.agents.dreamer.experience import from_recording
from rlyard.agents.dreamer.open_loop import Prediction, predict
from rlyard.agents.dreamer.policy import DreamerPolicy
from rlyard.agents.dreamer.world_model import WorldModel
from rlyard.data.collection import record
from rlyard.data.episodes import Episode
from rlyard.learning.job import TrainingJob
from rlyard.system.csv_writing import write_table

HORIZON, WINDOWS, SAMPLES = 24, 500, 10


def write_predictions(policy: DreamerPolicy, job: TrainingJob) -> None:
    """Write tables, plots and videos of the model's open-loop predictions on validation."""
    from rlyard.agents.dreamer.prediction_plots import plot_errors, plot_trajectories  # Slow.

    model = policy.model
    prediction = predict_windows(model, record(job.validation_env, policy))
    if not prediction.real:  # The decoder has no keys.
        return
    own, repeating = prediction.errors()
    rows = list(zip(range(1, len(own) + 1), own.tolist(), repeating.tolist(), strict=True))
    write_table(job.results / "open_loop.csv", ["horizon", "model", "repeating"], rows)
    for horizon, error, baseline in rows:
        job.log(horizon, {"open_loop/model": error, "open_loop/repeating": baseline})
    plot_errors(own, repeating, job.results / "open_loop.png")
    if series := trajectories(model, prediction):
        plot_trajectories(series, prediction.context, job.results / "trajectories.png")
    for key in model.observations.images.keys() & prediction.real.keys():
        job.log(0, {f"held_out_{key}": prediction.video(key)})


def predict_windows(model: WorldModel, episodes: Sequence[Episode]) -> Prediction:
    """Predict `HORIZON` steps from random starts, or as far as the longest episode allows."""
    rows = max(map(len, episodes)) + 1
    context = min(model.config.dataset.length, max(rows // 3, 1))
    length = min(context + HORIZON, rows)
    recorded = [from_recording(model, episode) for episode in episodes]
    places = [
        (e, start) for e, each in enumerate(episodes) for start in range(len(each) + 2 - length)
    ]
    count = min(len(places), WINDOWS // 20 if model.observations.images else WINDOWS)
    chosen = np.random.default_rng(0).choice(places, count, replace=False)
    windows = {
        key: np.stack([recorded[e][key][start : start + length] for e, start in chosen], axis=1)
        for key in recorded[0]
    }
    windows["is_first"][0] = True
    return predict(model, windows, context, SAMPLES)


def trajectories(model: WorldModel, prediction: Prediction) -> dict[str, np.ndarray]:
    """Return each plain observation in its own units, as (real or predicted, time, window)."""
    series = {}
    for key, columns in model.observations.vectors.items():
        if key in prediction.real:
            scale = model.features_of[key].standardise
            both = np.stack([prediction.real[key], prediction.predicted[key]])
            if model.config.version == 3:
                both = symexp(torch.from_numpy(both)).numpy()
            for index, column in enumerate(columns.plain_columns):
                names = columns.observation_names
                name = names[column] if names else f"{key}[{column}]"
                series[name] = both[..., index] * float(scale.deviation[index]) + float(
                    scale.mean[index]
                )
    return series
