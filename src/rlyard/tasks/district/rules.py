"""The sets of rules, each defined by one CityLearn release."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from rlyard.system.errors import UserError, suggestion

RulesName = Literal["challenge-2022", "challenge-2023", "citylearn-3"]
EngineName = Literal["fast", "citylearn"]
RewardName = Literal["score", "citylearn"]


@dataclass(frozen=True)
class Rules:
    name: RulesName
    release: str
    side_environment: str
    delay: int  # The action chosen on observing row t applies to row t + delay.


CHALLENGE_2022 = Rules("challenge-2022", "1.3.6", "citylearn-2022", delay=1)
CHALLENGE_2023 = Rules("challenge-2023", "2.1b12", "citylearn-2023", delay=1)
CITYLEARN_3 = Rules("citylearn-3", "3.0.2", "citylearn", delay=0)


def rules_named(name: str) -> Rules:
    each = (CHALLENGE_2022, CHALLENGE_2023, CITYLEARN_3)
    known: dict[str, Rules] = {rules.name: rules for rules in each}
    if name not in known:
        raise UserError(f"There are no rules named {name}. {suggestion(name, known)}")
    return known[name]
