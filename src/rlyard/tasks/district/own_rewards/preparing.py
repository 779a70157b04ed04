"""Choosing the reward of a prepared task, and trying a class before any learner depends on it."""

from __future__ import annotations

import logging
from collections.abc import Mapping

from gymnasium.spaces import Box

from rlyard.system.errors import UserError
from rlyard.system.seeding import stream
from rlyard.tasks.district.config import split_of
from rlyard.tasks.district.env import DistrictEnv
from rlyard.tasks.district.own_rewards.choosing import choose_reward
from rlyard.tasks.district.own_rewards.definition import ClassReward
from rlyard.tasks.district.own_rewards.running import with_fitted_weights
from rlyard.tasks.district.rewarding import AnyReward, reward_class
from rlyard.tasks.district.schema import District

log = logging.getLogger(__name__)

TRIAL_DAYS = 2


def prepared_reward(setting: str, sets: Mapping[str, District], train: DistrictEnv) -> AnyReward:
    """Return the reward of the first training set, `train`, which every split then has."""
    chosen, notice = choose_reward(setting, train.district)
    if notice:
        log.warning("%s", notice)
    for name, district in sets.items():
        if district.path != train.district.path:
            _compare(setting, name, district, chosen)
    if isinstance(chosen, str):
        name = reward_class(train.rules).parse({"name": chosen}, "district.reward").name
        return reward_class(train.rules).fitted(name, train.scorer)
    reward = with_fitted_weights(_with_joined_names(chosen, sets), train.scorer)
    _try_out(reward, train)
    return reward


def _compare(setting: str, name: str, district: District, chosen: ClassReward | str) -> None:
    """Refuse a further training set with another reward, and mention that of any other set."""
    try:
        own, notice = choose_reward(setting, district)
    except UserError as error:
        if split_of(name) == "train":
            raise
        log.warning("%s The set gets train's reward.", error)
        return
    if _meaning(own) == _meaning(chosen):
        if notice and isinstance(own, str):
            log.warning("%s", notice)
    elif split_of(name) == "train":
        raise UserError(
            f"{district.path} and the first set of district.train name different rewards, but "
            "learners train on them as one district. Name the same in both, or set district.reward."
        )
    elif notice:
        log.warning("%s names another reward than train's schema, but gets train's.", district.path)


def _meaning(reward: ClassReward | str) -> object:
    return reward if isinstance(reward, str) else reward.classes


def _with_joined_names(reward: ClassReward, sets: Mapping[str, District]) -> ClassReward:
    """Give the buildings of further training sets their classes, by their names in `as_one`."""
    count = sum(split_of(name) == "train" for name in sets) if reward.is_per_building else 1
    further = {
        f"{name}_{number}": reward.classes[name]
        for number in range(2, count + 1)
        for name in sets["train"].buildings
        if name in reward.classes
    }
    return reward.model_copy(update={"classes": further | reward.classes})


def _try_out(reward: ClassReward, env: DistrictEnv) -> None:
    """Play random actions for a while, so that a class that fails does so now."""
    space, rng = env.context.action_space, stream(0, "trying a reward")
    assert isinstance(space, Box)
    env.reward = reward
    env.reset()
    for _ in range(min(env.steps, round(24 * TRIAL_DAYS / env.district.hours_per_row))):
        env.step(rng.uniform(space.low, space.high, (env.context.batch_size, *space.shape)))
    failings = "a car that leaves short", "discomfort", "an appliance's missed cycle"
    for need, failing in zip((env.cars, env.rooms, env.appliances), failings, strict=True):
        if need and reward.form == "citylearn":
            log.warning(
                "The score counts %s. Nothing is added to %s for it.", failing, reward.title
            )
