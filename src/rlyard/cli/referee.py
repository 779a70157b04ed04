"""The command that scores a defender of `cage2` on the challenge's own simulator."""

from __future__ import annotations

import contextlib
import json
import sys
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from rlyard.system.errors import UserError

if TYPE_CHECKING:
    import numpy as np

    from rlyard.tasks.cage2.config import Cage2Config
    from rlyard.tasks.interface import Policy


def referee(
    policy: Annotated[
        str,
        Argument(
            metavar="NAME_OR_DIR", help="A learner, a rule, a policy's folder or a module:factory."
        ),
    ],
    episodes: Annotated[int, Option(min=2, help="For each of the nine cases.")] = 1000,
    keep: Annotated[
        Path | None,
        Option(
            metavar="DIR",
            help="Keep the finished episodes here. Commands with the same folder go on from "
            "them, and share the rest of the work.",
        ),
    ] = None,
    plain: Annotated[
        bool,
        Option("--plain", help="Give a rule or a factory the challenge's 52 bits and 145 actions."),
    ] = False,
    as_json: Annotated[bool, Option("--json", help="Print JSON.")] = False,
) -> None:
    """Score a defender of cage2 by the official protocol, on the challenge's own simulator.

    Of a learner's seeds, it takes the best on validation.
    """
    import numpy as np

    from rlyard.agents.loading import make_policy
    from rlyard.system.cores import limit_threads
    from rlyard.tasks.cage2.referee.protocol import claim_folder, play_protocol

    limit_threads(1)
    name, blocks = _resolved(policy), []
    # A controller's prints stay out of the JSON.
    with contextlib.redirect_stdout(sys.stderr), tempfile.TemporaryDirectory() as scratch:
        controller = make_policy(name)
        config, folder = _config_for(controller, name, plain), keep or Path(scratch)
        spaces = config.model_dump(include={"memory", "all_actions"})
        claim_folder(folder, {"controller": _identity(name)} | spaces)
        for block in play_protocol(controller, config, episodes, folder):
            blocks.append(block)
            scores = np.concatenate(blocks).sum(axis=1)
            print(f"{len(scores):,} of {episodes:,} episodes of each case: {scores.mean():.2f}")
    _print_result(np.concatenate(blocks), as_json)


def _resolved(name: str) -> str:
    """Return the folder of a learner of this workspace, or any other name as it is."""
    from rlyard.agents.registry import algorithms, trainable
    from rlyard.agents.task_settings import lacking_needs
    from rlyard.pipeline.trained_policies import best_policy
    from rlyard.system.locations import enclosing_workspace
    from rlyard.system.plugins import is_reference
    from rlyard.tasks.cage2 import KIND

    if name in algorithms() and name not in trainable():
        if lacking_needs(algorithms()[name], KIND):
            baselines = ", ".join(KIND.baselines)
            raise UserError(f"{name} is not made for cage2, whose baselines are: {baselines}.")
        return name
    if Path(name).is_dir() or is_reference(name):
        return name
    return str(best_policy(enclosing_workspace(), name, KIND.name))


def _config_for(controller: Policy, name: str, plain: bool) -> Cage2Config:
    """Return the settings with which the controller was trained, or else those asked for."""
    from rlyard.tasks.cage2.config import Cage2Config

    if not (trained := getattr(controller, "conditions", None)):
        return Cage2Config(memory=not plain, all_actions=plain)
    if trained.get("task") != "cage2":
        raise UserError(f"{name} was not trained on cage2.")
    if plain:
        raise UserError(f"{name} plays in the spaces that it was trained in. Leave out --plain.")
    return Cage2Config(memory=trained["memory"], all_actions=trained["all_actions"])


def _identity(name: str) -> Any:
    """Return what tells this controller from others: its files' hashes, and any factory's name."""
    from rlyard.system.files import file_md5, files_in
    from rlyard.system.plugins import is_reference, local_source

    if Path(name).is_dir():
        return sorted(map(file_md5, files_in(Path(name))))
    source = local_source(name) if is_reference(name) else None
    return [name, *sorted(map(file_md5, files_in(source) if source else ()))]


def _print_result(returns: np.ndarray, as_json: bool) -> None:
    from scipy import stats

    from rlyard.tasks.cage2.scenario import CASE_NAMES

    scores = returns.sum(axis=1)
    margin = float(stats.t.ppf(0.975, len(scores) - 1) * stats.sem(scores))
    means = dict(zip(CASE_NAMES, returns.mean(axis=0).tolist(), strict=True))
    if as_json:
        print(
            json.dumps({"score": scores.mean(), "margin": margin, "episodes": len(scores)} | means)
        )
        return
    for case, mean in means.items():
        print(f"{case:<12}{mean:10.2f}")
    print(f"{'score':<12}{scores.mean():10.2f} ± {margin:.2f} (95%, {len(scores):,} episodes each)")
