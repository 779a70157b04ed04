"""A building's model of its indoor temperature, as CityLearn 2.1 describes and stores it."""

from __future__ import annotations

import pickle
from pathlib import Path
from typing import Any, Self

import numpy as np
from pydantic import Field, model_validator

from rlyard.system.errors import UserError
from rlyard.system.settings import Settings

LSTM_TYPE = "citylearn.dynamics.LSTMDynamics"
TEMPERATURE, COOLING_DEMAND = "indoor_dry_bulb_temperature", "cooling_demand"
# Release 2.1b12 divides the day of the week by 8.
_PERIODS = {"hour": 24, "day_type": 8, "month": 12}
WAVES = {
    f"{name}_{wave.__name__}": (name, period, wave)
    for name, period in _PERIODS.items()
    for wave in (np.sin, np.cos)
}
Weights = dict[str, np.ndarray]  # By torch's names.


class LSTMAttributes(Settings):
    filename: str
    input_size: int = Field(ge=1)
    hidden_size: int = Field(ge=1)
    num_layers: int = Field(ge=1)
    lookback: int = Field(ge=1)
    input_observation_names: list[str]
    input_normalization_minimum: list[float]
    input_normalization_maximum: list[float]
    dropout: float | None = Field(None, ge=0, le=1)

    @model_validator(mode="before")
    @classmethod
    def _count_the_inputs(cls, values: Any) -> Any:
        """Fill in `input_size`, which release 3 doesn't need."""
        names = values.get("input_observation_names") if isinstance(values, dict) else None
        if isinstance(names, list) and values.get("input_size") is None:
            return values | {"input_size": len(names)}
        return values

    @model_validator(mode="after")
    def _one_range_an_input(self) -> Self:
        lows, highs = self.input_normalization_minimum, self.input_normalization_maximum
        if {len(self.input_observation_names), len(lows), len(highs)} != {self.input_size}:
            raise ValueError(
                f"input_size is {self.input_size}, so input_observation_names, "
                "input_normalization_minimum and input_normalization_maximum each need that many"
            )
        if TEMPERATURE not in self.input_observation_names:
            raise ValueError(f"input_observation_names needs {TEMPERATURE}")
        if any(low == high for low, high in zip(lows, highs, strict=True)):
            raise ValueError("needs each input's maximum to differ from its minimum")
        return self

    @property
    def shape(self) -> tuple[int, ...]:
        return self.input_size, self.hidden_size, self.num_layers, self.lookback

    def range_of(self, name: str) -> tuple[float, float]:
        """Return an input's minimum, and the width of its range."""
        index = self.input_observation_names.index(name)
        low = self.input_normalization_minimum[index]
        return low, self.input_normalization_maximum[index] - low

    def weight_shapes(self) -> dict[str, tuple[int, ...]]:
        size, gates = self.hidden_size, 4 * self.hidden_size
        shapes: dict[str, tuple[int, ...]] = {"l_linear.weight": (1, size), "l_linear.bias": (1,)}
        for layer in range(self.num_layers):
            shapes[f"l_lstm.weight_ih_l{layer}"] = (gates, size if layer else self.input_size)
            shapes[f"l_lstm.weight_hh_l{layer}"] = (gates, size)
            shapes |= {f"l_lstm.bias_{part}_l{layer}": (gates,) for part in ("ih", "hh")}
        return shapes


def models_of(building: dict[str, Any]) -> dict[str, dict[str, Any]]:
    """Return a building's temperature models by HVAC mode. In release 3's form there are none."""
    dynamics = building.get("dynamics")
    if not isinstance(dynamics, dict):
        return {}
    modes = ("cooling", "heating")
    return {mode: dynamics[mode] for mode in modes if isinstance(dynamics.get(mode), dict)}


def lstms_of(building: dict[str, Any]) -> dict[str, dict[str, Any]]:
    """Return a building's LSTMs in the form of either release, by their keys in the building."""
    models = {f"dynamics.{mode}": each for mode, each in models_of(building).items()}
    models = models or {"dynamics": building.get("dynamics") or {}}
    return {key: each for key, each in models.items() if each.get("type") == LSTM_TYPE}


def inputs_of(building: dict[str, Any]) -> list[str]:
    """Return the observations that a building's LSTM reads, in the form of release 3."""
    attributes = lstms_of(building).get("dynamics", {}).get("attributes") or {}
    names = attributes.get("input_observation_names")
    return [name for name in names if isinstance(name, str)] if isinstance(names, list) else []


def read_weights(file: Path) -> Weights:
    """Read a `.pth` file. Nothing but tensors and plain values is ever unpickled."""
    import torch  # Only these schemas need it.

    if not file.is_file():
        raise UserError(f"{file}: no such file.")
    try:
        stored = torch.load(file, map_location="cpu", weights_only=True)
        weights = stored.get("model_state_dict", stored)
        return {name: each.detach().float().numpy() for name, each in weights.items()}
    except (pickle.UnpicklingError, RuntimeError, EOFError, AttributeError, LookupError):
        raise UserError(
            f"{file} is not a file of torch weights alone, as torch 1.6 and later save them."
        ) from None
