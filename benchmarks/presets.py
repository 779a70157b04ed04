"""Each preset's whole run in a new workspace: its scores, its time and its memory.

    python benchmarks/presets.py DIR [RUN ...]

RUN is one of the names below. A run that follows another reuses its stages, and adds learners or
seeds. Finished runs in DIR are not repeated. The times need both cores to be free.
"""

from __future__ import annotations

import csv
from collections import defaultdict
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import challenge
import numpy as np
from figures import Figures, Reference, checking, new_parser
from workspaces import Measured, warm_up, whole_run

from rlyard.evaluation.leaderboard import by_agent
from rlyard.evaluation.learned_red import RESULTS
from rlyard.pipeline.paths import LEADERBOARD, TaskPaths
from rlyard.system.files import read_json

GAME = Path("results/netdefence")


def check_game(name: str, root: Path, figures: Figures) -> None:
    """Check red's mean return in each pairing of the network game."""
    by_seed: dict[tuple[str, ...], dict[str, float]] = defaultdict(dict)
    with (root / GAME / "cross_play/table.csv").open() as file:
        for cell in csv.DictReader(file):
            by_seed[cell["network"], cell["red"], cell["blue"]][cell["seed"]] = float(cell["mean"])
    returns = {  # Players that are not learned have only the row of all seeds.
        pairing: [mean for seed, mean in own.items() if seed != "all"] or [own["all"]]
        for pairing, own in by_seed.items()
    }
    for (network, red, blue), own in returns.items():
        key = f"{name}/game/{network}/{red}-{blue}"
        if {red, blue} == {"learned", "scripted"}:
            script = Reference("the script", returns[network, "scripted", "scripted"][0])
            figures.score(key, own, script, margin=3, lower_is_better=blue == "learned")
        else:
            figures.note(key, own)
    for side in ("red", "blue"):
        if files := sorted((root / GAME / "best_response").glob(f"against-{side}-*.json")):
            gains = [read_json(file)["gain"]["mean"] for file in files]
            figures.note(f"{name}/game/gain_against_{side}", gains)


def check_challenge(name: str, root: Path, figures: Figures) -> None:
    """Check the figures that others have published on the 2022 challenge."""
    agents = by_agent([row for row in read_json(root / LEADERBOARD) if row["task"] == "district"])
    by_split = [agents["apg"][split]["scores"] for split in challenge.WEIGHTS]
    ranked = np.dot(list(challenge.WEIGHTS.values()), by_split).tolist()
    figures.score(f"{name}/ranking", ranked, challenge.WINNER_BY_RANKING, **challenge.AS_A_SCORE)
    paths, seeds = TaskPaths("district"), agents["dt"]["test"]["seeds"]
    for agent, own in (("dt", seeds), ("hourly_rule", [None])):
        scores = challenge.on_6_to_17([root / paths.policy(agent, seed) for seed in own])
        reference = challenge.PUBLISHED_TRANSFORMER
        figures.score(f"{name}/6_to_17/{agent}", scores, reference, **challenge.AS_A_SCORE)


def check_red(name: str, root: Path, figures: Figures) -> None:
    """Keep the chosen defender's return against each red of cage2, the learned one included."""
    for red in read_json(root / TaskPaths("cage2").red / RESULTS)["reds"]:
        figures.note(f"{name}/red/{red['name']}", red["total"]["mean"])


class Run(NamedTuple):
    preset: str | None = None
    changes: Mapping[str, Any] = {}
    follows: str | None = None
    budget_minutes: float | None = None  # On two cores.
    published: Reference | None = None  # Another's score on test.
    margin: float | None = None  # How much worse a score may be on another processor.
    checks_scores: bool = True
    more: Callable[[str, Path, Figures], None] | None = None


DISTRICT = {"published": challenge.WINNER_ON_TEST, "margin": 0.005}
HEAT = {"published": Reference("the winner", 0.565), "margin": 0.01}  # Feedback amplifies rounding.
CAGE2 = {"published": Reference("the winner", -54.57)}
THREE_SEEDS = {"seeds": [0, 1, 2]}
WITHOUT_THE_SLOWEST = {
    "train_world_model.enabled": False,
    "train_mbmpo.enabled": False,
    "train_marl.tasks": [],
    "best_response.against": [],
}
WITHOUT_TEACHERS = {
    "train.learners": ["ppo", "bc", "iql", "dreamer_alone", "mbmpo_alone"],
    "train.dreamer_alone": {"algorithm": "dreamer", "learns_from": "none"},
    "train.mbmpo_alone": {"algorithm": "mbmpo", "learns_from": "none"},
}
RUNS = {
    "tiny": Run("tiny", budget_minutes=0.5, checks_scores=False),
    "smoke": Run("smoke", budget_minutes=4, checks_scores=False),
    "default": Run(budget_minutes=8, more=check_game, **DISTRICT),
    "baselines": Run(changes=WITHOUT_TEACHERS, follows="default", **DISTRICT),
    "full": Run("full", {"seeds": [0]}, more=check_game, **DISTRICT),
    "full-seeds": Run(
        changes=THREE_SEEDS | WITHOUT_THE_SLOWEST, follows="full", more=check_challenge, **DISTRICT
    ),
    "game-seeds": Run(
        changes={"train_marl.tasks": [GAME.name]},
        follows="full-seeds",
        checks_scores=False,
        more=check_game,
    ),
    "heat": Run("heat", budget_minutes=20, **HEAT),
    "heat-seeds": Run(changes=THREE_SEEDS, follows="heat", **HEAT),
    "site": Run("site", budget_minutes=10, checks_scores=False),
    "cage2": Run("cage2", budget_minutes=10, more=check_red, **CAGE2),
    "cage2-seeds": Run(changes=THREE_SEEDS, follows="cage2", **CAGE2),
    "control": Run("control", {"seeds": [0], "tasks": ["Pendulum-v1"]}),
}


def finished(folder: Path, name: str) -> tuple[Path, Measured]:
    run = RUNS[name]
    earlier = finished(folder, run.follows)[0] if run.follows else None
    return whole_run(folder, name, run.preset, run.changes, earlier)


def check_leaderboard(name: str, root: Path, figures: Figures) -> None:
    run = RUNS[name]
    for row in read_json(root / LEADERBOARD):
        if row["task"] == GAME.name or row["split"] == "train":
            continue
        key, is_test = f"{name}/{row['agent']}", row["split"] == "test"
        reference, is_a_cost = run.published if is_test else None, row["lower_is_better"]
        figures.score(f"{key}/{row['split']}", row["scores"], reference, run.margin, is_a_cost)
        if "lower_bound" in row:
            figures.note(f"{name}/lower_bound/{row['split']}", row["lower_bound"])
        if is_test and row["env_steps"]:
            figures.note(f"{key}/steps", row["env_steps"])


def main() -> None:
    parser = new_parser(__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("runs", nargs="*", help=f"of {', '.join(RUNS)}; by default, all")
    arguments = parser.parse_args()
    if unknown := set(arguments.runs) - set(RUNS):
        parser.error(f"there is no run {unknown.pop()}")
    with checking(__file__, arguments.publish) as figures:
        warm_up(arguments.folder)
        for name in arguments.runs or RUNS:
            run, (root, cost) = RUNS[name], finished(arguments.folder, name)
            if not run.follows:
                budget = Reference("the budget", run.budget_minutes) if run.budget_minutes else None
                figures.cost(f"{name}/minutes", cost.seconds / 60, budget)
                figures.cost(f"{name}/gigabytes", cost.gigabytes, least=2)
            if run.checks_scores:
                check_leaderboard(name, root, figures)
            if run.more:
                run.more(name, root, figures)


if __name__ == "__main__":
    main()
