"""Starting a team's training from a trained team."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from rlyard.agents.marl.progress import Progress
from rlyard.agents.marl.rllib.policy import TeamPolicy
from rlyard.learning.starting import CRITIC_SHARE, hold_still
from rlyard.system.errors import UserError
from rlyard.tasks.teams import Role

if TYPE_CHECKING:
    from rlyard.agents.marl.rllib.algorithm import TeamPPO

_ENDLESS_COUNT = 1e18  # No new observation moves a mean of this many.


def check_same_roles(source: Sequence[Role], roles: Sequence[Role]) -> None:
    """Refuse a team with other spaces. Its agents may have other names, as new buildings do."""
    then, now = ([e.model_dump(exclude={"agents"}) for e in each] for each in (source, roles))
    if then != now:
        raise UserError("starts_from: the policy has other agents, observations or actions.")


def fix_scales(progress: Progress, source: TeamPolicy) -> None:
    """Make the running moments of the observations stay at the source's."""
    for moments, actor in zip(progress.observations, source.actors, strict=True):
        columns, scale = actor.encode.plain.tolist(), actor.encode.standardise
        moments.mean[columns] = scale.mean.numpy()
        moments.variance[columns] = scale.deviation.double().square().numpy()
        moments.count = _ENDLESS_COUNT


def load_actors(ppo: TeamPPO, source: TeamPolicy) -> None:
    """Give each learner the source's actors, which stay as they are while `hold_actors` says."""
    from rlyard.agents.marl.rllib.algorithm import module_id  # Ray is running by now.

    weights = {module_id(role): actor.state_dict() for role, actor in enumerate(source.actors)}

    def load(learner: Any) -> None:
        for name, own in weights.items():
            (actor := learner.module[name].unwrapped().actor).load_state_dict(own)
            hold_still([learner.get_optimizer(name)], actor.parameters(), lambda: learner.is_held)

    ppo.on_each_learner(load)
    ppo.prepare_learners()


def hold_actors(ppo: TeamPPO) -> None:
    """Say whether only the new critics learn in the next iteration."""
    done, total = ppo.progress.iterations, ppo.progress.config.iterations
    is_held = done < min(math.ceil(CRITIC_SHARE * total), total - 1)
    ppo.on_each_learner(lambda learner: setattr(learner, "is_held", is_held))
