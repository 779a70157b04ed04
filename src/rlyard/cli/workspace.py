"""The commands that make a workspace and look after it: init, upgrade, doctor, ui and python."""

from __future__ import annotations

import os
import sys
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from rlyard.cli.running import Preset
from rlyard.system.errors import UserError, check_writable


def init(folder: Annotated[Path, Argument(metavar="DIR")], preset: Preset = None) -> None:
    """Make a new git and DVC workspace."""
    from rlyard.pipeline.workspace import create_workspace

    create_workspace(folder, preset)
    print(f"Made a workspace in {folder}. Go there, look at params.yaml, and type `rlyard run`.")


def upgrade() -> None:
    """Bring a workspace from an earlier release up to date. Your values and edits are kept.

    The exit code is 1 if something is left for you to do.
    """
    from rlyard.migrations.workspace import is_due, upgrade_workspace
    from rlyard.pipeline.workspace import find_workspace

    for line in upgrade_workspace(root := find_workspace()):
        print(line)
    raise typer.Exit(int(is_due(root)))


def doctor() -> None:
    """Check that this machine and workspace can run the pipeline.

    The exit code is 1 if there is a problem.
    """
    from rlyard.migrations.workspace import refuse_old_workspace
    from rlyard.pipeline.running.doctor import Finding, examine
    from rlyard.system.locations import enclosing_workspace

    findings = list(examine(root := enclosing_workspace()))
    if root:
        try:
            state = " ".join(refuse_old_workspace(root)) or "up to date"
            findings.append(Finding("workspace", state))
        except UserError:
            findings.append(
                Finding("workspace", "from an earlier release", "Type `rlyard upgrade`.")
            )
    for subject, state, remedy in findings:
        print(f"{'✗' if remedy else '✓'} {subject:<19}{state}")
        if remedy:
            print(f"{'':21}{remedy}")
    raise typer.Exit(int(any(each.remedy for each in findings)))


def ui(
    port: Annotated[int, Option(min=1, max=65535)] = 5000,
    host: Annotated[str, Option(help="The address to listen on.")] = "127.0.0.1",
) -> None:
    """Open this workspace's runs in the MLflow UI."""
    from rlyard.pipeline.workspace import find_workspace
    from rlyard.system.secret_values import hide_in_address
    from rlyard.tracking import store

    root = find_workspace()
    uri = store.tracking_uri(root)
    if uri.startswith(("http://", "https://")):
        print(f"MLFLOW_TRACKING_URI names a server, which has its own UI: {hide_in_address(uri)}")
        return
    if not store.own_store() and not store.database(root).exists():
        raise UserError("This workspace has no runs yet. Type `rlyard run` first.")
    if not store.own_store():
        check_writable(store.database(root).parent, store.database(root))
    store.follow_workspace(root)
    address = f"http://{host}:{port}/{store.table_of_runs(root)}"
    print(f"Open {address} in a browser. Ctrl-C stops the server.", flush=True)
    os.environ.setdefault("MLFLOW_SERVER_ENABLE_JOB_EXECUTION", "false")
    os.environ["MLFLOW_BACKEND_STORE_URI"] = uri  # Any user can read a command line.
    command = [sys.executable, "-m", "mlflow", "server"]
    command += ["--host", host, "--port", str(port), "--workers", "1"]
    os.chdir(root)
    os.execv(sys.executable, command)


def python(
    environment: Annotated[str, Argument(help="A side environment, such as tf-agents.")],
    arguments: Annotated[list[str] | None, Argument(help="Python's own arguments.")] = None,
) -> None:
    """Run Python in a side environment, where rlyard can be imported too."""
    from rlyard.system.side_envs import side_python, side_variables

    program = str(side_python(environment))
    os.execve(program, [program, *(arguments or ())], side_variables(environment))
