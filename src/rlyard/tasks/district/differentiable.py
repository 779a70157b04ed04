"""The battery models of `physics.py` in torch: differentiable, and able to run on any device."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from rlyard.system.devices import upload
from rlyard.system.nested import Parts, mapped
from rlyard.tasks.district.equipment import Curve, Equipment
from rlyard.tasks.district.physics import Batteries
from rlyard.tasks.district.rules import CHALLENGE_2022, Rules


class BatteryState(NamedTuple):
    """The state of the batteries. Each field is (..., buildings)."""

    charge: Tensor  # kWh
    capacity: Tensor  # kWh, after wear
    seen: Tensor  # The state of charge that a controller observes.


class Curves(Parts):
    """A piecewise linear curve for each building, as its first line plus a hinge at each bend."""

    def __init__(self, curves: Sequence[Curve], like: Tensor) -> None:
        bends = np.zeros((2, max(map(len, curves)) - 2, len(curves)))
        lines = np.zeros((3, len(curves)))
        for b, curve in enumerate(curves):
            x, y = np.transpose(curve)
            slopes = np.diff(y) / np.diff(x)
            bends[:, : len(x) - 2, b] = x[1:-1], np.diff(slopes)
            lines[:, b] = y[0] - slopes[0] * x[0], slopes[0], x[-1]
        self._bends, self._turns = upload(bends, like.device).to(like.dtype)
        self._intercept, self._slope, self._end = upload(lines, like.device).to(like.dtype)

    def __call__(self, x: Tensor, challenge: bool) -> Tensor:
        """Return each building's curve at `x`.

        Past a curve's end, release 3.0.2 extends its last segment, and 1.3.6 its first.
        """
        axis = -self._bends.ndim  # Before the buildings, so that the sum runs in vector units.
        hinges = ((x.unsqueeze(axis) - self._bends).relu_() * self._turns).sum(axis)
        if challenge:
            hinges = hinges * (x <= self._end)
        return torch.addcmul(self._intercept + hinges, self._slope, x)


class TorchBatteries(Parts):
    """A battery for each of `equipment`, in rows of `hours`. Tensors are (..., buildings)."""

    def __init__(
        self,
        equipment: Sequence[Equipment],
        rules: Rules,
        device: torch.device | str = "cpu",
        dtype: torch.dtype = torch.float32,
        hours: float = 1.0,
    ) -> None:
        like = torch.zeros((), device=device, dtype=dtype)
        self._challenge = rules is CHALLENGE_2022
        self._compiled = Batteries.of(equipment, rules, hours)
        equipment = [each.in_rows_of(hours) for each in equipment]

        def of_each(name: str) -> Tensor:
            return like.new_tensor([getattr(each, name) for each in equipment])

        self._present = (of_each("capacity") > 0).to(dtype)
        # A missing battery is modelled as a 1 kWh battery whose action is always zero.
        self.size, self._power = (of_each(n) + 1 - self._present for n in ("capacity", "power"))
        self._kept_share = 1 - of_each("standby_loss")
        self._exponent = of_each("efficiency_exponent")
        self._wear = of_each("wear") * self.size / 2
        self._minimum, self._initial = of_each("minimum_charge"), of_each("initial_charge")
        self._efficiency = Curves([each.efficiency_curve for each in equipment], like)
        self._available = Curves([each.power_curve for each in equipment], like)

    def take(self, buildings: Tensor) -> Self:
        """Return the batteries at these indices, which may have any shape."""
        taken = mapped(lambda own: own[..., buildings] if isinstance(own, Tensor) else own, self)
        if buildings.is_cpu:  # A GPU has no use for the compiled model's arrays.
            order = buildings.ravel().numpy()
            taken._compiled = mapped(
                lambda own: own[order] if isinstance(own, np.ndarray) else own, self._compiled
            )
        return taken

    def new_state(self, charge: Tensor | None = None) -> BatteryState:
        """Return the state of new batteries that hold `charge`, or else their initial charge."""
        charge = self._initial if charge is None else charge * self._present
        return BatteryState(charge, self.size.expand_as(charge), charge / self.size)

    def step(self, state: BatteryState, actions: Tensor) -> tuple[BatteryState, Tensor]:
        """Simulate one row. Returns the new state, and the kWh drawn (negative on discharge)."""
        law = self._challenge_law if self._challenge else self._release_3_law
        return law(state, self._compiled.for_a_row(actions) * self._present)

    def step_without_gradient(
        self, state: BatteryState, actions: Tensor
    ) -> tuple[BatteryState, Tensor]:
        """Simulate one row as `step` does, but without a gradient.

        On the CPU this runs the engine's compiled model, which is much faster.
        """
        if not actions.is_cpu:
            return self.step(state, actions)
        given = np.array([e.numpy() for e in (state.charge, state.capacity, actions)], np.float64)
        given = given.reshape(3, -1, len(self._compiled.values))
        drawn_and_seen = self._compiled.step(given[:2], given[2])
        after = torch.from_numpy(np.concatenate([given[:2], drawn_and_seen])).to(actions.dtype)
        charge, capacity, drawn, seen = after.view(4, *actions.shape)
        return BatteryState(charge, capacity, seen), drawn

    def _challenge_law(self, state: BatteryState, actions: Tensor) -> tuple[BatteryState, Tensor]:
        kept, capacity = state.charge * self._kept_share, state.capacity
        limit = self._power * self._available(kept / capacity, True)
        asked = (actions * capacity).clamp(-limit, limit)
        efficiency = self._efficiency(asked.abs() / self._power, True) ** self._exponent
        gives = asked < 0
        stored = kept + torch.where(gives, asked / efficiency, asked * efficiency)
        charge = torch.where(gives, stored.relu(), stored.minimum(capacity))
        drawn = _drawn(charge - kept, efficiency)
        capacity_left = capacity - self._wear * drawn.abs() / capacity
        return BatteryState(charge, capacity_left, charge / capacity), drawn

    def _release_3_law(self, state: BatteryState, actions: Tensor) -> tuple[BatteryState, Tensor]:
        size, power, minimum, capacity = self.size, self._power, self._minimum, state.capacity
        kept = (_as_stored(state.charge / size) * size).maximum(minimum)
        limit = (power * self._available(kept / size, False)).relu()
        gives = actions < 0
        amount = wanted = (torch.where(gives, -actions, actions) * power).minimum(limit)
        for _ in range(2):  # The room left depends on the efficiency, which depends on the amount.
            efficiency = self._efficiency((amount / power).clamp(max=1), False).sqrt()
            room = torch.where(gives, (kept - minimum) * efficiency, (capacity - kept) / efficiency)
            amount = wanted.minimum(room.relu())
        emptier, fuller = kept - amount / efficiency, kept + amount * efficiency
        charge = torch.where(gives, emptier.maximum(minimum), fuller.minimum(size))
        drawn, seen = _drawn(charge - kept, efficiency), _as_stored(charge / size)
        capacity_left = (capacity - self._wear * drawn.abs() / capacity.clamp(min=1e-6)).relu()
        charge = (seen * self._kept_share * size).maximum(minimum)
        return BatteryState(charge, capacity_left, seen), drawn


def _drawn(change: Tensor, efficiency: Tensor) -> Tensor:
    return torch.where(change >= 0, change / efficiency, change * efficiency)


def _as_stored(share: Tensor) -> Tensor:
    """Round a state of charge to float32, in which release 3.0.2 keeps it."""
    return share.float().to(share.dtype)
