"""The `rlyard` command. Heavy libraries are imported by the commands that need them."""

from __future__ import annotations

import contextlib
import json
import os
import sys
from importlib.metadata import version
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from rlyard import data_commands
from rlyard.system.errors import USER_ERROR_EXIT, UserError, check_writable, exit_on_user_error
from rlyard.system.privacy import turn_off_analytics

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.add_typer(data_commands.app, name="data")
Preset = Annotated[str | None, Option(help="Write presets/NAME.yaml into params.yaml first.")]

Ray = Annotated[
    str | None, Option(metavar="ADDRESS", help="Train on this Ray cluster: its HOST:PORT.")
]


def _print_version(asked: bool) -> None:
    if asked:
        print(version("rlyard"))
        raise typer.Exit


@app.callback()
def rlyard(
    _: Annotated[
        bool, Option("--version", callback=_print_version, help="Print the version and exit.")
    ] = False,
) -> None:
    """Train controllers reproducibly, and rank them honestly."""


@app.command()
def run(
    stages: Annotated[
        list[str] | None, Argument(help="Run only these, and what they need.")
    ] = None,
    preset: Preset = None,
    settings: Annotated[
        list[str] | None,
        Option("-S", "--set", metavar="KEY=VALUE", help="Write a value into params.yaml first."),
    ] = None,
    jobs: Annotated[
        int | None, Option(min=1, help="Stages at a time. By default, as many as the cores allow.")
    ] = None,
    register: Annotated[
        bool, Option("--register", help="Then put the best policies in MLflow's model registry.")
    ] = False,
    ray: Ray = None,
    force: Annotated[
        list[str] | None,
        Option(metavar="STAGE", help="Run this stage or group afresh, even if it is up to date."),
    ] = None,
) -> None:
    """Run the stages that are out of date."""
    from rlyard.pipeline.launch import launch
    from rlyard.pipeline.workspace import exclusive, find_workspace

    root = find_workspace()
    _use_cluster(ray)
    if register and stages and "report" not in stages:
        raise UserError("--register goes by the leaderboard, so name report too, or no stage.")
    with exit_on_user_error():  # Typer would end on Ctrl-C without a word.
        failures = launch(root, stages or (), preset, settings or (), jobs, force or ())
    if failures is None:
        print("Everything is up to date.")
        if not stages:
            _print_leaderboard(root)
    elif failures:
        print(*(f"error: {failure}" for failure in failures), sep="\n", file=sys.stderr)
        raise typer.Exit(USER_ERROR_EXIT if all(each.by_user for each in failures) else 1)
    if register:
        from rlyard.pipeline.champions import register_best

        with exclusive(root, wait=True):
            print(*register_best(root), sep="\n")


@app.command()
def tune(
    learner: Annotated[str, Argument(help="Such as dt, apg or mpc, or one of your own.")],
    searches: Annotated[
        list[str] | None,
        Option(
            "--search",
            "-s",
            metavar="KEY=VALUES",
            help="A key of its block, and 0.1..0.9, 1e-4..1e-2:log, [32,64], or one value to hold.",
        ),
    ] = None,
    trials: Annotated[int, Option(min=1, help="In all, those of earlier calls included.")] = 20,
    task: Annotated[str | None, Option(help="If the workspace has several.")] = None,
    jobs: Annotated[
        int | None, Option(min=1, help="Trials at a time. By default, as many as the cores allow.")
    ] = None,
    apply: Annotated[
        bool, Option("--apply", help="Then write the best values into params.yaml.")
    ] = False,
    ray: Ray = None,
) -> None:
    """Search a learner's params on validation. The same command goes on where it stopped."""
    from rlyard.pipeline import tuning
    from rlyard.pipeline.workspace import find_workspace

    root = find_workspace()
    _use_cluster(ray)
    with exit_on_user_error():
        tuning.tune(root, learner, task, searches or (), trials, jobs, apply)


def _use_cluster(address: str | None) -> None:
    from rlyard.system.local_ray import CLUSTER, check_address

    if address:
        check_address(address)
        os.environ[CLUSTER] = address


@app.command()
def serve(
    cron: Annotated[str | None, Option(help="In local time. By default '0 2 * * *'.")] = None,
    every: Annotated[
        float | None, Option(min=1, metavar="SECONDS", help="In place of --cron.")
    ] = None,
    port: Annotated[int, Option(min=0, max=65535, help="For Prefect's UI, on 127.0.0.1.")] = 4200,
) -> None:
    """Run the pipeline on a schedule, until Ctrl-C."""
    from rlyard.pipeline import serving
    from rlyard.pipeline.workspace import find_workspace

    with exit_on_user_error():
        serving.serve(find_workspace(), cron, every, port)


@app.command()
def doctor() -> None:
    """Say what this machine has and lacks. The exit code is 1 if there is a problem."""
    from rlyard.pipeline.doctor import examine
    from rlyard.system.locations import enclosing_workspace

    findings = list(examine(enclosing_workspace()))
    for subject, state, cure in findings:
        print(f"{'✗' if cure else '✓'} {subject:<19}{state}" + f"\n{'':21}{cure}" * bool(cure))
    raise typer.Exit(int(any(each.cure for each in findings)))


def _print_leaderboard(root: Path) -> None:
    from rlyard.evaluation.leaderboard import print_tables
    from rlyard.pipeline.paths import LEADERBOARD, PAGE
    from rlyard.system.files import read_json

    if (root / LEADERBOARD).exists():
        print_tables(read_json(root / LEADERBOARD))
    if (root / PAGE).exists():
        print(f"The report is in {PAGE}")


@app.command()
def init(folder: Annotated[Path, Argument(metavar="DIR")], preset: Preset = None) -> None:
    """Make a new git and DVC workspace."""
    from rlyard.pipeline.workspace import create_workspace

    create_workspace(folder, preset)
    print(f"Made a workspace in {folder}. Go there, look at params.yaml, and type `rlyard run`.")


@app.command()
def simulate(
    schema: Annotated[str, Argument(help="A schema.json, its folder, or a CityLearn data set.")],
    rules: Annotated[str, Option(help="challenge-2022 or citylearn-3.")] = "challenge-2022",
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
    from rlyard.evaluation.scoring import play_as_trained
    from rlyard.pipeline.paths import trained_policies
    from rlyard.system.cores import limit_threads
    from rlyard.system.locations import enclosing_workspace
    from rlyard.tasks.district.action_files import read_actions
    from rlyard.tasks.district.env import DistrictEnv
    from rlyard.tasks.rollout import Replay

    if (actions is None) == (policy is None):
        raise UserError("Give one of --actions CSV and --policy NAME_OR_DIR.")
    limit_threads(1)  # As in the pipeline, so that the score is the leaderboard's.
    trained = trained_policies(enclosing_workspace(), "district")
    made_by_stages = ("hourly_rule", "dt", "dreamer", "mbmpo", "mappo", "ippo", "mpc", "apg")
    if policy in made_by_stages and policy not in trained and not Path(policy).is_dir():
        raise UserError(f"{policy} comes from `rlyard run`. Run that here, or give its folder.")
    with contextlib.redirect_stdout(sys.stderr):  # A controller's prints stay out of the JSON.
        controller = make_policy(policy, trained) if policy else None
        with DistrictEnv(schema, rules, engine) as env:
            controller = controller or Replay(read_actions(Path(actions or ""), env))
            (result,) = play_as_trained(env, controller).results
    if as_json:
        print(json.dumps(result | {"rules": rules, "engine": env.engine.name}))
        return
    size = f"{len(env.district.buildings)} buildings, {env.district.rows} rows"
    print(f"{size}, {rules} rules, {env.engine.name} engine. Idle batteries score 1.")
    for term, value in result.items():
        print(f"{term:<9}", "no data, so left out" if value is None else f"{value:.4f}")


@app.command()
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
    from rlyard.pipeline.paths import best_policy
    from rlyard.system.locations import enclosing_workspace

    folder = (
        Path(policy) if Path(policy).is_dir() else best_policy(enclosing_workspace(), policy, task)
    )
    to = to or Path(f"{Path(policy).resolve().name}.onnx")
    if to.suffix != ".onnx" or to.is_dir():
        raise UserError(f"--to {to}: give a file whose name ends in .onnx.")
    from rlyard.agents.exporting import export_policy

    lines = export_policy(folder, to)
    print(f"Wrote {to} from {os.path.relpath(folder)}", *lines, sep="\n")


@app.command()
def ui(
    port: Annotated[int, Option(min=1, max=65535)] = 5000,
    host: Annotated[str, Option(help="The address to listen on.")] = "127.0.0.1",
) -> None:
    """Open this workspace's runs in the MLflow UI."""
    from rlyard.pipeline.workspace import find_workspace
    from rlyard.tracking import store

    root = find_workspace()
    uri = store.tracking_uri(root)
    if uri.startswith(("http://", "https://")):
        print(f"MLFLOW_TRACKING_URI names a server, which has its own UI: {uri}")
        return
    if not store.own_store() and not store.database(root).exists():
        raise UserError("This workspace has no runs yet. Type `rlyard run` first.")
    if not store.own_store():
        check_writable(store.database(root).parent, store.database(root))
    store.follow_workspace(root)
    print(f"Open http://{host}:{port} in a browser. Ctrl-C stops the server.", flush=True)
    os.environ.setdefault("MLFLOW_SERVER_ENABLE_JOB_EXECUTION", "false")
    command = [sys.executable, "-m", "mlflow", "server", "--backend-store-uri", uri]
    command += ["--host", host, "--port", str(port), "--workers", "1"]
    os.chdir(root)
    os.execv(sys.executable, command)


@app.command(context_settings={"allow_interspersed_args": False, "ignore_unknown_options": True})
def python(
    environment: Annotated[str, Argument(help="A side environment, such as tf-agents.")],
    arguments: Annotated[list[str] | None, Argument(help="For Python: a script, say.")] = None,
) -> None:
    """Run Python in a side environment, where rlyard can be imported too."""
    from rlyard.system.side_envs import side_python, side_variables

    program = str(side_python(environment))
    os.execve(program, [program, *(arguments or ())], side_variables(environment))


def main() -> None:
    turn_off_analytics()
    with exit_on_user_error():
        app()
