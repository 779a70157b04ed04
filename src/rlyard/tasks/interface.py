"""What every environment and every controller has in common."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Protocol, runtime_checkable

import numpy as np
from gymnasium import Space

from rlyard.system.errors import UserError

# Training draws its seeds from below 2**31, so no episode of one split is also in another.
FIRST_SEEDS = {"train": 0, "validation": 2**31, "test": 2**31 + 2**30}
NAMELESS = "new building"  # With its row, the name of a served building that was given none.
_MARGIN = 0.25  # A value this many widths outside its range is taken to be in another unit.


@dataclass(frozen=True)
class BuildingInfo:
    """This holds what a controller may know about a building before it has seen any data."""

    name: str
    battery_capacity: float  # kWh
    battery_power: float  # kW
    pv_power: float  # kW
    action_energy: float  # kWh that an action of 1 puts into a new battery in one step
    # The batch's columns that this building has. The rest are zero.
    observation_names: tuple[str, ...] = ()
    action_names: tuple[str, ...] = ()
    cooling_power: float = 0.0  # kW of electricity that the cooling device takes at most
    hot_water_capacity: float = 0.0  # kWh of heat in the full tank
    controls_temperature: bool = False  # True if it heats or cools by action under citylearn-3.
    # Each step's action that meets the recorded demand for heating or cooling. It is given only
    # to a building that observes too little to run a thermostat.
    ideal_load: tuple[float, ...] = field(default=(), repr=False)

    @property
    def is_nameless(self) -> bool:
        return self.name.startswith(NAMELESS)


class Part(NamedTuple):
    """A part locates one entry of a `Dict` or `Tuple` observation within the flat array."""

    name: str
    start: int
    shape: tuple[int, ...]
    is_image: bool = False  # Bytes of (height, width) or (height, width, channels).


def no_mask() -> np.ndarray | None:
    return None


@dataclass(frozen=True)
class Context:
    """The context is what a controller is told at reset. Its spaces describe one stream."""

    observation_space: Space
    action_space: Space
    batch_size: int = 1
    seed: int = 0  # For the controller's own random numbers. The environment has a separate seed.
    observation_names: tuple[str, ...] = ()
    action_names: tuple[str, ...] = ()
    # The period of each cyclic observation, by name.
    periods: Mapping[str, int] = field(default_factory=dict)
    buildings: tuple[BuildingInfo, ...] = ()  # On the district, one for each stream.
    is_random: bool = True  # False for an environment that draws no random numbers.
    observation_parts: tuple[Part, ...] = ()
    # This returns a (batch, choices) mask of the actions allowed at this step, or None if all are.
    action_mask: Callable[[], np.ndarray | None] = field(default=no_mask, compare=False, repr=False)
    # This returns anything else that the task tells a controller in advance, in the task's own
    # form.
    briefing: Callable[[], Any] | None = field(default=None, compare=False, repr=False)
    hours_per_step: float = 1.0  # The length of a step, on a task that has a clock.
    # A Gymnasium environment's own observation space and action space, before they are flattened.
    own_spaces: tuple[Space, Space] | None = field(default=None, compare=False, repr=False)
    # True if a reward would reveal what the observations hide. A policy is then fed zeros instead.
    hides_rewards: bool = False

    def own_facts(self) -> dict[str, Any]:
        """Return what a subclass adds to the context, as JSON data for `with_own_facts`."""
        return {}

    @classmethod
    def with_own_facts(
        cls, plain: Context, facts: Mapping[str, Any], batteries: np.ndarray | None
    ) -> Context:
        """Return the context of a served episode, from its plain part and from `own_facts`.

        `batteries` has two numbers for each row, in the same form as for an exported policy.
        """
        if batteries is None:
            return plain
        buildings = []
        for each, (capacity, energy) in zip(plain.buildings, batteries.tolist(), strict=True):
            is_same = np.allclose((capacity, energy), (each.battery_capacity, each.action_energy))
            power = each.battery_power if is_same else np.nan
            sizes = {"battery_capacity": capacity, "battery_power": power, "action_energy": energy}
            buildings.append(replace(each, **sizes))
        return replace(plain, buildings=tuple(buildings))


class Quantity(NamedTuple):
    """A quantity gives an observation's unit and range, which an exported policy states."""

    unit: str | None = None
    low: float | None = None
    high: float | None = None
    checked: bool = False  # True if a value well outside the range can only be in the wrong unit.

    def is_far_outside(self, values: Any) -> Any:
        """Return which values of an array or tensor are so far out that their unit is wrong."""
        assert self.low is not None and self.high is not None
        return abs(values - (self.low + self.high) / 2) > (0.5 + _MARGIN) * (self.high - self.low)

    def range_message(self, name: str) -> str:
        return f"{name} must be from {self.low:g} to {self.high:g} ({self.unit})"


class Step(NamedTuple):
    observations: np.ndarray  # (batch, observation)
    rewards: np.ndarray  # (batch,)
    terminated: np.ndarray  # (batch,)
    truncated: np.ndarray  # (batch,)


class BatchEnv(Protocol):
    """A batch environment plays parallel episodes, called streams, that start together.

    A stream that ends early is frozen, with zero reward.
    """

    @property
    def context(self) -> Context: ...

    def reset(self, seed: int | None = None) -> np.ndarray: ...

    def step(self, actions: np.ndarray) -> Step: ...

    def results(self) -> list[dict[str, float | None]]:
        """Return the finished episode's metrics, including `score`, with one dict for each copy."""

    def close(self) -> None: ...


@runtime_checkable
class RestartableEnv(BatchEnv, Protocol):
    """A restartable environment has independent streams, so one can start anew by itself."""

    def restart(self, stream: int, seed: int) -> np.ndarray:
        """Start a new episode in one stream, and return its observation."""


class BulkEnv(BatchEnv, Protocol):
    """A bulk environment restarts all of its ended streams in one call, for fast training."""

    def restart_ended(self, seed: int) -> np.ndarray:
        """Start a new episode in each stream that has ended, and return all the observations.

        The new episodes may follow from this seed, or from that of the last `reset`.
        """


@runtime_checkable
class RestartsLate(Protocol):
    """Such a bulk environment uses up a step to restart a stream. That step is no experience."""

    @property
    def waiting(self) -> np.ndarray:
        """Return which streams will ignore their next action, and then start an episode."""


@runtime_checkable
class ShowsTrueState(Protocol):
    """Such an environment shows a critic, in training, what its observations hide."""

    def true_state(self) -> np.ndarray:
        """Return the state behind the latest observations, as (batch, size) numbers."""


def not_finite(name: str, what: str, value: object, step: int, seed: int | None) -> UserError:
    """Return the error for an environment that gave NaN or infinity. Step 0 is the reset."""
    when = f"at step {step}" if step else "at the reset"
    episode = "an episode" if seed is None else f"the episode with seed {seed}"
    return UserError(
        f"The environment {name} gave {value} as its {what}, {when} of {episode}. "
        "Rewards and observations must be finite numbers."
    )


def check_finite(
    name: str,
    what: str,
    values: np.ndarray,
    steps: np.ndarray,
    seeds: Sequence[int | None] | None = None,
) -> None:
    """Raise on a stream's NaN or infinity, so the error names the environment, not a policy."""
    if values.dtype.kind != "f" or np.isfinite(values).all():
        return
    stream, *index = np.argwhere(~np.isfinite(values))[0].tolist()
    what, seed = f"{what}{index}" if index else what, seeds[stream] if seeds else None
    raise not_finite(name, what, values[stream, *index], steps[stream], seed)


class Policy(Protocol):
    """A policy acts on a batch of streams.

    To be served, it names in the class attribute `remembers` each attribute that `act` changes and
    reads again at a later step. `reset` must set them all. Each is a number, an array, a tensor, a
    random generator, a tuple of those, or an object with a `remembers` of its own. An array keeps
    the shape that it has after `reset`, but an axis of length 0 may grow.
    """

    def reset(self, context: Context) -> None:
        """Forget the last episode, and get ready for `context.batch_size` streams."""

    def act(self, observations: np.ndarray, rewards: np.ndarray) -> np.ndarray:
        """Return an action for each stream.

        `rewards` are for the previous actions, or else zero.
        """


def ignores_rewards(policy: Policy) -> bool:
    """Return whether a policy declares that its actions don't depend on the rewards it is fed."""
    return getattr(policy, "ignores_rewards", False) is True
