"""RLlib's PPO, with its learners and its loss, fed by our runners."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from gymnasium.spaces import Box, Discrete
from ray.rllib.algorithms.ppo import PPO, PPOConfig
from ray.rllib.algorithms.ppo.torch.ppo_torch_learner import PPOTorchLearner
from ray.rllib.core import COMPONENT_LEARNER, COMPONENT_RL_MODULE
from ray.rllib.core.rl_module import MultiRLModuleSpec, RLModuleSpec
from ray.rllib.policy.sample_batch import MultiAgentBatch, SampleBatch

from rlyard.agents.marl.config import RLlibConfig
from rlyard.agents.marl.progress import Progress
from rlyard.agents.marl.rllib.module import RoleModule
from rlyard.agents.marl.rllib.policy import Actor
from rlyard.agents.marl.rllib.runner import TeamRunner
from rlyard.agents.marl.sampling import Rows, state_sizes
from rlyard.system.seeding import stream_seed
from rlyard.tasks.teams import Role, Team

_METRICS = {
    "policy_loss": "policy_loss",
    "vf_loss": "value_loss",
    "vf_explained_var": "explained_variance",
    "entropy": "entropy",
}


def module_id(role: int) -> str:
    return f"policy_{role}"


class SequenceLearner(PPOTorchLearner):
    """This is RLlib's learner, with a row for each step of the sequences that it is given."""

    def compute_loss_for_module(self, *, batch: dict[str, Any], **others: Any) -> Any:
        steps = {name: column.flatten(0, 1) for name, column in batch.items()}
        return super().compute_loss_for_module(batch=steps, **others)


class TeamPPO(PPO):
    """This is PPO for teams. Set `progress`, call `train` for each iteration, and read `latest`."""

    progress: Progress

    def _setup_logdir(self) -> None:
        """Make no log folder. RLlib would put an unused one in the user's home."""

    def weights(self) -> dict[str, Any]:
        component = f"{COMPONENT_LEARNER}/{COMPONENT_RL_MODULE}"
        return self.learner_group.get_state(component)[COMPONENT_LEARNER][COMPONENT_RL_MODULE]

    def _sample(self) -> dict[int, Rows]:
        state, iteration = {COMPONENT_RL_MODULE: self.weights()}, self.progress.iterations

        def sample(runner: TeamRunner) -> Any:
            runner.set_state(state)
            return runner.sample(iteration=iteration)

        samples = self.on_each_runner(sample)
        failures = [each for each in samples if isinstance(each, Exception)]
        if failures:
            raise failures[0]
        if not samples:
            raise RuntimeError("Every env runner has died. Set env_runners to 0 to see why.")
        batch, self.latest = self.progress.digest(samples)
        return batch

    def prepare_learners(self) -> None:
        """Give the learners the next sample's normalisation, and the next learning rate."""
        progress = self.progress
        scales = list(zip(progress.observations, progress.returns, strict=True))
        rate = progress.config.learning_rate_after(progress.iterations)

        def prepare(learner: Any) -> None:
            for role, moments in enumerate(scales):
                learner.module[module_id(role)].unwrapped().rescale(*moments)
                for group in learner.get_optimizer(module_id(role)).param_groups:
                    group["lr"] = rate

        self.on_each_learner(prepare)

    def on_each_learner(self, function: Callable[[Any], Any]) -> list[Any]:
        """Call a function with each learner, in that learner's process, and raise any error."""
        results = list(self.learner_group.foreach_learner(function))
        for result in results:
            if not result.ok:
                raise result.get()
        return [result.get() for result in results]

    def on_each_runner(self, function: Callable[[TeamRunner], Any]) -> list[Any]:
        runners = self.env_runner_group
        is_local = not runners.num_healthy_remote_workers()
        return runners.foreach_env_runner(function, local_env_runner=is_local)

    def _columns(self, role: int, rows: Rows) -> dict[str, np.ndarray]:
        module, config = self.env_runner.module[module_id(role)], self.progress.config
        if not config.remembered:
            return module.columns(rows)
        # From few rows the sequences are shorter, so that each minibatch of each learner has one.
        most = len(rows.rewards) // (config.minibatches * max(self.config.num_learners, 1))
        return module.sequence_columns(rows, max(min(module.sequence_length, most), 1))

    def training_step(self) -> None:
        progress, config = self.progress, self.progress.config
        if not progress.env_steps:  # The first sample only fits the normalisation.
            self._sample()
            self.prepare_learners()
        rows = self._sample()
        batch = {module_id(r): SampleBatch(self._columns(r, own)) for r, own in rows.items()}
        longest, learners = max(map(len, batch.values())), max(self.config.num_learners, 1)
        results, *_ = self.learner_group.update(
            batch=MultiAgentBatch(batch, env_steps=longest),
            num_epochs=config.epochs,
            minibatch_size=math.ceil(longest / config.minibatches / learners),
            shuffle_batch_per_epoch=True,
        )
        progress.iterations += 1
        self.prepare_learners()
        for role in rows:
            own = results.get(module_id(role), {})
            found = {name: float(own[key].peek()) for key, name in _METRICS.items() if key in own}
            self.latest |= progress.named(role, found)


def build(
    make_team: Callable[[], Team], roles: Sequence[Role], own: RLlibConfig, seed: int, gpus: float
) -> TeamPPO:
    """Build the algorithm. Ray must be running."""
    sizes = [Actor(role, own).encode.size for role in roles]
    specs = {
        module_id(r): RLModuleSpec(
            RoleModule,
            observation_space=Box(-np.inf, np.inf, (sizes[r],)),
            action_space=Discrete(role.choices)
            if role.choices
            else Box(-1, 1, (len(role.action_bounds),)),
            model_config={"role": role, "config": own, "state_size": state_sizes(sizes, own)[r]},
        )
        for r, role in enumerate(roles)
    }
    owners = {agent: module_id(r) for r, role in enumerate(roles) for agent in role.agents}
    config = (
        PPOConfig(TeamPPO)
        .environment(env_config={"make_team": make_team, "config": own})
        # A list: a set's order, and so which module gets which first weights, differs by process.
        .multi_agent(policies=list(specs), policy_mapping_fn=lambda agent, *_, **__: owners[agent])
        .rl_module(rl_module_spec=MultiRLModuleSpec(rl_module_specs=specs))
        .env_runners(
            env_runner_cls=TeamRunner,
            num_env_runners=own.env_runners,
            merge_env_runner_states=False,
            broadcast_env_runner_states=False,
        )
        .learners(num_learners=own.learners, num_gpus_per_learner=gpus)
        .training(
            lr=own.learning_rate,
            clip_param=own.clip,
            entropy_coeff=own.entropy_bonus,
            use_kl_loss=False,
            vf_loss_coeff=0.5,
            vf_clip_param=math.inf,  # RLlib's clipping leaves a large error with no gradient.
            grad_clip=1.0,
            add_default_connectors_to_learner_pipeline=False,
        )
        .debugging(seed=stream_seed(seed, "model"), log_level="ERROR", log_sys_usage=False)
    )
    return TeamPPO(config.learners(learner_class=SequenceLearner) if own.recurrent else config)
