"""Training a best response to a defender: rounds of games here, and of PPO in TF-Agents."""

from __future__ import annotations

import logging
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from rlyard.agents.marl.red.config import RedConfig
from rlyard.agents.marl.red.player import RedPlayer
from rlyard.learning.metrics import Log, no_log
from rlyard.system.seeding import stream, stream_seed
from rlyard.system.side_envs import SideProcess
from rlyard.tasks.attacks import Attack, Games

logger = logging.getLogger(__name__)

_WORKER = Path(__file__).parents[1] / "tf" / "red_worker.py"
Weights = dict[str, np.ndarray]


class TrainedRed(NamedTuple):
    weights: Weights  # Those of the round that did most harm on validation.
    chosen_round: int
    validations: list[tuple[int, float]]  # Each validated round, with its score.


def costs_by_length(attack: Attack, games: Games) -> np.ndarray:
    """Return what the defender paid in each game up to each of the lengths, as (games, lengths)."""
    return games.costs.cumsum(axis=0)[np.array(attack.lengths) - 1].T


def train_red(
    attack: Attack,
    config: RedConfig,
    folder: Path,
    *,
    seed: int = 0,
    device: str = "auto",
    deterministic: bool = True,
    log: Log = no_log,
) -> TrainedRed:
    """Train a red on the train split, resuming from any checkpoint in `folder`."""
    folder.mkdir(parents=True, exist_ok=True)
    with closing(SideProcess("tf-agents", _WORKER, imports_package=True)) as learner:
        validations = learner.call(
            "open",
            folder=str(folder),
            sizes=[attack.observation_size, len(attack.moves), attack.state_size],
            config=config.model_dump(),
            seed=seed,
            device=device,
            deterministic=deterministic,
        )
        if done := validations[-1][0] if validations else 0:
            logger.warning("Going on from round %d.", done)
        actor, games = folder / "actor.npz", folder / "games.npz"
        learner.call("write_actor", file=str(actor))
        for number in range(done + 1, config.rounds + 1):
            player = RedPlayer(_read(actor), stream(seed, "red", number))
            first = stream_seed(seed, "red's games", number)
            np.savez(games, **(played := _record(attack, player, first, config.games)))
            metrics = learner.call("learn", file=str(games), number=number)
            games.unlink()
            learner.call("write_actor", file=str(actor))
            metrics["return_against_fixed"] = float(played["costs"].sum(axis=0).mean())
            if number % config.validate_every == 0 or number == config.rounds:
                metrics["validation/score"] = _validate(attack, _read(actor), config)
                validations.append([number, metrics["validation/score"]])
                learner.call("write_actor", file=str(folder / f"actor-{number}.npz"))
                learner.call("save", validations=validations)
            log(number * played["costs"].size, {f"red/{k}": value for k, value in metrics.items()})
    best, _ = max(validations, key=lambda each: each[1])
    return TrainedRed(_read(folder / f"actor-{best}.npz"), best, [(*v,) for v in validations])


def _read(file: Path) -> Weights:
    with np.load(file) as arrays:
        return dict(arrays)


def _record(attack: Attack, player: RedPlayer, first: int, games: int) -> dict[str, Any]:
    """Play training games, and return what PPO needs of them, as (time, games, ...)."""
    steps = []

    def recording(observations: np.ndarray, masks: np.ndarray) -> np.ndarray:
        logits = player.logits(observations, masks)
        steps.append((observations, masks, logits, attack.true_state()))
        return player.draw(logits)

    played = attack.play(recording, "train", first, games)
    columns = map(np.stack, zip(*steps, strict=True))
    names = "observations", "masks", "logits", "hidden"
    return dict(zip(names, columns, strict=True)) | played._asdict()


def _validate(attack: Attack, weights: Weights, config: RedConfig) -> float:
    player = RedPlayer(weights, stream(0, "red", "validation"))
    games = attack.play(player, "validation", 0, config.validation_games)
    return float(costs_by_length(attack, games).sum(axis=1).mean())
