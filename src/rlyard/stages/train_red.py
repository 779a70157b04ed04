"""Train a red against the chosen defender, and compare its harm with the scripted reds'."""

from __future__ import annotations

import pkgutil
from typing import Any

import numpy as np
from safetensors.numpy import save

from rlyard.agents.marl.red.config import RedConfig
from rlyard.agents.marl.red.player import RedPlayer
from rlyard.agents.marl.red.training import TrainedRed, costs_by_length, train_red
from rlyard.evaluation.cross_tables import as_text, interval
from rlyard.evaluation.entrants import entrant_of
from rlyard.evaluation.learned_red import FORMAT_VERSION, LEARNED, RESULTS
from rlyard.evaluation.scoring import chosen_entrant
from rlyard.pipeline.params.typed_settings import TrainRedSettings
from rlyard.pipeline.stage.context import Stage
from rlyard.system.files import atomic_folder, read_json, write_json
from rlyard.system.seeding import stream
from rlyard.tasks.attacks import Attack
from rlyard.tasks.loading import load_task, scorer_for

_REFEREED_GAMES = 10
_COMMONEST_MOVES = 6


def run(stage: Stage, settings: TrainRedSettings) -> None:
    config, task = settings.block("train_red", RedConfig), load_task(stage.paths.prepared)
    entrants, records = [*map(entrant_of, settings.controllers)], read_json(stage.paths.evaluation)
    defender = chosen_entrant(stage.paths.task, entrants, records, task.lower_is_better)
    attack: Attack = pkgutil.resolve_name(settings.attack)(task, defender.make_policy("test"))
    red = train_red(
        attack,
        config,
        stage.resume_folder,
        seed=settings.params["seeds"][0],
        device=stage.device,
        deterministic=stage.deterministic,
        log=stage.logger(("validation/score",), config.validate_every, config.rounds),
    )
    results = _tested(attack, red, config.test_games)
    results["defender"] = {"agent": defender.agent, "seed": defender.seed}
    results["env_steps"] = config.rounds * config.games * max(attack.lengths)
    results["referee"] = None
    if settings.is_refereed:
        attack.play(_for_test(red), "test", 0, _REFEREED_GAMES, is_refereed=True)
        results["referee"] = {"name": scorer_for(task).referee_name, "games": _REFEREED_GAMES}
    with atomic_folder(stage.paths.red) as draft:
        write_json(draft / RESULTS, {"format_version": FORMAT_VERSION} | results)
        (draft / "weights.safetensors").write_bytes(save(red.weights))
    stage.artifact(stage.paths.red)
    totals = {row["name"]: row["total"] for row in results["reds"]}
    stage.log(0, {f"{name}/test": cell["mean"] for name, cell in totals.items()}, quiet=True)
    shown = ", ".join(f"{name} {as_text(cell)}" for name, cell in totals.items())
    print(f"Returns of {defender.agent} on test, by red: {shown}")


def _for_test(red: TrainedRed) -> RedPlayer:
    return RedPlayer(red.weights, stream(0, "red", "test"))


def _tested(attack: Attack, red: TrainedRed, count: int) -> dict[str, Any]:
    """Play every red in the same test episodes, and return the defender's returns against each."""
    titles = {LEARNED: "Learned red", **attack.scripts}
    games = {
        name: attack.play(_for_test(red) if name == LEARNED else name, "test", 0, count)
        for name in titles
    }
    returns = {name: -costs_by_length(attack, own) for name, own in games.items()}
    totals = {name: own.sum(axis=1) for name, own in returns.items()}
    hardest = min(attack.scripts, key=lambda name: totals[name].mean())
    counts = np.bincount(games[LEARNED].moves.ravel(), minlength=len(attack.moves)) / count
    commonest = np.argsort(-counts, kind="stable")[:_COMMONEST_MOVES]
    return {
        "lengths": list(attack.lengths),
        "reds": [
            {"name": name, "title": title, "total": interval(totals[name])}
            | {"means": returns[name].mean(axis=0).tolist()}
            for name, title in titles.items()
        ],
        "hardest_script": hardest,
        "extra_cost": interval(totals[hardest] - totals[LEARNED]),
        "moves": [[attack.moves[move], float(counts[move])] for move in commonest if counts[move]],
        "chosen_round": red.chosen_round,
        "validations": red.validations,
    }
