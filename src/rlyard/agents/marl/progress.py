"""What training carries from one iteration to the next, beside the networks."""

from __future__ import annotations

from collections.abc import Sequence
from statistics import fmean
from typing import Any

import numpy as np

from rlyard.agents.marl.config import TeamConfig
from rlyard.agents.marl.memories import RUNNER_SHIFT
from rlyard.agents.marl.sampling import Rows, Sample
from rlyard.learning import trainer
from rlyard.learning.moments import Moments as Moments
from rlyard.system.errors import UserError
from rlyard.system.seeding import stream
from rlyard.tasks.teams import Role

# In standard deviations. The limit keeps a column that has hardly varied so far from swamping the
# others.
FEATURE_LIMIT = 10.0
_RETURN_MEMORY = 0.8  # Returns grow as the policy learns, so older iterations count for less.
_FREE_TO_CHANGE = {"checkpoint_every", "env_runners", "learners", "gpus_per_learner"}


class Progress(trainer.Progress):
    def __init__(self, roles: Sequence[Role], config: TeamConfig, seed: int) -> None:
        super().__init__()
        self.roles, self.config, self.seed = roles, config, seed
        self.iterations = self.env_steps = 0
        self.observations = [Moments(role.observation_size) for role in roles]
        self.returns = [Moments(1) for _ in roles]

    @property
    def checkpoint_is_due(self) -> bool:
        done, config = self.iterations, self.config
        return done % config.checkpoint_every == 0 or done == config.iterations

    def digest(self, samples: Sequence[Sample]) -> tuple[dict[int, Rows], dict[str, float]]:
        """Return each role's shuffled rows with standardised targets, and the samples' metrics."""
        rng = stream(self.seed, "sampler", self.iterations)
        batch: dict[int, Rows] = {}
        metrics: dict[str, float] = {}
        for r in range(len(self.roles)):
            parts = (
                rows._replace(numbers=rows.numbers + (runner << RUNNER_SHIFT))
                for runner, rows in enumerate(sample.rows[r] for sample in samples)
            )
            rows = Rows(*map(np.concatenate, zip(*parts, strict=True)))
            if not len(rows.rewards):
                continue
            self.env_steps += len(rows.rewards)
            self.note_rewards(rows.rewards, False)  # Early ends show in the episodes' returns.
            self.observations[r].add(rows.observations)
            (scale := self.returns[r]).add(rows.returns[:, None], _RETURN_MEMORY)
            gains = rows.advantages - rows.advantages.mean()
            rows = rows._replace(
                advantages=gains / (gains.std() + 1e-8),
                returns=((rows.returns - scale.mean) / scale.deviation).astype(np.float32),
            )
            order = rng.permutation(len(gains))
            batch[r] = Rows(*(column[order] for column in rows))
            own = {"reward": float(rows.rewards.mean())}
            if ended := [value for sample in samples for value in sample.episode_returns[r]]:
                own["episode_return"] = fmean(ended)
            metrics |= self.named(r, own)
        return batch, metrics

    def named(self, role: int, metrics: dict[str, float]) -> dict[str, float]:
        if not np.isfinite(list(metrics.values())).all():
            raise FloatingPointError(f"{self.roles[role].name} diverged. Lower the learning rate.")
        return {f"policy_{role}/{name}": value for name, value in metrics.items()}

    def measures(self) -> dict[str, float]:
        """Return what the checks need: the rewards so far, and each role's kind of action."""
        found = dict(self.rewards_seen)
        for number, role in enumerate(self.roles):
            own = {"choices": role.choices, "action_size": len(role.action_bounds)}
            found |= {f"policy_{number}/{name}": value for name, value in own.items()}
        return found

    def _identity(self) -> dict[str, Any]:
        roles = [role.model_dump(mode="json") for role in self.roles]
        settings = self.config.model_dump(mode="json", exclude=_FREE_TO_CHANGE)
        return settings | {"seed": self.seed, "environment": roles}

    def notes(self) -> dict[str, Any]:
        """Return the counters and statistics for a checkpoint, in JSON-serialisable form."""
        moments = [
            [each.count, each.mean.tolist(), each.variance.tolist()]
            for each in (*self.observations, *self.returns)
        ]
        counts = [self.iterations, self.env_steps, self.seconds, self.best_score]
        return {"identity": self._identity(), "counts": counts, "moments": moments}

    def check(self, notes: dict[str, Any], source: object) -> None:
        """Raise if the checkpoint's notes come from a run with other settings."""
        own = self._identity()
        stored = notes.get("identity", {"algorithm": None})
        if "recurrent" in own:  # A checkpoint that lacks the key is of a plain policy.
            stored = stored | {"recurrent": stored.get("recurrent", False)}
        for key, value in stored.items():
            if own.get(key) != value:
                raise UserError(f"{source} holds a run with another {key}. Use a new path.")

    def restore(self, notes: dict[str, Any], source: object = "The checkpoint") -> None:
        self.check(notes, source)
        self.iterations, self.env_steps, self.seconds, self.best_score = notes["counts"]
        for each, stored in zip((*self.observations, *self.returns), notes["moments"], strict=True):
            each.count, each.mean, each.variance = stored[0], *map(np.array, stored[1:])
