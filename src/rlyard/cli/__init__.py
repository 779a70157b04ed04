"""The `rlyard` command. Heavy libraries are imported by the commands that need them."""

from __future__ import annotations

from importlib.metadata import version
from typing import Annotated

import typer
from typer import Option

from rlyard.cli import champions, data
from rlyard.cli.clean_up import gc
from rlyard.cli.control import control
from rlyard.cli.policies import export, simulate, watch
from rlyard.cli.records import records, restore
from rlyard.cli.referee import referee
from rlyard.cli.running import run, status, tune
from rlyard.cli.services import node, serve, worker
from rlyard.cli.workspace import doctor, init, python, ui, upgrade
from rlyard.system.errors import exit_on_user_error
from rlyard.system.memory import make_full_collections_rarer
from rlyard.system.printing import replace_unprintable_characters
from rlyard.system.privacy import turn_off_analytics

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (
    *(init, run, status, tune, upgrade, doctor, simulate, referee, watch, export, control, ui),
    *(serve, worker, node, records, restore, gc),
):
    app.command()(command)
# What follows the side environment's name is for Python.
app.command(context_settings={"allow_interspersed_args": False, "ignore_unknown_options": True})(
    python
)
app.add_typer(data.app, name="data")
app.add_typer(champions.app, name="champion")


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


def main() -> None:
    make_full_collections_rarer()
    turn_off_analytics()
    replace_unprintable_characters()
    with exit_on_user_error():
        app()
