"""Running the user's reward classes: ours in this process, and CityLearn's in the real one."""

from __future__ import annotations

import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from rlyard.system.errors import UserError
from rlyard.system.plugins import import_factory
from rlyard.system.side_envs import SideProcess, side_variables
from rlyard.tasks.district.engine import Engine
from rlyard.tasks.district.own_rewards.definition import DEFAULT, ClassReward
from rlyard.tasks.district.own_rewards.finding import code_folders, is_installed, sources_of
from rlyard.tasks.district.real_engine import WORKER, RealEngine
from rlyard.tasks.district.releases import in_form_of_release, side_environment_of
from rlyard.tasks.district.reward import Reward
from rlyard.tasks.district.rules import CITYLEARN_3, Rules
from rlyard.tasks.district.schema import District
from rlyard.tasks.district.score import Scorer


@contextmanager
def naming_faults(reward: ClassReward) -> Iterator[None]:
    """Turn an error in the user's code into one that names the class."""
    try:
        yield
    except UserError:
        raise
    except Exception as error:
        raise UserError(f"The reward {reward.title} failed: {error!r}") from error


def _import_here(reward: ClassReward) -> Any:
    sys.path.extend(each for each in map(str, code_folders(reward)) if each not in sys.path)
    return import_factory(reward.classes[DEFAULT].reference)


def is_in_our_form(reward: ClassReward) -> bool:
    """Return whether the class is a subclass of `Reward`."""
    if reward.is_per_building or not reward.own_modules:
        return False
    sources = sources_of(reward).values()
    mentions_ours = any(b"rlyard.tasks.district" in source for source in sources)
    if not (mentions_ours if sources else is_installed(reward.own_modules[0])):
        return False
    try:
        with naming_faults(reward):
            found = _import_here(reward)
    except UserError:
        if sources:
            raise
        return False  # The installed package may be one that needs CityLearn.
    return isinstance(found, type) and issubclass(found, Reward)


def in_our_form(reward: ClassReward) -> Reward:
    """Return an instance of the user's subclass of `Reward`."""
    with naming_faults(reward):
        return _import_here(reward).parse(reward.classes[DEFAULT].attributes, reward.title)


def with_fitted_weights(reward: ClassReward, scorer: Scorer) -> ClassReward:
    """Give a subclass of `Reward` the weights that suit train, unless the schema gives others."""
    if reward.form != "rlyard":
        return reward
    named = reward.classes[DEFAULT]
    with naming_faults(reward):
        fitted = _import_here(reward).fitted("score", scorer).model_dump(mode="json")
    named = named.model_copy(update={"attributes": fitted | named.attributes})
    return reward.model_copy(update={"classes": {DEFAULT: named}})


def checked_rewards(rewards: Any, reward: ClassReward, shape: tuple[int, ...]) -> np.ndarray:
    values = np.asarray(rewards, dtype=float)
    if values.shape != shape:
        raise UserError(f"The reward {reward.title} has the shape {values.shape}, not {shape}.")
    if not np.isfinite(values).all():
        raise UserError(f"The reward {reward.title} gave {values[~np.isfinite(values)][0]}.")
    return values


class RealRewards:
    """The rewards that classes written for CityLearn give, inside the rules' own release.

    Beside a fast engine, the real one plays the same actions. Release 1.3.6 predates
    `calculate(observations)`, so such a class runs in release 3, on the state that 1.3.6 reports.
    """

    def __init__(
        self, reward: ClassReward, district: District, rules: Rules, engine: Engine, copies: int
    ) -> None:
        self.reward, self._shape = reward, (copies, len(district.buildings))
        self._translator: SideProcess | None = None
        with ExitStack() as opened:
            self._is_beside = not isinstance(engine, RealEngine)
            if not isinstance(engine, RealEngine):
                engine = opened.enter_context(closing(RealEngine(district, rules, copies)))
            self._real = engine
            if not self._load(engine.process.call, side_environment_of(district, rules)):
                self._translator = SideProcess(CITYLEARN_3.side_environment, WORKER)
                opened.callback(self._translator.close)
                folder = opened.enter_context(tempfile.TemporaryDirectory(prefix="rlyard-"))
                schema = in_form_of_release(district, CITYLEARN_3).write(Path(folder))
                self._translator.call(
                    "open", schema=str(schema), copies=1, source=str(district.path)
                )
                self._load(self._translator.call, CITYLEARN_3.side_environment)
            self.close = opened.pop_all().close

    def _load(self, call: Callable[..., Any], environment: str) -> bool:
        """Make the classes in a worker. Returns False if they are too new for its release."""
        return self._ask(
            call,
            "load",
            reward=self.reward.model_dump(mode="json"),
            copies=self._shape[0],
            folders=list(map(str, code_folders(self.reward))),
            library=side_variables(environment)["PYTHONPATH"],
            environment=environment,
        )

    @staticmethod
    def _ask(call: Callable[..., Any], request: str, **arguments: Any) -> Any:
        answer = call("own_reward", request=request, **arguments)
        if "fault" in answer:
            raise UserError(answer["fault"])
        return answer["value"]

    def reset(self) -> None:
        """Start an episode, once the district's own engine has been reset."""
        if self._is_beside:
            self._real.reset()
        if self._translator:
            self._translator.call("reset")
        self._ask((self._translator or self._real.process).call, "begin")

    def step(self, step: int, actions: np.ndarray) -> np.ndarray:
        """Return the rewards (copies, buildings) of the step that the district has just taken."""
        if self._is_beside:
            self._real.step(step, actions)
        if self._translator:
            states = self._ask(self._real.process.call, "states")
            rewards = self._ask(self._translator.call, "rewards_in", states=states)
        else:
            rewards = self._ask(self._real.process.call, "rewards")
        return checked_rewards(rewards, self.reward, self._shape)
