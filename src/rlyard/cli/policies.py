"""The commands that use a trained policy: simulate, watch and export."""

from __future__ import annotations

import contextlib
import json
import os
import sys
import tempfile
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from rlyard.system.errors import UserError


def simulate(
    schema: Annotated[str, Argument(help="A schema.json, its folder, or a CityLearn data set.")],
    rules: Annotated[
        str | None,
        Option(help="challenge-2022, challenge-2023 or citylearn-3. By default, by the schema."),
    ] = None,
    actions: Annotated[
        Path | None, Option(metavar="CSV", help="A column a building, and a row a step.")
    ] = None,
    policy: Annotated[
        str | None,
        Option(metavar="NAME_OR_DIR", help="A rule, a trained policy, or a module:factory."),
    ] = None,
    engine: Annotated[str, Option(help="fast or citylearn.")] = "fast",
    as_json: Annotated[bool, Option("--json", help="Print JSON.")] = False,
) -> None:
    """Score a controller, or a file of actions, over a district's whole period."""
    from rlyard.agents.loading import make_policy
    from rlyard.agents.registry import trainable
    from rlyard.pipeline.trained_policies import trained_policies
    from rlyard.system.cores import limit_threads
    from rlyard.system.locations import enclosing_workspace
    from rlyard.tasks.district.action_files import read_actions
    from rlyard.tasks.district.env import DistrictEnv
    from rlyard.tasks.district.scoring import play_as_trained
    from rlyard.tasks.interface import ignores_rewards
    from rlyard.tasks.rollout import Replay

    if (actions is None) == (policy is None):
        raise UserError("Give one of --actions CSV and --policy NAME_OR_DIR.")
    limit_threads(1)  # As in the pipeline, so that the score is the leaderboard's.
    trained = trained_policies(enclosing_workspace(), "district")
    if policy and policy in trainable() and policy not in trained and not Path(policy).is_dir():
        raise UserError(f"{policy} comes from `rlyard run`. Run that here, or give its folder.")
    with contextlib.redirect_stdout(sys.stderr):  # A controller's prints stay out of the JSON.
        controller = make_policy(policy, trained) if policy else None
        # Only a controller that is fed rewards, and was trained on none, gets the schema's.
        is_fed = controller and not (
            ignores_rewards(controller) or hasattr(controller, "conditions")
        )
        with DistrictEnv(schema, rules, engine, "auto" if is_fed else "score") as env:
            controller = controller or Replay(read_actions(Path(actions or ""), env))
            (result,) = play_as_trained(env, controller).results
    if as_json:
        print(json.dumps(result | {"rules": env.rules.name, "engine": env.engine.name}))
        return
    size = f"{len(env.district.buildings)} buildings, {env.district.rows} rows"
    meaning = "Lower is better" if env.comfort_scorer else "Idle batteries score 1"
    if env.cars:
        meaning += ", with each car charged on arrival"
    if env.rooms:
        meaning += ", with the recorded heating and cooling. Discomfort adds to that"
    if env.appliances:
        meaning += ". A missed cycle of an appliance adds to the score"
    print(f"{size}, {env.rules.name} rules, {env.engine.name} engine. {meaning}.")
    for term, value in result.items():
        print(
            term.ljust(1 + max(map(len, result))),
            "no data, so left out" if value is None else f"{value:.4f}",
        )


def watch(
    name: Annotated[
        str | None,
        Argument(
            metavar="[NAME]",
            help="A name on the leaderboard, a policy's folder, a module:factory, champion, or "
            "models:/MODEL@ALIAS. By default, the best on validation.",
        ),
    ] = None,
    to: Annotated[
        Path, Option(metavar="FILE", help="The .gif to write, or with ffmpeg an .mp4.")
    ] = Path("episode.gif"),
    task: Annotated[
        str | None,
        Option(help="A task, a Gymnasium id or a module:factory. By default, the policy's own."),
    ] = None,
    seed: Annotated[
        int | None, Option(min=0, help="A learner's seed. By default, the best on validation.")
    ] = None,
    split: Annotated[str, Option(help="train, validation or test.")] = "test",
    episode: Annotated[int, Option(min=0, max=10**9, help="Its number within the split.")] = 0,
    against: Annotated[
        str | None, Option(metavar="NAME", help="In a game, the opponent. By default, the script.")
    ] = None,
) -> None:
    """Film one episode of a controller, with no screen."""
    from rlyard.cli.watching.jobs import film_job
    from rlyard.cli.watching.request import Request
    from rlyard.evaluation.films.job import make_film
    from rlyard.system.films.encoding import check_film_file
    from rlyard.system.locations import enclosing_workspace
    from rlyard.tasks.contract import SPLITS

    check_film_file(to)
    if split not in SPLITS:
        raise UserError(f"--split is {split}, but should be train, validation or test.")
    with tempfile.TemporaryDirectory(prefix="rlyard-") as scratch:
        request = Request(name, task, seed, against, enclosing_workspace(), Path(scratch))
        job, folder = film_job(request, file=to.absolute(), split=split, episode=episode)
        print(f"Wrote {to}: {make_film(job, folder)}")


def export(
    policy: Annotated[
        str, Argument(metavar="NAME_OR_DIR", help="A learner's name, or a policy's folder.")
    ],
    to: Annotated[
        Path | None, Option(metavar="FILE", help="The .onnx to write. By default, by its name.")
    ] = None,
    task: Annotated[str | None, Option(help="For a name, if the workspace has several.")] = None,
) -> None:
    """Write a torch policy as ONNX. Of a learner's seeds, it takes the best on validation."""
    from rlyard.pipeline.trained_policies import best_policy
    from rlyard.system.locations import enclosing_workspace

    folder = (
        Path(policy) if Path(policy).is_dir() else best_policy(enclosing_workspace(), policy, task)
    )
    to = to or Path(f"{Path(policy).resolve().name}.onnx")
    if to.suffix != ".onnx" or to.is_dir():
        raise UserError(f"--to {to}: give a file whose name ends in .onnx.")
    from rlyard.export.onnx_graph import export_policy

    lines = export_policy(folder, to)
    print(f"Wrote {to} from {os.path.relpath(folder)}", *lines, sep="\n")
