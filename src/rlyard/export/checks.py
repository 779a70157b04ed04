"""Describing an exported policy's inputs, and guarding its graph against bad ones."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn

from rlyard.learning.policy_step import PolicyStep
from rlyard.tasks.interface import Quantity
from rlyard.tasks.loading import quantities_of

Columns = dict[str, dict[str, Quantity]]  # By input, and then by the name of each column.
_WHOLE_INPUTS = {
    "state": Quantity("zeros at the start, and then the last next_state"),
    "rewards": Quantity("the last actions' rewards, as in training"),
    "noise": Quantity("uniform random numbers", 0, 1),
    "role": Quantity("a number from the metadata's roles"),
    "masks": Quantity("true for each allowed action"),
}


def columns_of(step: PolicyStep, conditions: Mapping[str, Any]) -> Columns:
    """Return the unit and range of each input's columns. The task supplies the observations'."""
    observations = quantities_of(step.facts().get("observation_names") or (), conditions)
    columns = step.quantities()
    if observations and "observations" in step.inputs(1):
        columns["observations"] = observations
    return columns


def describe_inputs(step: PolicyStep, columns: Columns) -> dict[str, list[dict[str, Any]]]:
    """Return the description of the inputs for the file's metadata.

    An unknown unit, or an open end of a range, is None.
    """
    return {
        name: [
            {"name": column, "unit": each.unit, "low": each.low, "high": each.high}
            for column, each in columns.get(
                name, {name: _WHOLE_INPUTS.get(name, Quantity())}
            ).items()
        ]
        for name in step.inputs(1)
    }


class CheckedStep(nn.Module):
    """A step that takes its inputs as a list, and checks the observations whose units are known.

    A row with NaN or infinity gets zeros as its actions, and that value stays out of its state. A
    value in the wrong unit makes the graph fail, by looking up an entry that a table doesn't have.
    """

    def __init__(self, step: PolicyStep, columns: Columns) -> None:
        super().__init__()
        self.step, self._names = step, list(step.inputs(1))
        observations = columns.get("observations", {})
        self._has_units = any(each.unit for each in observations.values())
        self._checked = [
            (i, n, each) for i, (n, each) in enumerate(observations.items()) if each.checked
        ]
        for number in range(len(self._checked)):
            # Each has another length, so that the exporter doesn't merge them.
            self.register_buffer(f"in_range_{number}", torch.zeros(number + 2))

    def messages(self) -> dict[str, str]:
        """Return an error message for each range table.

        It becomes the name of the node that reads the table, so the runtime shows it when the
        lookup fails.
        """
        return {
            f"in_range_{number}": each.range_message(name)
            for number, (_, name, each) in enumerate(self._checked)
        }

    def forward(self, inputs: list[Tensor]) -> tuple[Tensor, ...]:
        if not self._has_units:
            return tuple(self.step(*inputs))
        given = dict(zip(self._names, inputs, strict=True))
        names = ("observations", "rewards", "batteries", "equipment")
        measured = {name: given[name] for name in names if name in given}
        finite = {name: each.isfinite() for name, each in measured.items()}
        is_whole = torch.cat([each[..., None].flatten(1) for each in finite.values()], 1).all(
            1, True
        )
        cleaned = {name: torch.where(finite[name], each, 0) for name, each in measured.items()}
        raw = {"observations": given["observations"]} if self.step.fills_gaps else {}
        actions, *state = self.step(*(given | cleaned | raw).values())
        if state and not self.step.fills_gaps:
            state = [torch.where(is_whole, state[0], given["state"])]
        actions = torch.where(is_whole, actions, 0)
        for number, (column, _, each) in enumerate(self._checked):
            is_outside = each.is_far_outside(cleaned["observations"][:, column])
            table = self.get_buffer(f"in_range_{number}")
            actions = actions + table.index_select(0, is_outside.long() * len(table))[:, None]
        return actions, *state
