"""Red and blue learn by turns, against scripted opponents and the other side's past selves."""

from __future__ import annotations

import logging
import os
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
import tf_keras as keras

from rlyard.agents.marl.tf.checkpoints import manager, newest_whole
from rlyard.agents.marl.tf.config import SelfPlayConfig
from rlyard.agents.marl.tf.devices import prepare_device, without_notices
from rlyard.agents.marl.tf.learner import SideLearner
from rlyard.agents.marl.tf.players import save_player
from rlyard.system.errors import UserError
from rlyard.system.files import read_versioned, write_json
from rlyard.tasks.netdefence.config import NetDefenceConfig
from rlyard.tasks.netdefence.game import MOVES, Games, View
from rlyard.tasks.netdefence.players import SCRIPTED, Player

logger = logging.getLogger(__name__)

FORMAT_VERSION = 1


def _side_by_side(first: Player, second: Player, count: int) -> Player:
    """Return a player that is `first` in the first `count` games, and `second` in the rest."""

    def player(view: View, rng: np.random.Generator) -> np.ndarray:
        parts = [
            View(*(each[rows] for each in view)) for rows in (slice(count), slice(count, None))
        ]
        pairs = zip((first, second), parts, strict=True)
        return np.concatenate([play(part, rng) for play, part in pairs if len(part.action_mask)])

    return player


@without_notices()
def train(
    folder: str | os.PathLike[str],
    game: NetDefenceConfig | None = None,
    config: SelfPlayConfig | None = None,
    *,
    seed: int = 0,
    device: str = "auto",
    deterministic: bool = True,
    log: Callable[[int, dict[str, float]], None] = lambda env_steps, metrics: None,
    fixed: Mapping[str, Player] | None = None,
    scripted_players: Mapping[str, Player] = SCRIPTED,
) -> dict[str, Player]:
    """Train both sides, resuming from any checkpoint in `folder`, and save them as red/ and blue/.

    A side in `fixed` doesn't learn, and is the other's only opponent: that gives a best response.
    """
    started, fixed = time.perf_counter(), fixed or {}
    folder, config = Path(folder), config or SelfPlayConfig()
    games = Games(game, config.games)
    logger.warning("TensorFlow is using %s.", prepare_device(device, deterministic))
    _claim(folder, games, config, seed, sorted(fixed))
    keras.utils.set_random_seed(seed)
    learners = {side: SideLearner(side, games, config) for side in MOVES if side not in fixed}
    finished = tf.Variable(0)
    state = {side: [own.agent, own.pool, own.snapshots] for side, own in learners.items()}
    checkpoint = tf.train.Checkpoint(finished=finished, **state)
    checkpoints = manager(checkpoint, folder)
    if latest := newest_whole(checkpoints):
        checkpoint.restore(latest).expect_partial()  # Adam's variables are restored later.
        logger.warning("Going on from round %d.", int(finished))
    if int(finished) > config.rounds:
        raise UserError(f"{folder} has had {int(finished)} rounds, so rounds can't be fewer.")

    scripted = 0 if fixed else round(config.scripted_share * config.games)
    groups, cost = ("scripted", "fixed" if fixed else "pool"), folder / "cost.json"
    if int(finished) and cost.exists():
        started -= read_versioned(cost, FORMAT_VERSION)["seconds"]
    for number in range(int(finished) + 1, config.rounds + 1):
        rng = np.random.default_rng([seed, number])
        metrics: dict[str, float] = {}
        bonus = config.discovery_bonus * max(1 - (number - 1) / config.discovery_rounds, 0)
        for side, learner in learners.items():
            other = "blue" if side == "red" else "red"
            rival = fixed.get(other) or learners[other].draw_opponent(rng)
            opponent = _side_by_side(scripted_players[other], rival, scripted)
            # Below 2**31, where the seeds for evaluation begin.
            trajectory, returns = learner.play(opponent, int(rng.integers(2**31)), bonus)
            if config.annealing_rounds:
                learner.agent.share.assign(max(1 - (number - 1) / config.annealing_rounds, 0.1))
            own = learner.learn(trajectory, rng)
            for name, part in zip(groups, np.split(returns, [scripted]), strict=True):
                own |= {f"return_against_{name}": float(part.mean())} if len(part) else {}
            metrics |= {f"{side}/{name}": value for name, value in own.items()}
        env_steps = number * len(learners) * config.games * games.config.time_limit
        log(env_steps, metrics)
        finished.assign(number)
        if due := number % config.snapshot_every == 0:
            for learner in learners.values():
                learner.take_snapshot()
        if due or number == config.rounds:
            spent = {"env_steps": env_steps, "seconds": time.perf_counter() - started}
            write_json(cost, {"format_version": FORMAT_VERSION} | spent)
            checkpoints.save()

    for side, learner in learners.items():
        about = {"side": side, "hosts": games.hosts, "actions": learner.actions, "seed": seed}
        settings = {"game": games.config.model_dump(mode="json"), "model": config.model_dump()}
        save_player(learner.policy, folder / side, about | settings)
    return {side: learner.player for side, learner in learners.items()}


def _claim(folder: Path, games: Games, config: SelfPlayConfig, seed: int, fixed: list[str]) -> None:
    """Record the run's settings, and raise if a checkpoint has others. Only `rounds` may change."""
    file, model = folder / "self_play.json", config.model_dump(exclude={"rounds"})
    own = {
        "network": games.network.fingerprint(),
        "time_limit": games.config.time_limit,
        "seed": seed,
        "fixed": fixed,
    }
    if file.exists() and tf.train.latest_checkpoint(folder / "checkpoints"):
        stored: dict[str, Any] = {"fixed": []} | read_versioned(file, FORMAT_VERSION)
        # Through the config, so that a setting newer than the file has its default.
        stored |= SelfPlayConfig.parse(stored["model"], str(file)).model_dump()
        for key, value in (own | model).items():
            if stored[key] != value:
                raise UserError(f"{folder} holds a run with another {key}. Use a new folder.")
    write_json(file, {"format_version": FORMAT_VERSION, "model": model} | own)
