"""Data that is scored on never gets into training, whatever it is called."""

import shutil

import numpy as np
import pytest
from made_up import edit_json, read_csv, write_csv, write_district
from made_up_sites import write_home
from metered import BATTERY, export, readings

from rlyard.agents.loading import make_policy
from rlyard.data.collection import record
from rlyard.data.episodes import Dataset
from rlyard.system.errors import UserError
from rlyard.tasks.district.config import DistrictConfig
from rlyard.tasks.district.sources import find_schema
from rlyard.tasks.loading import load_task, task_kinds
from rlyard.tasks.site.config import SiteConfig

LOAD, OF_2023 = "non_shiftable_load", "citylearn_challenge_2023_phase_"


@pytest.fixture
def prepare(tmp_path):
    def prepared(**values):
        kind = task_kinds()["heat" if values.get("rules") == "challenge-2023" else "district"]
        return kind.prepare("district", DistrictConfig(**values), tmp_path / "task")

    return prepared


@pytest.fixture
def splits(tmp_path):
    """Three districts of other buildings, which share their weather, prices, carbon and PV."""
    names = ("train", "validation", "test")
    schemas = [write_district(tmp_path / name, days=12, seed=n) for n, name in enumerate(names)]
    sun = column_of(schemas[0].with_name("Building_1.csv"), "solar_generation")
    for schema in schemas:
        set_column(schema.with_name("Building_2.csv"), "solar_generation", sun)
    for schema in schemas[1:]:
        for file in ("weather.csv", "carbon.csv"):
            shutil.copy(schemas[0].with_name(file), schema.parent)
    return dict(zip(names, map(str, schemas), strict=True))


def column_of(file, name):
    header, rows = read_csv(file)
    return np.array(rows, float)[:, header.index(name)]


def set_column(file, name, values):
    """Replace a column, and reverse the order of the columns."""
    header, rows = read_csv(file)
    table = np.array(rows, float)
    table[:, header.index(name)] = values
    write_csv(file, header[::-1], table[:, ::-1].tolist())


def test_other_buildings_with_the_same_weather_are_no_leak(prepare, splits):
    assert prepare(**splits)["test"] == {"buildings": 3, "rows": 288}


COPIES = {
    "whole": lambda own, copied: copied,
    "in Wh": lambda own, copied: 1000 * copied,
    "scaled and rounded": lambda own, copied: (0.8 * copied + 0.1).round(2),
    "shifted": lambda own, copied: np.roll(copied, 31),
    "days in no order": lambda own, copied: copied.reshape(-1, 24)[::-1].ravel(),
    "three days within": lambda own, copied: np.r_[own[:96], copied[48:120], own[168:]],
    "one day at the end": lambda own, copied: np.r_[own[:-24], copied[:24]],
}


@pytest.mark.parametrize("copy", COPIES)
def test_a_test_building_s_load_in_train_stops_the_run(prepare, splits, tmp_path, copy):
    file, copied = tmp_path / "train/Building_1.csv", tmp_path / "test/Building_3.csv"
    set_column(file, LOAD, COPIES[copy](column_of(file, LOAD), column_of(copied, LOAD)))
    with pytest.raises(
        UserError, match=r"district\.train: .* test split's Building_3\. .*ing_1 of"
    ):
        prepare(**splits)
    assert not (tmp_path / "task").exists()


@pytest.mark.parametrize(("earlier", "later"), [("train", "validation"), ("validation", "test")])
def test_validation_is_kept_apart_from_both_other_splits(prepare, splits, tmp_path, earlier, later):
    copy = shutil.copytree(tmp_path / later, tmp_path / "renamed")
    with pytest.raises(UserError, match=f"the {earlier} split holds data of the {later} split"):
        prepare(**splits | {earlier: [splits[earlier], str(copy)]})


def test_periods_of_one_schema_may_touch_but_not_overlap(prepare, tmp_path):
    schema = write_district(tmp_path / "district", days=12)

    def days(first, end):
        period = {
            "simulation_start_time_step": 24 * first,
            "simulation_end_time_step": 24 * end - 1,
        }
        file = schema.with_name(f"from-{first}-to-{end}.json")
        edit_json(shutil.copy(schema, file), lambda values: values.update(period))
        return str(file)

    assert (
        prepare(train=days(0, 6), validation=days(6, 9), test=days(9, 12))["train"]["rows"] == 144
    )
    with pytest.raises(UserError, match="train split holds data of the validation split"):
        prepare(train=days(0, 7), validation=days(6, 9), test=days(9, 12))
    with pytest.raises(UserError, match="train split holds data of the validation split"):
        prepare(train=days(0, 6), validation=days(5, 9), test=days(9, 12), days=6)
    assert prepare(train=days(0, 7), validation=days(6, 9), test=days(9, 12), days=3)


def test_one_meter_given_twice_is_a_leak_by_building_but_not_by_time(prepare, tmp_path):
    for name, seed, minutes in (("a", 0, 15), ("b", 1, 60), ("c", 2, 60), ("d", 0, 60)):
        export(tmp_path / "homes" / f"{name}.csv", readings(12, minutes, seed=seed))
    homes = {"data": str(tmp_path / "homes"), "meters": {"battery": BATTERY, "tariff": 0.3}}
    assert prepare(**homes)["test"]["buildings"] == 4
    with pytest.raises(UserError, match=r"district\.data: .* a has the load of d\."):
        prepare(**homes, split={"by": "building"})


def test_a_load_that_repeats_each_day_is_a_leak_only_if_all_else_is_the_same(
    prepare, splits, tmp_path
):
    day = np.random.default_rng(0).uniform(0.2, 2, 24).round(3)
    for file in tmp_path.glob("*/Building_[13].csv"):
        set_column(file, LOAD, np.tile(day, 12))
    assert prepare(**splits)
    shutil.copy(tmp_path / "test/Building_1.csv", tmp_path / "train/Building_3.csv")
    with pytest.raises(UserError, match="test split's Building_1"):
        prepare(**splits)


def test_the_whole_2022_set_holds_all_seven_test_buildings(prepare):
    names = ", ".join(f"Building_{number}" for number in range(11, 18))
    with pytest.raises(UserError, match=f"test split's {names}\\."):
        prepare(train="citylearn_challenge_2022_phase_all", days=3)


def test_only_the_2023_challenge_s_own_overlap_is_allowed(prepare, tmp_path):
    renamed = str(shutil.copytree(find_schema(f"{OF_2023}3_1"), tmp_path / "private"))
    own = {"rules": "challenge-2023", "days": 3, "test": renamed}
    own |= {
        "train": f"{OF_2023}2_local_evaluation",
        "validation": f"{OF_2023}2_online_evaluation_1",
    }
    assert prepare(**own)["test"]["buildings"] == 6
    for mistake in ({"train": f"{OF_2023}2_online_evaluation_2"}, {"validation": f"{OF_2023}3_2"}):
        with pytest.raises(UserError, match="holds data of the test split"):
            prepare(**own | mistake)


def logs_of(task, split, steps):
    context = (env := task.make_env(split)).context
    episodes = [p for each in record(env, make_policy("random")) for p in each.pieces(steps)]
    spaces = context.observation_space, context.action_space
    return Dataset(episodes, *spaces, context.observation_names)


@pytest.mark.parametrize("name", ["district", "site"])
def test_logs_of_the_days_that_are_scored_stop_the_run(name, splits, tmp_path):
    kind, folder = task_kinds()[name], tmp_path / "task"
    home = {"battery": BATTERY, "import_price": 0.3}
    home["data"] = write_home(tmp_path / "home.csv", days=32, minutes=30)
    kind.prepare(name, SiteConfig(**home) if name == "site" else DistrictConfig(**splits), folder)
    kind.fit_to_logs(logs_of(task := load_task(folder), "train", 48), None, folder)
    for split in ("validation", "test"):
        with pytest.raises(UserError, match=f"logs.{name}: episode 1 has the load of .*{split}"):
            kind.fit_to_logs(logs_of(task, split, 48), None, folder)


def test_logs_of_the_2023_challenge_s_training_set_are_allowed(prepare, tmp_path):
    sets = {"train": "2_local_evaluation", "validation": "2_online_evaluation_1", "test": "3_1"}
    prepare(rules="challenge-2023", days=5, **{key: OF_2023 + own for key, own in sets.items()})
    kind, task = task_kinds()["heat"], load_task(tmp_path / "task")
    kind.fit_to_logs(logs_of(task, "train", 120), None, tmp_path / "task")
    with pytest.raises(UserError, match="Building_4 in the test split"):
        kind.fit_to_logs(logs_of(task, "test", 120), None, tmp_path / "task")
