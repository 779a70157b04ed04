"""`rlyard data`: importing, describing and exporting offline data, and checking meter files."""

from __future__ import annotations

import json
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

from rlyard.cli.meters import meters
from rlyard.system.errors import UserError

if TYPE_CHECKING:
    from rlyard.data.episodes import Dataset
    from rlyard.tasks.interface import Context

app = typer.Typer(
    no_args_is_help=True, rich_markup_mode=None, help="Your own logs and meter files."
)
app.command()(meters)
Source = Annotated[str, Argument(metavar="DIR", help="A data set, or logs that `import` reads.")]
Headers = Annotated[str, Option(metavar="A,B", help="Column names in a CSV or Parquet file.")]
Reward = Annotated[str | None, Option(metavar="A", help="The name of the rewards' column.")]


def _read(context: Context | None = None, **settings: Any) -> Dataset:
    from rlyard.data.logs.config import LogsConfig
    from rlyard.data.logs.importing import import_logs

    return import_logs(LogsConfig.parse(settings, "The options"), context)


def _names(headers: str) -> list[str]:
    return [name for name in headers.split(",") if name]


def _check_apart(sources: list[str], target: Path) -> None:
    from rlyard.data.remote import is_remote, local_matches

    for path in (path for each in sources if not is_remote(each) for path in local_matches(each)):
        if path.resolve().is_relative_to(target.resolve()):
            raise UserError(f"--to {target} would overwrite {path}. Choose another place.")


def _context_of(name: str) -> Context:
    from rlyard.tasks.loading import task_kinds

    opened = (kind.open_environment(name) for kind in task_kinds().values())
    with closing(next(env for env in opened if env is not None)) as env:
        return env.context


@app.command("import")
def import_(
    files: Annotated[list[str], Argument(metavar="FILE...", help="Or folders, globs and URLs.")],
    to: Annotated[Path, Option(metavar="DIR", help="The Minari data set to write.")],
    env: Annotated[
        str | None,
        Option(
            metavar="ID", help="The logs' environment: an id, module:factory, schema or `district`."
        ),
    ] = None,
    actions_normalized: Annotated[
        bool | None, Option(help="Whether -1 to 1 stands for the bounds of its actions.")
    ] = None,
    action_space: Annotated[
        str | None, Option(metavar="A,B|LOW..HIGH", help="The actions that a policy may take.")
    ] = None,
    observations: Headers = "",
    actions: Headers = "",
    reward: Reward = None,
    replace: Annotated[
        bool, Option("--replace", help="Replace the data set that DIR already holds.")
    ] = False,
) -> None:
    """Join Minari, D4RL, d3rlpy, RLlib, CSV, Parquet, NumPy or pickled logs into one data set."""
    from rlyard.data.storage import MARKER, save_dataset
    from rlyard.data.summary import as_text, summarise
    from rlyard.system.files import check_replaceable, read_json

    _check_apart(files, to)
    check_replaceable(to, MARKER)
    if (to / MARKER).exists() and "rlyard" not in read_json(to / MARKER):
        raise UserError(f"{to} holds a data set that rlyard did not write. Choose a new folder.")
    if (to / MARKER).exists() and not replace:
        raise UserError(
            f"{to} already holds a data set. To have both, type `rlyard data import {to} FILE... "
            "--to NEW`. To discard it, add --replace."
        )
    data = _read(
        _context_of(env) if env else None,
        files=files,
        actions_normalized=actions_normalized,
        action_space=action_space,
        observations=_names(observations),
        actions=_names(actions),
        reward=reward,
    )
    save_dataset(data, to)
    print(f"Wrote {to}: {as_text(summarise(data))}")


@app.command()
def info(
    source: Source,
    as_json: Annotated[bool, Option("--json", help="Print JSON.")] = False,
    observations: Headers = "",
    actions: Headers = "",
    reward: Reward = None,
) -> None:
    """Show a data set's size, and the spread of its returns."""
    from rlyard.data.summary import as_text, summarise

    columns = {"observations": _names(observations), "actions": _names(actions), "reward": reward}
    summary = summarise(_read(None, files=source, **columns))
    print(json.dumps(summary) if as_json else as_text(summary))


@app.command()
def export(
    source: Source, to: Annotated[Path, Option(metavar="FILE", help="The .pkl to write.")]
) -> None:
    """Write the pickle that CityLearn's Decision Transformer projects read."""
    from rlyard.data.logs.pickles import write_pickle

    if to.suffix not in (".pkl", ".pickle") or to.is_dir():
        raise UserError(f"--to {to}: give a file whose name ends in .pkl.")
    _check_apart([source], to)
    write_pickle(data := _read(files=source), to)
    print(f"Wrote {to}: {len(data.episodes):,} episodes, {data.steps:,} steps")
