"""Logs in CSV files, as people save them."""

import pytest

from rlyard.data.logs.config import LogsConfig
from rlyard.data.logs.importing import import_logs
from rlyard.system.errors import UserError

HEADER = "episode,obs_temp,obs_load,action,reward"
ROWS = [f"{'ab'[i // 4]},{20 + i},{100 * i},0.5,-1" for i in range(8)]
SUMS = "188,2800,4,-8"


def read(tmp_path, *lines, encoding="utf-8"):
    (file := tmp_path / "log.csv").write_text("\n".join(lines) + "\n", encoding)
    return import_logs(LogsConfig(files=[str(file)]))


def first_observations(data):
    return [each.observations[: len(each), 0].tolist() for each in data.episodes]


@pytest.mark.parametrize("padding", [0, 17_000], ids=["small", "over 32 MiB"])
def test_a_file_s_size_changes_nothing(tmp_path, padding):
    header = "episode;obs_température;action;reward;note"
    rows = [f"{'aA'[i % 2]};{i},5;0;1.200,5;{'x' * padding}" for i in range(2000)]
    data = read(tmp_path, header, *rows, ";;;;", "A;-1;0;1", encoding="cp1252")
    assert data.observation_names == ("température",)
    evens, odds = ([i + 0.5 for i in range(start, 2000, 2)] for start in (0, 1))
    assert first_observations(data) == [evens, [*odds, -1]]
    assert data.episodes[0].rewards[0] == 1200.5


def test_a_cell_far_below_settles_the_decimal_mark_and_a_fault_has_its_row(tmp_path):
    lines = ["obs;action;reward", "", *["1.250;0;0"] * 40_000]
    assert first_observations(read(tmp_path, *lines, "1;0;0,5"))[0][0] == 1250
    assert first_observations(read(tmp_path, *lines, "1;0;0.5"))[0][0] == 1.25
    with pytest.raises(UserError, match="column 'reward', row 40003: 'x' is not a finite"):
        read(tmp_path, *lines, "0.5;0;x")


@pytest.mark.parametrize("spelling", ["run\u00a01", "run  1 ", "\u200erun 1", "r\u00adun\u20091"])
def test_odd_white_space_starts_no_new_episode(tmp_path, spelling):
    lines = ["episode,obs,action,reward", "run 1,1,0,0", f"{spelling},2,0,0", "run 1,3,0,0"]
    assert first_observations(read(tmp_path, *lines)) == [[1, 2, 3]]


def test_ids_that_look_alike_stay_apart_with_a_warning(tmp_path, caplog):
    data = read(tmp_path, "episode,obs,action,reward", "a,1,0,0", "A,2,0,0", "a,3,0,0")
    assert first_observations(data) == [[1, 3], [2]]
    assert "'a' and 'A' are taken to be different ids" in caplog.text


@pytest.mark.parametrize(
    "times",
    [
        ("2024-03-01T02+01", "2024-03-01T00+01", "2024-03-01T00Z"),
        ("2024-03-01 01", "2024-02-29 23", "2024-03-01 00"),
        ("2024-03-01T00:00:00.2", "2024-03-01T00", "2024-03-01T00:00:00.1"),
    ],
)
def test_steps_may_be_times(tmp_path, times):
    rows = [f"{time},{seen},0,0" for time, seen in zip(times, (3, 1, 2), strict=True)]
    assert first_observations(read(tmp_path, "t,obs,action,reward", *rows)) == [[1, 2, 3]]
    with pytest.raises(UserError, match="row 5: 'noon' is not a time like"):
        read(tmp_path, "t,obs,action,reward", *rows, "noon,4,0,0")


@pytest.mark.parametrize(
    "foot",
    [
        *(f"{label},{SUMS}" for label in ("Total", "Grand total:", "Summe", "合計", "", "b")),
        "Average,23.5,350,0.5,-1",
        "Total,,,,-8",
        ",,2800,,-8",
    ],
)
def test_a_total_at_the_foot_is_pointed_at(tmp_path, foot):
    with pytest.raises(UserError, match="row 10 looks like a row of totals"):
        read(tmp_path, HEADER, *ROWS, foot)
    with pytest.raises(UserError, match="row 10 looks like a row of totals"):
        read(tmp_path, f"{HEADER},done", *(f"{row},false" for row in ROWS), f"{foot},")


def test_steps_that_resemble_a_total_are_kept(tmp_path):
    assert len(read(tmp_path, HEADER, *ROWS, "total,1,2,0,0", "total,3,4,0,0").episodes) == 3
    assert len(read(tmp_path, HEADER, *ROWS, "c,188,2800,0.5,-1").episodes) == 3
    assert len(read(tmp_path, HEADER, *["a,0,0,0,0"] * 9).episodes[0]) == 9


def test_a_last_step_whose_free_text_has_a_word_like_max_is_kept(tmp_path):
    rows = [f"eco,{row}" for row in ROWS[:-1]] + [f"max power,{ROWS[-1]}"]
    assert read(tmp_path, f"mode,{HEADER}", *rows).steps == len(ROWS)


def test_a_wrong_flag_is_blamed_and_not_those_above_it(tmp_path):
    with pytest.raises(UserError, match="column 'done', row 3: '' is not true or false"):
        read(tmp_path, "obs,action,reward,done", "1,0,0,false", "2,0,0,", "3,0,0,true")
