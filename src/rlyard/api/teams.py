"""Training, playing and evaluating a team in a PettingZoo environment of the user's own."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import closing
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Dict, Space
from pettingzoo import AECEnv, ParallelEnv

from rlyard.agents.registry import find_algorithm
from rlyard.agents.starting import StartingPoint, add_experience
from rlyard.agents.stored_spaces import Spaces
from rlyard.api.diagnosis import Diagnosis
from rlyard.api.progress import showing_progress
from rlyard.api.settings import TRAIN, RunOptions, built_in_plan
from rlyard.api.sources import TeamSource, plain_values
from rlyard.learning.diagnosis.findings import Finding
from rlyard.learning.fit import fit
from rlyard.learning.history import finite_numbers
from rlyard.system.determinism import deterministic_kernels
from rlyard.system.errors import UserError, suggestion
from rlyard.system.seeding import seed_stage
from rlyard.tasks.contract import TaskKind
from rlyard.tasks.gymnasium.agents import GymnasiumAgents
from rlyard.tasks.gymnasium.masks import MASK
from rlyard.tasks.interface import FIRST_SEEDS
from rlyard.tasks.multi_agent import try_environment
from rlyard.tasks.parallel import ParallelTeam, new_environment
from rlyard.tasks.teams import episode_returns, start_playing

_USUAL_EPISODES = 100


def _spaces_of(env: Any) -> Spaces:
    env = GymnasiumAgents(env) if isinstance(env, gymnasium.Env) else env
    seen, done = (
        Dict([(agent, space_of(agent)) for agent in env.possible_agents])
        for space_of in (env.observation_space, env.action_space)
    )
    return Spaces(seen, done, are_by_agent=True)


def train_team(
    reference: str,
    source: TeamSource,
    settings: Mapping[str, Any],
    options: RunOptions,
    folder: Path,
    start: StartingPoint | None = None,
) -> list[Finding]:
    """Train as `train_marl` does, save the last policy to `folder`, and return what went wrong."""
    from rlyard.agents.marl.rllib.training import RLlibTrainer  # Here, since it imports torch.

    algorithm = find_algorithm(reference)
    if "team" not in algorithm.needs:
        raise UserError(f"{source.name} has several agents, so train it with mappo or ippo.")
    if "copies" in settings:
        raise UserError(f"{TRAIN}: copies is for rlyard's own tasks. Set environments instead.")
    given = plain_values(settings)
    seedable = given.pop("seedable", True)
    plan = built_in_plan(algorithm, TaskKind(), given, {}, options.seed).starting_from(start)
    agents = try_environment(source.name, seedable, f"{TRAIN}'s seedable", source.make)
    config: Any = plan.with_steps(lambda: len(agents)).config
    with closing(new_environment(source.make, source.name)) as env:
        spaces = _spaces_of(env)
    device, deterministic = options.device, options.deterministic
    seed_stage("train_marl", options.seed)
    with (
        showing_progress(algorithm.title, options.progress, algorithm.headlines) as line,
        deterministic_kernels(device, deterministic),
        closing(RLlibTrainer(source.make, config, options.seed, device, deterministic)) as trainer,
    ):
        diagnosis = Diagnosis(plan, options.seed, line.log)
        policy = fit(
            trainer,
            log=diagnosis.log,
            on_progress=line.advance,
            start=start.load() if start else None,
        )
    policy.save(folder)
    spaces.add_to_policy(folder)
    add_experience(folder, start, trainer.env_steps)
    return diagnosis.of_team(finite_numbers(config.model_dump()), trainer.progress.measures())


def _team_for(controller: Any, env: Any) -> ParallelTeam:
    if not hasattr(controller, "acts"):
        raise UserError("This environment has several agents, so it needs a mappo or ippo policy.")
    return ParallelTeam(env, controller.config.shared, controller.config.time_limit)


def team_returns(
    controller: Any, source: TeamSource, split: str, episodes: int | None, measure: str
) -> Iterator[float]:
    """Yield each episode's sum of all agents' returns, or the return of the agent `measure`."""
    with closing(_team_for(controller, new_environment(source.make, source.name))) as team:
        known = ["return", *(agent for role in team.roles for agent in role.agents)]
        if measure not in known:
            raise UserError(f"{source.name} has no agent {measure}. {suggestion(measure, known)}")
        acts = controller.acts(team.roles)
        for number in range(episodes or _USUAL_EPISODES):
            returns = episode_returns(team, acts, FIRST_SEEDS[split] + number)
            yield returns.get(measure, sum(returns.values()))


class _Relay(ParallelEnv):
    """This shows a team the observations that it is handed, and keeps the actions that return."""

    def __init__(self, spaces: Any) -> None:
        self._spaces, self.possible_agents = spaces, list(spaces.observation.spaces)
        self.observations: Mapping[Any, Any] = {}
        self.infos: dict[Any, Any] = {}
        self.actions: dict[Any, Any] = {}

    def observation_space(self, agent: Any) -> Space:
        return self._spaces.observation[agent]

    def action_space(self, agent: Any) -> Space:
        return self._spaces.action[agent]

    def reset(self, seed: int | None = None, options: dict | None = None) -> tuple[Any, dict]:
        self.agents = list(self.observations)
        return self.observations, self.infos

    def step(self, actions: dict) -> tuple[Any, dict, dict, dict, dict]:
        self.actions = actions
        return self.observations, {}, {}, {}, self.infos


class TeamPlayer:
    """This gives each agent's action, for a dict of the agents' observations."""

    def __init__(self, controller: Any, spaces: Spaces | None, env: Any) -> None:
        self._env = env if hasattr(env, "possible_agents") else None
        self._relay = _Relay(spaces if env is None else _spaces_of(env))
        self._team = _team_for(controller, self._relay)
        self._players = [*map(start_playing, controller.acts(self._team.roles))]
        shapes = {self._relay.action_space(agent).shape for agent in self._relay.possible_agents}
        self._takes_arrays = len(shapes) == 1 and None not in shapes

    def predict(self, observation: Any, reward: Any, mask: Any) -> Any:
        agents = self._relay.possible_agents
        if isinstance(observation, tuple | list | np.ndarray) and len(observation) == len(agents):
            # A Gymnasium environment whose spaces have an entry, or a row, for each agent.
            masks = None if mask is None else dict(zip(agents, mask, strict=True))
            actions = self.predict(dict(zip(agents, observation, strict=True)), reward, masks)
            own = tuple(actions[agent] for agent in agents)
            is_array = isinstance(observation, np.ndarray) and self._takes_arrays
            return np.array(own) if is_array else own
        if not (isinstance(observation, Mapping) and observation.keys() & agents):
            raise UserError(f"Give a dict with an observation for each agent in play, of {agents}.")
        # An agent that has just left still has a last observation, but must not act.
        playing = self._env.agents if self._env else agents
        self._relay.observations = {a: observation[a] for a in playing if a in observation}
        self._relay.infos = {agent: {MASK: own} for agent, own in (mask or {}).items()}
        seen = self._team.reset()
        if isinstance(self._env, AECEnv):  # As in training, only the mover remembers the step.
            mover = str(self._env.agent_selection)
            seen = [
                own._replace(moves=own.moves & np.isin(role.agents, mover))
                for role, own in zip(self._team.roles, seen, strict=True)
            ]
        self._team.step([play(own) for play, own in zip(self._players, seen, strict=True)])
        return self._relay.actions
