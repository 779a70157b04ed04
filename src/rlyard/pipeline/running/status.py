"""`rlyard status`: which stages would run, and why."""

from __future__ import annotations

import contextlib
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from rlyard.pipeline.dvc.definitions import CONFIGURE
from rlyard.pipeline.dvc.graph import Planned, plan_run
from rlyard.pipeline.dvc.input_links import link_inputs
from rlyard.pipeline.params.file import ParamsEdit, read_params
from rlyard.pipeline.params.input_checks import check_inputs
from rlyard.pipeline.params.learner_lists import sorted_lists, sweep_changes
from rlyard.pipeline.workspace import WorkspaceInUse, exclusive

_MOST_REASONS, _MOST_LINES = 3, 36


def describe_status(root: Path, targets: Sequence[str] = ()) -> Iterator[str]:
    with contextlib.chdir(root), contextlib.ExitStack() as stack:
        upcoming = None
        params = read_params(root)
        # A run would first list a sweep's rows, and leave each learner in only one list.
        if sweep_changes(params) or set(params.train.online) & set(params.train.learners):
            params = ParamsEdit(root, {}).params
            upcoming = {"train": sorted_lists(params)}
        check_inputs(params)
        if stack.enter_context(is_idle(root)):  # A run has made the links, and is watching them.
            link_inputs(params)
        else:
            yield "A run is in progress. This is what is left of it, or has changed since."
        plan = plan_run(root, targets, upcoming=upcoming).with_work()
    yield from describe_plan(plan, has_targets=bool(targets))


def describe_plan(plan: Mapping[str, Planned], has_targets: bool = False) -> list[str]:
    """Return the lines of a plan. If they would not fit a screen, each group gets one entry."""
    if not plan:
        return ["Everything is up to date."]
    stale = {name: planned.reasons for name, planned in plan.items() if planned.reasons}
    following = {name: [_after(own.waits)] for name, own in plan.items() if not own.reasons}
    lines = _lines(stale, following, _MOST_REASONS)
    if len(lines) <= _MOST_LINES:
        return lines
    for most_reasons in (_MOST_REASONS, 1):
        lines = _lines(_by_group(stale), _by_group(following), most_reasons)
        if len(lines) < _MOST_LINES:
            break
    example = next((name for name in reversed(list(plan)) if "@" in name), None)
    hint = [f"Name a stage to see its own reasons, as in `rlyard status {example}`."]
    return lines + (hint if example and not has_targets else [])


def _after(waits: Sequence[str]) -> str:
    groups = dict.fromkeys(each.partition("@")[0] for each in waits if each != CONFIGURE)
    return f"after {', '.join(groups) or CONFIGURE}"


def _by_group(reasons: Mapping[str, list[str]]) -> dict[str, list[str]]:
    """Return each group's reasons, the commonest first, with a count if not all stages share it."""
    members: dict[str, list[str]] = {}
    for name in reasons:
        members.setdefault(name.partition("@")[0], []).append(name)
    grouped = {}
    for group, names in members.items():
        counts = Counter(reason for name in names for reason in reasons[name]).most_common()
        grouped[f"{group} ({len(names)} stages)" if len(names) > 1 else names[0]] = [
            reason if count == len(names) else f"{reason} ({count} of them)"
            for reason, count in counts
        ]
    return grouped


def _lines(
    stale: Mapping[str, list[str]], following: Mapping[str, list[str]], most_reasons: int
) -> list[str]:
    width, lines = max(map(len, [*stale, *following])), []
    headings = ("Would run:", "Would run if the stages before them give other outputs:")
    for heading, section in zip(headings, (stale, following), strict=True):
        lines += [heading] if section else []
        for name, reasons in section.items():
            shown = reasons[:most_reasons]
            if more := len(reasons) - len(shown):
                shown[-1] += f", and {more} more"
            lines += [f"  {'' if row else name:<{width}}  {each}" for row, each in enumerate(shown)]
    return lines


@contextlib.contextmanager
def is_idle(root: Path) -> Iterator[bool]:
    """Yield True, and keep runs out, if none is using the workspace."""
    with contextlib.ExitStack() as stack:
        try:
            stack.enter_context(exclusive(root))
        except WorkspaceInUse:
            yield False
        else:
            yield True
