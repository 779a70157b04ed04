"""Keeping the blocks that a workspace uses at the top of its params.yaml.

The other blocks lie below a heading. Blocks move only across that heading, each with its comments,
so a file that lacks the heading keeps its order.
"""

from __future__ import annotations

import contextlib
import re
from dataclasses import dataclass

from rlyard.pipeline.params import by_task, task_learners
from rlyard.pipeline.params.document import parse_yaml
from rlyard.pipeline.params.schema import PARAMS, Params, with_own_stage
from rlyard.pipeline.params.stage_kinds import stage_kinds
from rlyard.system.errors import UserError

HEADING = "Not in use"
_HEADING_LINES = re.compile(rf"^# =+ {HEADING} =+ *\n(?:#.*\n)*\n*", re.MULTILINE)
_BLOCK_START = re.compile(r"^(?:#.*\n)*(\w+):", re.MULTILINE)  # With the comments just above it.


def blocks_in_use(params: Params) -> list[str]:
    """Return the top-level keys that the workspace's tasks use, in the order of a new file."""
    kinds = {task: params.kind_of(task) for task in params.tasks}
    learners = {task: task_learners.learners_of(params, task) for task in params.tasks}
    keys = ["format_version", "tasks", "seeds"]
    keys += ["budget"] if params.budget.steps else []
    keys += (kind.block for kind in kinds.values())
    keys += ["logs"] if params.logs else []
    keys += ["train"] if params.train.names else []
    trained = [each for own in learners.values() for each in own if each.is_trained]
    # A variant takes its settings from its algorithm's block, even if that one is switched off.
    stages = {each.algorithm.stage if each.is_listed else each.group for each in trained}
    own_stages = sorted(("data" in each.needs, name) for name, each in with_own_stage().items())
    keys += (name for _, name in own_stages if name in stages)
    if any(task_learners.needs_data(own) for own in learners.values()):
        keys.append("collect")
    if any(each.oracle and by_task.oracle_config(params, t).enabled for t, each in kinds.items()):
        keys.append("solve_oracle")
    for name, stage in stage_kinds().items():
        if stage.block() and stage.is_in_use(params):
            keys += [name, *(kind.block for kind in stage.own_tasks(params).values() if kind)]
    keys += ["per_task"] if params.per_task else []
    keys += ["reference_scores"] if params.reference_scores else []
    keys += ["evaluate", "compute", "nightly"]
    return list(dict.fromkeys(keys))


@dataclass(frozen=True)
class Layout:
    """A layout holds the heading of a params.yaml's unused blocks, and the keys above it."""

    heading: str = ""
    above: tuple[str, ...] = ()

    @classmethod
    def split_from(cls, text: str) -> tuple[str, Layout]:
        """Return the text without the heading, which ruamel would take for a key's comment."""
        match = _HEADING_LINES.search(text)
        if match is None:
            return text, cls()
        start = text[: match.start()]
        return start + text[match.end() :], cls(match[0], tuple(_BLOCK_START.findall(start)))

    def arrange(self, text: str, used: list[str], moves_down: bool) -> tuple[str, list[str]]:
        """Return the text with the heading back in it, and the keys that have crossed that.

        A block in `used` moves up, to follow the one before it there. With `moves_down`, the
        blocks that are not in `used` go to the end.
        """
        starts = list(_BLOCK_START.finditer(text))
        if not (self.heading and starts):
            return text, []
        ends = [*(each.start() for each in starts[1:]), len(text)]
        blocks = {m[1]: text[m.start() : end] for m, end in zip(starts, ends, strict=True)}
        was_above = [key for key in blocks if key in self.above]
        was_below = [key for key in blocks if key not in self.above]

        def joined(above: list[str], below: list[str]) -> str:
            parts = [text[: starts[0].start()], *(blocks[key] for key in above), self.heading]
            return "".join([*parts, *(blocks[key] for key in below)]).rstrip("\n") + "\n"

        rising = [key for key in used if key in was_below]
        sinking = [key for key in was_above if moves_down and key not in used]
        if rising or sinking:
            unmoved = joined(was_above, was_below)
            above = [key for key in was_above if key not in sinking]
            for key in rising:
                earlier = [above.index(each) for each in used[: used.index(key)] if each in above]
                above.insert(max(earlier, default=-1) + 1, key)
            for key in (*rising, *sinking, *was_below[-1:]):
                blocks[key] = blocks[key].removesuffix("\n\n").removesuffix("\n") + "\n\n"
            moved = joined(above, [key for key in was_below if key not in rising] + sinking)
            with contextlib.suppress(UserError):  # An alias may now come before its anchor.
                if parse_yaml(moved, PARAMS, "safe") == parse_yaml(text, PARAMS, "safe"):
                    return moved, rising + sinking
            return unmoved, []
        return joined(was_above, was_below), []
