"""Starting from a trained policy: what a trainer is given, and what a policy's training took."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from pydantic import Field

from rlyard.learning.policy_folders import CONFIG, read_policy_config
from rlyard.system.errors import UserError
from rlyard.system.files import write_json
from rlyard.system.settings import Settings

if TYPE_CHECKING:
    from torch import Tensor, nn
    from torch.optim import Optimizer

EXPERIENCE = "experience"  # The key in a policy's config.json.
GENTLER = 0.3  # Fine-tuning's usual share of a learning rate.
CRITIC_SHARE = 0.1  # The usual share of fine-tuning in which only a new critic learns.
_IS_HELD = "is_held"  # The attribute that `hold_still` gives an optimiser.


class Start(NamedTuple):
    """A start is the policy that a run fine-tunes."""

    policy: Any  # As its own algorithm loads it, on the CPU.
    trains: bool = True  # False if the run is asked to take no step.


class Experience(Settings):
    """This is what a policy has learned from, in its own run and in all that it started from."""

    env_steps: int = Field(default=0, ge=0)
    used_data: bool = False  # True if any of those steps were offline data.
    is_complete: bool = True  # False if one of the runs left no count.

    @classmethod
    def of(cls, stored: Mapping[str, Any]) -> Experience:
        """Return the experience in a policy's config.json. An earlier release stored none."""
        return cls.parse(stored.get(EXPERIENCE, {"is_complete": False}), CONFIG, EXPERIENCE)

    def plus(self, env_steps: int, used_data: bool = False) -> Experience:
        """Return the experience after one more run."""
        more = {"env_steps": self.env_steps + env_steps, "used_data": self.used_data or used_data}
        return self.model_copy(update=more)

    def add_to_policy(self, folder: Path) -> None:
        write_json(folder / CONFIG, read_policy_config(folder) | {EXPERIENCE: self.model_dump()})


def take_weights(network: nn.Module, source: nn.Module) -> None:
    """Give a network the weights and scales of its source, which must read the same inputs."""
    from rlyard.learning.scaling import ObservationFeatures  # Here, since it imports torch.

    def layout(module: nn.Module) -> list[Any]:
        readers = (each for each in module.modules() if isinstance(each, ObservationFeatures))
        columns = [(e.plain.tolist(), e.cyclic.tolist(), e.frequencies.tolist()) for e in readers]
        return [columns, {name: each.shape for name, each in module.state_dict().items()}]

    if layout(network) != layout(source):
        raise UserError("starts_from: the policy reads other observations than this task has.")
    network.load_state_dict(source.state_dict())


def hold_still(
    optimizers: Iterable[Optimizer], weights: Iterable[Tensor], is_held: Callable[[], bool]
) -> None:
    """Make the optimisers leave these weights as they are, for as long as `is_held` says.

    A policy is stored without its critic. An actor that followed a new one at once would lose
    what it had learned.
    """
    held = list(weights)

    def drop_gradients(*_: object) -> None:
        for weight in held if is_held() else ():
            weight.grad = None

    for optimizer in optimizers:
        optimizer.register_step_pre_hook(drop_gradients)
        vars(optimizer)[_IS_HELD] = is_held


def is_held_still(optimizer: Optimizer) -> bool:
    """Return whether `hold_still` keeps some of the optimiser's weights as they are at present."""
    return bool(vars(optimizer).get(_IS_HELD, bool)())
