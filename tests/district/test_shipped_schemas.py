"""Every schema that ships with CityLearn 1.3.6 or in the 2.1.2 wheel, cut to its first two days."""

import json
import zipfile
from itertools import islice

import numpy as np
import pytest
from made_up import edit_json, read_csv, write_csv

from rlyard.agents.rules.simple import NoControl
from rlyard.system.errors import UserError
from rlyard.system.side_envs import side_python
from rlyard.tasks.district.coverage import beyond_release_1
from rlyard.tasks.district.env import DistrictEnv
from rlyard.tasks.district.schema import read_district, schema_files
from rlyard.tasks.district.sources import DATA_SETS, WHEEL, find_schema
from rlyard.tasks.rollout import play

ROWS = 48
RULES = ("challenge-2022", "citylearn-3")
IN_RELEASE_1 = DATA_SETS[:6]
EARLIER = [name for name in DATA_SETS if "2023" not in name]
SHIPPED = [*(("1.3.6", name) for name in IN_RELEASE_1), *(("2.1.2", name) for name in EARLIER)]


def copy_first_rows(source, target):
    """Copy a data set's first rows.

    The schema's last step keeps its offset from the files' last row, so an error there survives.
    """
    target.mkdir(parents=True)
    for file in source.iterdir():
        if file.name.endswith(".csv"):
            with file.open("rb") as lines:
                (target / file.name).write_bytes(b"".join(islice(lines, ROWS + 1)))
        elif file.name.endswith(".pth"):
            (target / file.name).write_bytes(file.read_bytes())
    schema = json.loads((source / "schema.json").read_bytes())
    rows = len((source / "weather.csv").read_bytes().splitlines()) - 1
    schema["simulation_end_time_step"] -= rows - ROWS
    (target / "schema.json").write_text(json.dumps(schema))


@pytest.fixture(scope="module")
def shipped(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shipped")
    (installed,) = side_python("citylearn-2022").parents[1].glob("lib/*/site-packages/citylearn")
    wheel = zipfile.Path(find_schema(DATA_SETS[0]).with_name(WHEEL), "citylearn/")
    for release, package in (("1.3.6", installed), ("2.1.2", wheel)):
        for source in (package / "data").iterdir():
            if (source / "schema.json").exists():
                copy_first_rows(source, folder / release / source.name)
    assert sorted(each.name for each in (folder / "1.3.6").iterdir()) == sorted(IN_RELEASE_1)
    return folder


@pytest.mark.parametrize("name", IN_RELEASE_1)
def test_release_1_s_schemas_give_the_data_of_the_wheel_s(shipped, name):
    old, new = (read_district(shipped / release / name) for release in ("1.3.6", "2.1.2"))
    assert old.rows == new.rows == ROWS
    assert beyond_release_1(old) == beyond_release_1(new) == []
    for column in ("heating_demand", "solar_generation", "outdoor_dry_bulb_temperature"):
        np.testing.assert_allclose(old.series(column), new.series(column), atol=1e-6)
    assert shipped / "1.3.6" / name / "weather.csv" in schema_files(shipped / "1.3.6" / name)


def cases():
    """Each run of the real CityLearn takes seconds, so those are system tests."""
    for release, name in SHIPPED:
        for rules in RULES:
            quick = "2022" in name or rules == RULES[0]
            yield pytest.param(release, name, rules, marks=() if quick else pytest.mark.system)


@pytest.mark.parametrize(("release", "name", "rules"), list(cases()))
def test_a_schema_without_dynamics_runs(shipped, release, name, rules):
    with DistrictEnv(shipped / release / name, rules) as env:
        assert env.engine.name == ("fast" if "2022" in name or rules == RULES[0] else "citylearn")
        assert play(env, NoControl()).results[0]["score"] == pytest.approx(1, abs=1e-5)


@pytest.mark.parametrize("rules", RULES)
def test_the_others_are_refused_for_their_dynamics(shipped, rules):
    others = [each for each in (shipped / "2.1.2").iterdir() if each.name not in EARLIER]
    assert len(others) == 9
    for folder in others:
        with pytest.raises(UserError, match="uses dynamics: LSTM models of indoor temperature"):
            DistrictEnv(folder, rules)


def test_the_others_run_under_the_2023_rules(shipped):
    for name in sorted({*DATA_SETS} - {*EARLIER}):
        with DistrictEnv(shipped / "2.1.2" / name, "challenge-2023") as env:
            assert env.engine.name == "fast"
            assert play(env, NoControl()).results[0]["discomfort"] > 0.5


def test_each_repair_is_announced(shipped, caplog):
    read_district(shipped / "1.3.6" / DATA_SETS[0])
    for note in ("root_directory", "weather.csv is used", "last row, so 47 is used"):
        assert note in caplog.text


def test_what_has_more_than_one_reading_is_not_repaired(schema):
    edit_json(schema, lambda values: values.update(simulation_end_time_step=97))
    with pytest.raises(UserError, match=r"has 96 rows .* needs 98"):
        read_district(schema)
    header, rows = read_csv(file := schema.with_name("Building_1.csv"))
    write_csv(file, header, [[*row[:-1], ""] for row in rows])  # This building has PV.
    with pytest.raises(UserError, match="column 'solar_generation', row 2"):
        read_district(schema)
