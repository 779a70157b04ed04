"""An EnvRunner that samples in arrays. RLlib's own builds an object for every agent and step."""

from __future__ import annotations

import logging
import traceback
from collections.abc import Callable
from typing import Any

from ray.rllib.core import COMPONENT_RL_MODULE
from ray.rllib.env import INPUT_ENV_SPACES
from ray.rllib.env.env_runner import EnvRunner

from rlyard.agents.marl.config import RLlibConfig
from rlyard.agents.marl.episodes import Arrays, under, with_prefix
from rlyard.agents.marl.sampling import Sample, Sampler
from rlyard.system.errors import UserError
from rlyard.tasks.teams import Team

logger = logging.getLogger(__name__)


class TeamRunner(EnvRunner):
    """This plays its share of the training environments, and returns the experience as arrays."""

    def __init__(self, config: Any, **options: Any) -> None:
        super().__init__(config=config, **options)
        self.module = self.config.rl_module_spec.build()
        self._teams: list[Team] = []
        self._sampler: Sampler | None = None
        self._stored: Arrays = {}
        runners = max(self.config.env_config["config"].env_runners, 1)
        self._first = max(self.worker_index - 1, 0)
        self._name = f"{self._first}_of_{runners}"  # This says which environments it plays.

    def _start(self, iteration: int) -> Sampler:
        """Make the environments on first use. A runner that never samples has none."""
        own: RLlibConfig = self.config.env_config["config"]
        make_team: Callable[[], Team] = self.config.env_config["make_team"]
        places = range(self._first, own.environments, max(own.env_runners, 1))
        for _ in places:
            self._teams.append(make_team())
        shares = [place / own.environments for place in places]
        seed, stored = [self.config.seed, self._first, iteration], self._stored
        sampler, self._stored = Sampler(self._teams, shares, own, seed), {}
        if stored and not sampler.restore(stored):
            logger.warning("The stored episodes don't repeat, so training goes on with new ones.")
            return Sampler(self._teams, shares, own, seed)
        return sampler

    def episodes(self) -> Arrays:
        """Return the episodes in play, and all else that sampling depends on."""
        return with_prefix(self._name, self._sampler.state() if self._sampler else self._stored)

    def resume(self, episodes: Arrays) -> None:
        """Go on at the next sample from this runner's part of all runners' `episodes`, if any."""
        self._stored = under(self._name, episodes)

    def sample(self, *, iteration: int = 0, **_: Any) -> Sample | Exception:
        """Return a sample, or the error. If it were raised, RLlib would silently restart us."""
        try:
            self._sampler = self._sampler or self._start(iteration)
            return self._sampler.sample(list(self.module.values()))
        except UserError as error:
            return UserError(str(error))
        except Exception:
            return RuntimeError(f"Sampling failed.\n{traceback.format_exc().strip()}")

    def get_state(self, *_: Any, **__: Any) -> dict[str, Any]:
        return {COMPONENT_RL_MODULE: self.module.get_state()}

    def set_state(self, state: dict[str, Any]) -> None:
        if COMPONENT_RL_MODULE in state:
            self.module.set_state(state[COMPONENT_RL_MODULE])

    def get_spaces(self) -> dict[str, Any]:
        spaces = {name: (m.observation_space, m.action_space) for name, m in self.module.items()}
        return spaces | {INPUT_ENV_SPACES: (None, None)}

    def assert_healthy(self) -> None:
        assert len(self.module)

    def stop(self) -> None:
        while self._teams:
            self._teams.pop().close()
