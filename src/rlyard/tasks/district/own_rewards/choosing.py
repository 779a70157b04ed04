"""Deciding which reward a district gets, from `district.reward` and its schema's own."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import ConfigDict

from rlyard.system.errors import UserError
from rlyard.system.files import read_json
from rlyard.system.plugins import is_reference
from rlyard.system.settings import Settings
from rlyard.tasks.district.config import REWARD_CHOICES, DistrictConfig
from rlyard.tasks.district.own_rewards.definition import DEFAULT, ClassReward, NamedClass
from rlyard.tasks.district.own_rewards.finding import code_hash, sources_of, stored_folders
from rlyard.tasks.district.own_rewards.running import is_in_our_form
from rlyard.tasks.district.schema import District
from rlyard.tasks.district.sources import DATA_SETS

_BUILT_IN = "citylearn.reward_function:"
# Schemas name these because the examples that they were copied from do. Each has our objection.
_COPIED = {
    f"{_BUILT_IN}RewardFunction": "it is CityLearn's default, which ignores price and carbon",
    f"{_BUILT_IN}Electric_Vehicles_Reward_Function": "leaving a car uncharged can pay under it",
}
_SHIPPED = (
    NamedClass(reference=f"{_BUILT_IN}RewardFunction"),
    NamedClass(reference=f"{_BUILT_IN}IndependentSACReward"),
    NamedClass(
        reference=f"{_BUILT_IN}ComfortReward",
        attributes={"band": 1.0, "lower_exponent": 2.0, "higher_exponent": 3.0},
    ),
)


class _Block(Settings):
    model_config = ConfigDict(extra="ignore")

    type: str | dict[str, str]
    attributes: dict[str, Any] | None = None


class Choice(NamedTuple):
    reward: ClassReward | str  # The text is the name of one of our own rewards.
    notice: str = ""  # What the user should know about the schema's reward.


def choose_reward(setting: str, district: District) -> Choice:
    """Return the reward that a value of `district.reward` gives a district."""
    DistrictConfig.parse({"reward": setting}, "district")
    try:
        stated = reward_of_schema(district)
    except UserError as error:
        if setting in ("auto", "schema"):
            raise
        return Choice(_reward_named(setting, district), f"{error} It is not used.")
    if setting == "schema":
        if stated is None:
            raise UserError(f"district.reward is schema, but {district.path} names no reward.")
        return Choice(_located(stated, district))
    if stated and stated.title == setting:  # The schema's attributes are for this class.
        return Choice(_located(stated, district))
    if stated is None or _is_shipped_reward(stated, district):
        return Choice(_reward_named(setting, district))
    named = f"{district.path} names the reward {stated.title}"
    if setting == "auto" and not _objection_to(stated):
        return Choice(_located(stated, district), f"{named}, so learners get that.")
    reason = f"district.reward is {setting}"
    if setting == "auto":
        reason = f"{_objection_to(stated)}. So learners get score"
    notice = f"{named}, but {reason}. For the schema's reward, set district.reward to schema."
    return Choice(_reward_named(setting, district), notice)


def _reward_named(setting: str, district: District) -> ClassReward | str:
    if setting in REWARD_CHOICES:
        return "score" if setting == "auto" else setting
    classes = {DEFAULT: NamedClass(reference=setting)}
    central_agent = _has_central_agent(_as_written(district))
    return _located(ClassReward(classes=classes, central_agent=central_agent), district)


def _objection_to(stated: ClassReward) -> str:
    """Return why a schema's reward is not taken as its author's choice, or else nothing."""
    is_tuned = any(each.attributes for each in stated.classes.values())
    return "" if is_tuned else _COPIED.get(stated.title, "")


def _is_shipped_reward(stated: ClassReward, district: District) -> bool:
    """Return whether this is one of CityLearn's data sets, with the reward that it came with."""
    is_shipped_set = district.path.absolute().parent.name in DATA_SETS
    return is_shipped_set and all(each in _SHIPPED for each in stated.classes.values())


def _as_written(district: District) -> dict[str, Any]:
    """Return the schema's file, since a `District` keeps neither its reward nor its agents."""
    return {} if district.is_metered or not district.path.is_file() else read_json(district.path)


def _has_central_agent(schema: dict[str, Any]) -> bool:
    return schema.get("central_agent") in (True, "true", "True")


def reward_of_schema(district: District) -> ClassReward | None:
    """Return the reward that a district's schema names, without looking for its code."""
    schema = _as_written(district)
    given = schema.get("reward_function")
    if not given or (isinstance(given, dict) and not given.get("type")):
        return None
    block = _Block.parse(given, str(district.path), "reward_function")
    types, attributes = block.type, block.attributes or {}
    if isinstance(types, str):
        chosen = {DEFAULT: {"reference": types, "attributes": attributes}}
    else:  # As in CityLearn 3, the first entry stands in for a missing default.
        usual_type = types.get(DEFAULT) or next(iter(types.values()))
        usual_attributes = attributes.get(DEFAULT, next(iter(attributes.values()), None))
        chosen = {
            name: {
                "reference": types.get(name, usual_type),
                "attributes": attributes.get(name, usual_attributes) or {},
            }
            for name in (DEFAULT, *types, *attributes)
        }
    for each in chosen.values():
        written = str(each["reference"])
        each["reference"] = written if ":" in written else ":".join(written.rsplit(".", 1))
        if not is_reference(str(each["reference"])):
            raise UserError(
                f"{district.path}: reward_function.type is {written}, but should be module.Class."
            )
    values = {"is_per_building": isinstance(types, dict), "classes": chosen}
    values["central_agent"] = _has_central_agent(schema)
    return ClassReward.parse(values, str(district.path), "reward_function")


def _located(reward: ClassReward, district: District) -> ClassReward:
    """Return the reward with its code's folders, its code's hash, and its interface filled in."""
    data = Path(os.path.normpath(district.schema.get("root_directory") or district.path.parent))
    folders = stored_folders(reward.own_modules, [district.path.parent, data])
    reward = reward.model_copy(update={"folders": folders})
    form = "rlyard" if is_in_our_form(reward) else "citylearn"
    return reward.model_copy(update={"code": code_hash(sources_of(reward)), "form": form})
