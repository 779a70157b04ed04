import zipfile

import numpy as np
import pytest
from made_up import edit_json, read_csv, write_csv, write_district, write_splits

from rlyard.system.errors import UserError
from rlyard.tasks.district import sources
from rlyard.tasks.district.config import DistrictConfig
from rlyard.tasks.district.env import DistrictEnv
from rlyard.tasks.district.preparing import prepare
from rlyard.tasks.district.schema import read_district
from rlyard.tasks.district.task import DistrictTask


def assert_same_data(one, other):
    assert one.schema["observations"] == other.schema["observations"]
    for key, table in one.tables.items():
        for name, column in table.items():
            np.testing.assert_array_equal(column, other.tables[key][name])


def test_both_spellings_give_one_district(tmp_path, schema):
    old = write_district(tmp_path / "old", old_spelling=True)
    assert "Equipment Electric Power [kWh]" in read_csv(old.with_name("Building_1.csv"))[0]
    assert "_predicted_6h" in old.read_text()
    assert_same_data(read_district(old), read_district(schema))


@pytest.mark.parametrize("old_spelling", [False, True])
def test_a_written_district_reads_back_exactly(tmp_path, schema, old_spelling):
    district = read_district(schema)
    assert_same_data(district, read_district(district.write(tmp_path / "copy", old_spelling)))


def test_a_spreadsheet_s_export_reads_like_the_clean_file(schema):
    clean, path = read_district(schema), schema.with_name("Building_1.csv")
    header, rows = read_csv(path)
    lines = ["Meter 17", "", ";".join(name.upper() for name in reversed(header))]
    lines += [";".join(reversed(row)).replace(".", ",") for row in rows] + [";;;"]
    path.write_bytes("\r\n".join(lines).encode("utf-8-sig"))
    assert_same_data(clean, read_district(schema))


@pytest.mark.parametrize(
    ("column", "cell", "message"),
    [
        ("non_shiftable_load", "NaN", "no value"),
        ("non_shiftable_load", "", "no value"),
        ("solar_generation", "inf", "not a finite number"),
        ("hour", "25", "from 0 to 24"),
    ],
)
def test_a_bad_cell_is_named_by_file_column_and_row(schema, column, cell, message):
    path = schema.with_name("Building_2.csv")
    header, rows = read_csv(path)
    rows[10][header.index(column)] = cell
    write_csv(path, header, rows)
    with pytest.raises(UserError, match=rf"Building_2.csv, column '{column}', row 12: .*{message}"):
        read_district(schema)


def test_missing_files_columns_and_rows_are_named(schema):
    path = schema.with_name("pricing.csv")
    header, rows = read_csv(path)
    write_csv(path, header, rows[:50])
    with pytest.raises(UserError, match=r"pricing.csv has 50 rows .* needs 96"):
        read_district(schema)
    write_csv(path, header[1:], [row[1:] for row in rows])
    with pytest.raises(UserError, match=r"pricing.csv: the column .*electricity_pricing"):
        read_district(schema)
    path.unlink()
    with pytest.raises(UserError, match=r"pricing.csv: no such file"):
        read_district(schema)


@pytest.mark.parametrize(
    ("attributes", "message"),
    [
        ({"capacity": -1}, "Building_1.electrical_storage.attributes.capacity is -1"),
        ({"initial_soc": 7}, "initial_soc is kWh .* at most 6.4"),
        ({"capacity_power_curve": [[1, 1], [0, 1]]}, "rising x"),
    ],
)
def test_an_impossible_battery_is_refused(schema, attributes, message):
    def change(value):
        value["buildings"]["Building_1"]["electrical_storage"]["attributes"].update(attributes)

    edit_json(schema, change)
    with pytest.raises(UserError, match=message):
        DistrictEnv(schema)


def test_a_wheel_with_another_checksum_is_refused(tmp_path, monkeypatch):
    monkeypatch.setenv("RLYARD_CACHE", str(tmp_path))
    (tmp_path / "data").mkdir()
    zipfile.ZipFile(tmp_path / "data" / sources.WHEEL, "w").close()
    with pytest.raises(UserError, match="checksum"):
        sources.find_schema("citylearn_challenge_2022_phase_1")


def test_prepare_stands_alone_and_fits_the_reward_on_train_only(tmp_path, schema):
    other, another = (str(write_district(tmp_path / str(seed), seed=seed)) for seed in (3, 4))
    splits = write_splits(tmp_path) | {"train": str(schema), "days": 2}
    sizes = prepare(DistrictConfig(**splits), tmp_path / "a")
    prepare(DistrictConfig(**splits | {"validation": other, "test": another}), tmp_path / "b")
    prepare(DistrictConfig(**splits | {"train": other}), tmp_path / "c")
    schema.with_name("Building_1.csv").unlink()
    a, b, c = (DistrictTask.load(tmp_path / name) for name in "abc")
    assert sizes["test"] == {"buildings": 3, "rows": 48}
    assert a.make_env("test").steps == 47
    assert a.reward == b.reward != c.reward


def test_prepare_refuses_splits_that_differ_in_observations(tmp_path, schema):
    other = write_district(tmp_path / "other")
    edit_json(other, lambda s: s["observations"]["month"].update(active=False))
    config = DistrictConfig(train=str(schema), validation=str(other), test=str(schema))
    with pytest.raises(UserError, match="validation split must have the same observations"):
        prepare(config, tmp_path / "prepared")
    assert not (tmp_path / "prepared").exists()
