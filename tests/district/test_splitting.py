"""Sharing a schema's buildings among the splits."""

import pytest

from rlyard.system.errors import UserError
from rlyard.tasks.district.config import DistrictConfig
from rlyard.tasks.district.splitting import read_splits


def test_a_schema_is_split_by_building(schema):
    def names(**split):
        config = DistrictConfig(data=str(schema), split={"by": "building"} | split)
        return [list(each.buildings) for each in read_splits(config)[0].values()]

    assert names() == [["Building_1"], ["Building_2"], ["Building_3"]]
    assert names(validation="building 3", test=["Building_1"])[0] == ["Building_2"]
    with pytest.raises(UserError, match="Building_1 in both"):
        names(validation="Building_1", test="Building_1")
    with pytest.raises(UserError, match="4 days, which leaves validation fewer than 2"):
        names(by="time")
