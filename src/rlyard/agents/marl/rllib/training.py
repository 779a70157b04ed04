"""RLlib's PPO as a trainer: starting Ray, and an iteration."""

from __future__ import annotations

import logging
import os
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import torch

from rlyard.agents.marl.config import RLlibConfig
from rlyard.agents.marl.progress import Progress
from rlyard.agents.marl.rllib import starting
from rlyard.agents.marl.rllib.checkpoints import read_state, restore_state
from rlyard.agents.marl.rllib.policy import TeamPolicy
from rlyard.learning.fit import fit
from rlyard.learning.job import TrainingJob
from rlyard.learning.metrics import Log, no_log
from rlyard.learning.resuming import BEST, move_weights
from rlyard.learning.starting import Start
from rlyard.learning.trainer import Intervals, Metrics, State, Trainer
from rlyard.learning.validation import Judge
from rlyard.system.determinism import deterministic_kernels, switch_on_deterministic_kernels
from rlyard.system.devices import choose_device, count_first_usable_gpus, describe_device
from rlyard.system.errors import UserError, suggestion
from rlyard.system.local_ray import CLUSTER, local_ray
from rlyard.tasks.parallel import ParallelTeam, new_environment
from rlyard.tasks.teams import Role, Team

if TYPE_CHECKING:
    from rlyard.agents.marl.rllib.algorithm import TeamPPO

logger = logging.getLogger(__name__)

MakeEnv = Callable[[], Any]  # Gives a PettingZoo ParallelEnv, or an environment with `as_team`.


class Result(NamedTuple):
    """This holds the policy and the progress that `train` returns."""

    policy: TeamPolicy
    progress: Progress


def make_team(make_env: MakeEnv, config: RLlibConfig) -> Team:
    env = new_environment(make_env)
    if hasattr(env, "as_team"):
        return env.as_team(config.shared)
    return ParallelTeam(env, config.shared, config.time_limit)


class RLlibTrainer(Trainer):
    """This trains with RLlib's PPO. Ray runs from `start` or `restore` until `close`."""

    unit = "iteration"
    progress: Progress
    _source: TeamPolicy | None = None  # The team that it starts from.

    def __init__(
        self,
        make_env: MakeEnv,
        config: RLlibConfig,
        seed: int,
        device: str,
        deterministic: bool = True,
    ) -> None:
        with closing(make_team(make_env, config)) as team:
            self._roles = roles = team.roles
        _check(roles, config)
        self._make_env, self.config, self._gpus = make_env, config, _gpus(config, device)
        self.progress, self._policy = Progress(roles, config, seed), TeamPolicy(roles, config)
        self.total = config.iterations
        self.intervals = Intervals(log=1, validate=config.checkpoint_every)
        self.networks = torch.nn.Module()  # RLlib's learners hold the weights: see `state`.
        self._deterministic, self._running = deterministic, ExitStack()

    @property
    def log_step(self) -> int:
        return self.env_steps

    def start_from(self, policy: TeamPolicy) -> None:
        starting.check_same_roles(policy.roles, self._roles)
        starting.fix_scales(self.progress, policy)
        self._source = policy

    def start(self) -> None:
        config, gpus = self.config, self._gpus
        where = f"{config.learners} learners with {gpus:g} GPUs each"
        if not config.learners:
            where = describe_device(torch.device("cuda" if gpus else "cpu"))
        logger.warning("RLlib is training on %s.", where)
        cpus = config.env_runners + config.learners
        cards = count_first_usable_gpus() if gpus and CLUSTER not in os.environ else None
        self._running.enter_context(_without_notices())
        self._running.enter_context(local_ray(cpus, config.learners > 0, gpus=cards))
        from rlyard.agents.marl.rllib.algorithm import build  # Ray reads its variables at import.

        teams = partial(make_team, self._make_env, config)
        self._ppo = build(teams, self._roles, config, self.progress.seed, gpus)
        self._running.callback(self._ppo.stop)
        self._ppo.progress = self.progress
        if self._source:
            starting.load_actors(self._ppo, self._source)
        if gpus and self._deterministic:  # The learners may be other processes, or on other nodes.
            self._ppo.on_each_learner(lambda _: switch_on_deterministic_kernels())

    def step(self) -> Metrics:
        if self._source:
            starting.hold_actors(self._ppo)
        self._ppo.train()
        self._read_counters()
        return self._ppo.latest

    def _read_counters(self) -> None:
        self.position, self.env_steps = self.progress.iterations, self.progress.env_steps

    def current_policy(self) -> TeamPolicy:
        _take_actors(self._policy, self._ppo)
        return self._policy

    def state(self) -> State:
        return State(self.progress.notes(), read_state(self._ppo))

    def check_notes(self, notes: dict[str, Any], path: Path) -> None:
        self.progress.check(notes, path)

    def restore(self, state: State) -> None:
        self.progress.restore(state.notes)
        self._read_counters()
        self.start()
        restore_state(self._ppo, state.tensors)

    def upgrade_checkpoint(self, tensors: dict[str, torch.Tensor], notes: dict[str, Any]) -> None:
        move_weights(tensors, "", BEST)

    def measure(self, job: TrainingJob) -> dict[str, float]:
        return self.progress.measures()

    def close(self) -> None:
        self._running.close()


def train(
    make_env: MakeEnv,
    config: RLlibConfig | None = None,
    *,
    judge: Judge | None = None,
    seed: int = 0,
    device: str = "auto",
    deterministic: bool = True,
    log: Log = no_log,
    checkpoint: str | os.PathLike[str] | None = None,
    start: Start | None = None,
) -> Result:
    """Train a team, and return the policy that `judge` scores best, or else the last one.

    Training resumes from the file `checkpoint`, if that exists.
    """
    trainer = RLlibTrainer(make_env, config or RLlibConfig(), seed, device, deterministic)
    with deterministic_kernels(device, deterministic), closing(trainer):
        policy = fit(trainer, judge, log, Path(checkpoint) if checkpoint else None, start=start)
    return Result(policy, trainer.progress)


def _check(roles: list[Role], config: RLlibConfig) -> None:
    if not roles:
        raise UserError("No agent has anything to control.")
    if config.env_runners > config.environments:
        raise UserError("env_runners can't be more than environments, which they share.")
    names = {name: None for role in roles for name in role.observation_names}
    for name in config.observations or ():
        if name not in names:
            hint = suggestion(name, names) if names else "Set observations to null."
            raise UserError(f"The environment has no observation {name}. {hint}")


def _gpus(config: RLlibConfig, device: str) -> float:
    """Return the GPUs for each learner. Refuse more than exist, which Ray would await for ever."""
    learners = max(config.learners, 1)
    if config.learners and CLUSTER in os.environ:
        with local_ray():
            import ray

            there = int(ray.cluster_resources().get("GPU", 0))
        on_cuda = device != "cpu" and there > 0
    else:
        on_cuda = choose_device(device).type == "cuda"
        there = count_first_usable_gpus() if on_cuda else 0
    if (each := config.gpus_per_learner) is None:
        each = int(on_cuda and (there >= learners or device == "cuda"))
    if each and device == "cpu":
        raise UserError("device is cpu, so gpus_per_learner must be 0 or null.")
    if each * learners > there:
        raise UserError(
            f"The learners need more GPUs than the {there} that there are. "
            "Lower learners or gpus_per_learner."
        )
    return each


@contextmanager
def _without_notices() -> Iterator[None]:
    """Silence RLlib's notices about its API stack and its own deprecated calls."""
    logging.getLogger("ray.rllib.algorithms.algorithm_config").setLevel(logging.ERROR)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="ray")
        yield


def _take_actors(policy: TeamPolicy, ppo: TeamPPO) -> None:
    weights = ppo.weights()
    for role, actor in enumerate(policy.actors):
        own = weights[f"policy_{role}"]
        actor.load_state_dict(
            {key: torch.tensor(own[f"actor.{key}"]) for key in actor.state_dict()}
        )
