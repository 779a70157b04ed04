"""The command that runs a policy on a site's inverter."""

from __future__ import annotations

import contextlib
import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from rlyard.system.errors import UserError


def control(
    policy: Annotated[
        str,
        Argument(help="A controller on the leaderboard, a policy's folder or a module:factory."),
    ],
    state: Annotated[
        Path, Option(metavar="FILE", help="Where it keeps its memory across restarts.")
    ] = Path("control-state.jsonl"),
    home: Annotated[str | None, Option(metavar="NAME", help="If the site has several.")] = None,
    live: Annotated[
        bool, Option("--live", help="Refuse a reading that is not for the present step.")
    ] = False,
    timeout: Annotated[
        float | None,
        Option(
            metavar="SECONDS",
            min=0.001,
            max=1e6,
            help="Fall back after this long with no reading. By default, a step and a minute.",
        ),
    ] = None,
) -> None:
    """Read a JSON line of readings each step, and write one with the inverter's setting."""
    from rlyard.agents.loading import make_policy
    from rlyard.agents.registry import trainable
    from rlyard.migrations.params import read_any_params
    from rlyard.pipeline.params.by_task import evaluate_config
    from rlyard.pipeline.paths import TaskPaths
    from rlyard.pipeline.trained_policies import best_policy, trained_policies
    from rlyard.system.cores import limit_threads
    from rlyard.system.locations import enclosing_workspace
    from rlyard.tasks.contract import read_task
    from rlyard.tasks.site.control.controller import Controller
    from rlyard.tasks.site.control.journal import open_journal
    from rlyard.tasks.site.control.serving import one_home, serve
    from rlyard.tasks.site.description import Site

    limit_threads(1)  # As in the pipeline, so that the settings are the leaderboard's.
    root, output = enclosing_workspace(), sys.stdout
    if root:
        policy = evaluate_config(read_any_params(root), "site").controllers.get(policy, policy)
    if policy == "oracle":
        raise UserError("The oracle knows the future, so it can't control a real site.")
    is_trained = policy in trainable() or policy in trained_policies(root, "site")
    name = (
        str(best_policy(root, policy, "site"))
        if is_trained and not Path(policy).is_dir()
        else policy
    )
    with contextlib.redirect_stdout(sys.stderr):  # A controller's prints stay out of the JSON.
        controller = make_policy(name)
        conditions = getattr(controller, "conditions", None)
        if not conditions:  # A baseline, or the user's own.
            if not (root and (prepared := root / TaskPaths("site").prepared).is_dir()):
                raise UserError(f"{policy} needs a workspace in which the task site has run.")
            conditions = read_task(prepared)
        if "site" not in conditions:
            raise UserError(f"{policy} was made for the task {conditions.get('task')}, not site.")
        site = one_home(Site.of_conditions(conditions), home)
        with open_journal(state, site.homes[0].name, site.steps_a_day) as journal:
            running = Controller(site, controller, journal, live)
            serve(running, sys.stdin.fileno(), output, timeout or site.step + 60)
