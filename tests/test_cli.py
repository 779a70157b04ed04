import errno
import json
import sys

import numpy as np
import pytest
from commands import call
from made_up import edit_json, read_csv, write_csv
from toys import match_data

from rlyard.agents.rules.simple import RandomActions
from rlyard.cli import main
from rlyard.data.storage import save_dataset
from rlyard.pipeline.workspace import create_workspace
from rlyard.system.errors import exit_on_user_error
from rlyard.tasks.district.action_files import write_actions
from rlyard.tasks.district.env import DistrictEnv
from rlyard.tasks.rollout import play


@pytest.fixture
def rlyard(monkeypatch, capsys, tmp_path):
    """Runs the command in this process. Gives its output, or with `code` its error."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments, code=0):
        monkeypatch.setattr(sys, "argv", ["rlyard", *map(str, arguments)])
        with pytest.raises(SystemExit) as end:
            main()
        printed = capsys.readouterr()
        assert end.value.code == code, printed.err
        return printed.err if code else printed.out

    return run


@pytest.mark.parametrize("engine", ["fast", "citylearn"])
def test_simulate_scores_a_file_of_actions_with_its_columns_in_any_order(
    rlyard, tmp_path, schema, engine
):
    env, file = DistrictEnv(schema), tmp_path / "actions.csv"
    outcome = play(env, RandomActions())
    write_actions(file, outcome.actions, env)
    header, rows = read_csv(file)
    write_csv(file, ["step", *header[::-1]], [[i, *row[::-1]] for i, row in enumerate(rows)])
    result = json.loads(rlyard("simulate", schema, "--actions", file, "--engine", engine, "--json"))
    expected = outcome.results[0] | {"rules": "challenge-2022", "engine": engine}
    assert result == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize(
    ("shape", "value", "message"),
    [
        ((10, 3), 0, "has 10 rows of actions, but needs 95"),
        ((95, 2), 0, "needs one column named Building_3"),
        ((95, 3), 3.2, "column 'Building_1', row 2: 3.2 is outside -1 to 1"),
    ],
)
def test_a_wrong_file_of_actions_is_refused(rlyard, tmp_path, schema, shape, value, message):
    header = [f"Building_{number + 1}" for number in range(shape[1])]
    write_csv(tmp_path / "actions.csv", header, np.full(shape, value).tolist())
    assert message in rlyard("simulate", schema, "--actions", "actions.csv", code=2)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("run", "not in a workspace"),
        ("init district", "not empty"),
        ("init new --preset tinny", "Did you mean tiny"),
        ("simulate district", "Give one of"),
        ("simulate district --policy dt", "comes from `rlyard run`"),
        ("export dt", "no policy that was trained here"),
        ("data info nowhere", "found no file there"),
        ("simulate nowhere --policy random", "neither a file nor"),
    ],
)
def test_a_mistake_gets_one_line_and_exit_code_2(rlyard, schema, arguments, message):
    (line,) = rlyard(*arguments.split(), code=2).splitlines()
    assert message in line


@pytest.mark.parametrize("mistake", [["-S", "train_dt.widht=8"], ["trian_dt"]])
def test_a_refused_run_leaves_params_as_they_were(rlyard, tmp_path, monkeypatch, mistake):
    create_workspace(tmp_path / "new")
    monkeypatch.chdir(tmp_path / "new")
    before = (tmp_path / "new/params.yaml").read_text()
    assert "Did you mean" in rlyard("run", "--preset", "tiny", *mistake, code=2)
    assert (tmp_path / "new/params.yaml").read_text() == before


def test_data_goes_round_through_export_and_import_and_nothing_is_overwritten(rlyard, tmp_path):
    save_dataset(data := match_data(episodes=9), "first")
    rlyard("data", "export", "first", "--to", "log.pkl")
    assert "9 episodes, 54 steps" in rlyard(
        "data", "import", "log.pkl", "--to", "second", "--env", "toys:Match"
    )
    summary = json.loads(rlyard("data", "info", "second", "--json"))
    returns = [each.rewards.sum() for each in data.episodes]
    assert (summary["mean_return"], summary["max_return"]) == (np.mean(returns), max(returns))
    assert sum(summary["histogram"]["counts"]) == summary["episodes"] == 9

    edit_json(tmp_path / "first/data/metadata.json", lambda stored: stored.pop("rlyard"))
    assert "did not write" in rlyard("data", "import", "log.pkl", "--to", "first", code=2)
    assert "would overwrite" in rlyard("data", "export", "log.pkl", "--to", "log.pkl", code=2)


def test_help_imports_nothing_heavy(tmp_path):
    printed = call(tmp_path, "python", "-X", "importtime", "-m", "rlyard", "--help")
    imported = {line.rpartition("|")[2].strip() for line in printed.splitlines()}
    assert "simulate" in printed and "typer" in imported
    assert not {"numpy", "torch", "dvc", "mlflow", "prefect"} & imported


def test_settings_print_the_old_values_and_each_earlier_file_is_kept(rlyard, tmp_path):
    rlyard("init", ".")
    (tmp_path / "dvc.yaml").write_text("stages: {}")  # So that there is nothing to run.
    file = tmp_path / "params.yaml"
    file.write_text(mine := file.read_text().replace("width: 64", "width: 24"))
    printed = rlyard("run", "--preset", "tiny")
    assert "Wrote train_dt.width: 16 to params.yaml (was 24)" in printed
    tiny, kept = file.read_text(), [printed]
    kept.append(rlyard("run", "-S", "train_apg.learning_rate=0.1"))
    assert "train_apg.learning_rate: 0.1 to params.yaml (was unset)" in kept[1]
    copies = [tmp_path / text.partition(" is kept as ")[2].split()[0] for text in kept]
    assert [copy.read_text() for copy in copies] == [mine, tiny]
    assert 'Wrote site.currency: "€"' in rlyard("run", "-S", "site.currency=€")


def test_a_folder_without_permission_gets_a_message(capsys):
    with pytest.raises(SystemExit, match="2"), exit_on_user_error():
        raise PermissionError(errno.EACCES, "Permission denied", "/study/.partial-7-dt.onnx")
    assert capsys.readouterr().err.startswith("error: /study: Permission denied. Change its")
