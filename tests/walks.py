"""Made-up episodes of a random walk, as columns, and the check that a file gives them back."""

import numpy as np
from made_up import write_csv

from rlyard.data.logs.config import LogsConfig
from rlyard.data.logs.importing import import_logs


def walks(lengths=(20,) * 5, seed=0, sparse=False):
    """Return a list of steps for each episode. Even episodes terminate, and odd ones time out."""
    rng, episodes = np.random.default_rng(seed), []
    for number, length in enumerate(lengths):
        path = np.cumsum(rng.normal(1, 0.5, (length + 1, 2)), axis=0).astype(np.float32)
        episodes.append(
            [
                {
                    "obs": path[t],
                    "action": rng.uniform(-1, 1, 1).astype(np.float32),
                    "reward": float(t == length - 1) if sparse else 1.0 + t,
                    "next_obs": path[t + 1],
                    "terminated": t == length - 1 and number % 2 == 0,
                    "truncated": t == length - 1 and number % 2 == 1,
                }
                for t in range(length)
            ]
        )
    return episodes


def joined(episodes):
    return [step for episode in episodes for step in episode]


def columns(steps, *without):
    return {key: np.array([step[key] for step in steps]) for key in steps[0] if key not in without}


def write_table(path, steps, *without):
    table = {}
    for key, values in columns(steps, *without).items():
        parts = {f"{key}_{i}": part for i, part in enumerate(values.T)} if values.ndim > 1 else {}
        table |= parts or {key: values}
    write_csv(path, table, zip(*table.values(), strict=True))
    return path


def read(path, context=None, **settings):
    return import_logs(LogsConfig.parse({"files": str(path)} | settings, "logs"), context)


def assert_gives(data, episodes, has_last=True):
    """Assert that the data has exactly these episodes, in any order. None: `has_last` is free."""
    by_action = {round(float(steps[0]["action"][0]), 6): steps for steps in episodes}
    assert len(data.episodes) == len(episodes)
    for found in data.episodes:
        first = min(by_action, key=lambda action: abs(action - found.actions.flat[0]))
        true = columns(by_action.pop(first))
        assert has_last in (None, found.has_last_observation) and not found.is_fragment
        path = np.vstack([true["obs"], true["next_obs"][-1:][: found.has_last_observation]])
        np.testing.assert_allclose(found.observations, path, atol=1e-4, strict=True)
        np.testing.assert_allclose(found.actions, true["action"], atol=1e-4, strict=True)
        assert found.rewards.tolist() == true["reward"].tolist()
        assert found.terminated == true["terminated"][-1]
