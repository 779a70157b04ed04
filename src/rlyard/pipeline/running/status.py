"""`rlyard status`: which stages would run, and why."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from pathlib import Path

from rlyard.pipeline.dvc.graph import plan_run
from rlyard.pipeline.dvc.input_links import link_inputs
from rlyard.pipeline.dvc.staleness import CONFIGURE
from rlyard.pipeline.params.file import read_params
from rlyard.pipeline.params.input_checks import check_inputs
from rlyard.pipeline.workspace import WorkspaceInUse, exclusive

_MOST_REASONS = 3


def describe_status(root: Path, targets: Sequence[str] = ()) -> Iterator[str]:
    with contextlib.chdir(root), contextlib.ExitStack() as stack:
        check_inputs(params := read_params(root))
        if stack.enter_context(is_idle(root)):  # A run has made the links, and is watching them.
            link_inputs(params)
        else:
            yield "A run is in progress. This is what is left of it, or has changed since."
        plan = plan_run(root, targets)
    stale = {name: planned.reasons for name, planned in plan.items() if planned.reasons}
    following = {name: planned.waits for name, planned in plan.items() if not planned.reasons}
    if not plan:
        yield "Everything is up to date."
        return
    width = max(map(len, plan))
    yield "Would run:"
    for name, reasons in stale.items():
        shown = reasons[:_MOST_REASONS]
        if more := len(reasons) - len(shown):
            shown.append(f"and {more} more")
        for line, reason in enumerate(shown):
            yield f"  {'' if line else name:<{width}}  {reason}"
    if following:
        yield "Would run if the stages before them give other outputs:"
    for name, waits in following.items():
        groups = dict.fromkeys(each.partition("@")[0] for each in waits if each != CONFIGURE)
        yield f"  {name:<{width}}  after {', '.join(groups)}"


@contextlib.contextmanager
def is_idle(root: Path) -> Iterator[bool]:
    """Yields True, and keeps runs out, if none is using the workspace."""
    with contextlib.ExitStack() as stack:
        try:
            stack.enter_context(exclusive(root))
        except WorkspaceInUse:
            yield False
        else:
            yield True
