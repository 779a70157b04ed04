"""The 2022 CityLearn challenge's ranking, and what others have published on it."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from figures import Reference

import rlyard
from rlyard.tasks.district.env import DistrictEnv
from rlyard.tasks.district.referee import confirm
from rlyard.tasks.district.schema import read_district
from rlyard.tasks.district.scoring import play_as_trained
from rlyard.tasks.district.sources import find_schema

WEIGHTS = {"train": 0.2, "validation": 0.3, "test": 0.5}  # Those of the final ranking.
WINNER_ON_TEST, WINNER_BY_RANKING = Reference("the winner", 0.862), Reference("the winner", 0.795)
PUBLISHED_TRANSFORMER = Reference("Tobi-Tob/CityLearnTransformer", 0.870)  # On buildings 6 to 17.
# A district's score moves by up to 0.004 between processors.
AS_A_SCORE: dict[str, Any] = {"margin": 0.005, "lower_is_better": True}


def on_6_to_17(policies: Sequence[Path]) -> list[float]:
    """Score each policy on buildings 6 to 17 as one district, as the real CityLearn confirms."""
    whole = read_district(find_schema("citylearn_challenge_2022_phase_all"))
    district, scores = whole.with_buildings([f"Building_{number}" for number in range(6, 18)]), []
    with DistrictEnv(district) as fast, DistrictEnv(district, engine="citylearn") as real:
        for folder in policies:
            actions = play_as_trained(fast, rlyard.load_policy(folder)).actions
            scores.append(confirm(str(folder), fast, actions, real))
    return scores
