"""The reference of the Python API, from its signatures and Google-style docstrings."""

import inspect
import re
import textwrap
from collections.abc import Callable, Iterator
from typing import Any

import rlyard
from rlyard.agents.own import Job, Learner
from rlyard.api.policy import Policy
from tools.manual.markdown import document, table

INTRODUCTION = """
# Python

[Train from Python](../guides/python.md) shows these names in use, and
[Your own algorithm](../guides/own-algorithm.md) shows `Learner` and `Job`. A mistake in the input
raises `rlyard.system.errors.UserError`, which is a `ValueError`. Names that the manual doesn't show
are private, and may move.
"""
_TABLES = {"Args": ("Argument", "Meaning"), "Raises": ("Error", "Cause")}


def page() -> str:
    parts = [INTRODUCTION]
    for name in rlyard.__all__:
        parts += _function("##", f"rlyard.{name}", getattr(rlyard, name))
    for each in (Policy, Learner, Job):
        parts += _class(each)
    return document(parts)


def _class(kind: type) -> Iterator[str]:
    yield f"## {kind.__name__}"
    yield f"This class is in `{kind.__module__}`."
    yield from _docstring(kind)
    for name, member in vars(kind).items():
        if not name.startswith("_") and inspect.isfunction(member) and member.__doc__:
            yield from _function("###", f"{kind.__name__}.{name}", member)


def _function(level: str, name: str, function: Callable[..., Any]) -> Iterator[str]:
    signature = inspect.signature(function)
    parameters = [each for each in signature.parameters.values() if each.name != "self"]
    # Annotations are strings, which `str` would put in quotes.
    plain = [each.replace(annotation=each.empty) for each in parameters]
    yield f"{level} {name}"
    call = f"{name}{inspect.Signature(plain)} -> {signature.return_annotation}"
    yield "```text\n" + textwrap.fill(call, 90, subsequent_indent="    ") + "\n```"
    yield from _docstring(function)


def _docstring(subject: Any) -> Iterator[str]:
    text, *sections = re.split(r"^(\w+):\n", inspect.getdoc(subject) or "", flags=re.MULTILINE)
    yield text
    for title, indented in zip(sections[::2], sections[1::2], strict=True):
        body = textwrap.dedent(indented).strip()
        if title in _TABLES:
            entries = (entry.partition(": ") for entry in re.split(r"\n(?=\S)", body))
            yield table(_TABLES[title], [(f"`{name}`", meaning) for name, _, meaning in entries])
        else:
            yield f"```pycon\n{body}\n```" if title == "Example" else f"{title}: {body}"
