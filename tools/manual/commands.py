"""The reference of the commands, from their Typer declarations."""

import inspect
from collections.abc import Iterator
from typing import Any

import typer

from rlyard.cli import app
from tools.manual.markdown import document, table

INTRODUCTION = """
# Commands

`rlyard COMMAND -h` prints the same text, and `rlyard --version` prints the version. A mistake in
the input ends any command with one line that names the key or the file, and with exit code 2.
[Environment variables](environment-variables.md) has the settings that are not options.
"""


def page() -> str:
    return document([INTRODUCTION, *_sections("rlyard", typer.main.get_command(app))])


def _sections(name: str, command: Any) -> Iterator[str]:
    if subcommands := getattr(command, "commands", None):
        for word, subcommand in subcommands.items():
            yield from _sections(f"{name} {word}", subcommand)
        return
    shown = [each for each in command.params if not getattr(each, "hidden", False)]
    arguments = [each for each in shown if _is_argument(each)]
    usage = [name, *["[OPTIONS]"] * (len(shown) > len(arguments))]
    usage += (_spelling(each) if each.required else f"[{_spelling(each)}]" for each in arguments)
    yield f"## {name}"
    yield inspect.cleandoc(command.help or "")
    yield f"```sh\n{' '.join(usage)}\n```"
    rows = [(f"`{_spelling(each)}`", _default(each), each.help or "") for each in shown]
    yield table(["Argument or option", "Default", "Meaning"], rows)


def _is_argument(parameter: Any) -> bool:
    return parameter.param_type_name == "argument"


def _spelling(parameter: Any) -> str:
    value = parameter.metavar or parameter.name.upper()
    if _is_argument(parameter):
        return value + "..." * (parameter.nargs == -1 and not value.endswith("..."))
    names = ", ".join([*parameter.opts, *parameter.secondary_opts])
    return names if parameter.is_flag else f"{names} {value}" + " ..." * parameter.multiple


def _default(parameter: Any) -> str:
    if parameter.required:
        return "Required"
    is_absent = parameter.default is None or parameter.default is False or parameter.default == ""
    return "" if is_absent else f"`{parameter.default}`"
