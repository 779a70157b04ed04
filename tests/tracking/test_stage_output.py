"""The excerpt of a stage's output, and its way into a real MLflow store."""

import subprocess
import sys
from pathlib import Path

import pytest
from commands import mlflow_runs

from rlyard.system.secret_values import SecretFilter
from rlyard.tracking.journal import HELD_FOLDER, Journal, held_folder, journals_folder
from rlyard.tracking.linked_delivery import LinkingUploader
from rlyard.tracking.links import PrefectTask, mlflow_ui, take_links
from rlyard.tracking.stage_output import FIRST_LINES, LAST_LINES, LINE_LENGTH, Excerpt

TASK = PrefectTask("flow", "task", "http://127.0.0.1:4200/flow", "http://127.0.0.1:4200/task")


def excerpt_of(pieces, settings=""):
    excerpt = Excerpt([(lines := []).append], SecretFilter(settings), "toy.log")
    for piece in pieces:
        excerpt.add(piece)
    excerpt.close()
    return lines


def output_of(client, run):
    return Path(client.download_artifacts(run.info.run_id, "output.txt")).read_text()


def test_a_flood_keeps_its_first_and_last_lines():
    lines = excerpt_of(f"{number}\n" for number in range(100_000))
    assert lines[:FIRST_LINES] == [str(number) for number in range(FIRST_LINES)]
    assert lines[-LAST_LINES:] == [str(number) for number in range(99_500, 100_000)]
    assert "toy.log" in lines[FIRST_LINES] and "97,500" in lines[FIRST_LINES + 1]
    assert len(lines) == FIRST_LINES + 2 + LAST_LINES


def test_an_endless_line_is_cut_and_control_characters_go():
    lines = excerpt_of(["x" * 9000, "y" * 9000, "z\n", "\n", "  \x1b[31mred\x1b[0m\x00 100%s\n"])
    assert lines == ["x" * (LINE_LENGTH - 4) + " ...", "  red 100%s"]


def test_secrets_are_hidden_even_where_a_line_is_cut(monkeypatch):
    monkeypatch.setenv("PREFECT_API_AUTH_STRING", "me:the-servers-own")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "the-buckets-own")
    monkeypatch.setenv("METER_QUERY", "the-meters-own")
    monkeypatch.setenv("STORE", "postgresql://me:the-stores-own@db:5432/runs")
    monkeypatch.setenv("TOKENIZERS_PARALLELISM", "harmless")
    printed = ["the-servers-own the-buckets-own the-meters-own the-stores-own harmless\n"]
    printed += ["https://me:hunter22@example.org/log\n", "." * 1990 + "the-buckets-own......\n"]
    lines = excerpt_of(printed, "data: https://example.org/log?$METER_QUERY")
    assert lines[:2] == ["*** *** *** *** harmless", "https://me:***@example.org/log"]
    assert "the-" not in lines[2]


@pytest.mark.parametrize(
    ("store", "chosen", "expected"),
    [
        ("", "", "http://127.0.0.1:5000"),
        ("postgresql://me:hunter22@db/runs", "", "http://127.0.0.1:5000"),
        ("https://me:hunter22@example.org/mlflow/", "", "https://example.org/mlflow"),
        ("http://mlflow:5000", "http://127.0.0.1:5001", "http://127.0.0.1:5001"),
    ],
)
def test_a_link_has_the_address_that_a_browser_knows(monkeypatch, store, chosen, expected):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", store)
    monkeypatch.setenv("RLYARD_MLFLOW_UI", chosen)
    assert mlflow_ui() == expected


def test_a_run_gets_what_its_stage_prints_after_a_restart_and_after_its_end(tmp_path, monkeypatch):
    uploader = LinkingUploader(tmp_path)
    with held_folder(tmp_path, "train", TASK) as (folder, add_line):
        for status in ("FAILED", "FINISHED"):
            monkeypatch.setenv(HELD_FOLDER, str(folder))
            Journal(tmp_path, "train", "one", {}, {}).end(status)
            uploader.deliver()
            add_line(f"after {status}")
    uploader.deliver()
    client, runs = mlflow_runs(tmp_path)
    parent, run = sorted(runs, key=lambda run: run.info.run_name)
    assert (run.info.status, output_of(client, run)) == (
        "FINISHED",
        "after FAILED\nafter FINISHED\n",
    )
    assert TASK.task_page in run.data.tags["mlflow.note.content"]
    assert TASK.flow_page in parent.data.tags["mlflow.note.content"]
    page = f"http://127.0.0.1:5000/#/experiments/{run.info.experiment_id}/runs/{run.info.run_id}"
    page += "?workflowType=machine_learning"
    assert list(take_links(tmp_path)) == [(TASK, page)]
    assert not list(take_links(tmp_path)) and not list(journals_folder(tmp_path).iterdir())


KILLED_RUNNER = """
import os, pathlib, sys
from rlyard.tracking.journal import HELD_FOLDER, Journal, held_folder

root = pathlib.Path(sys.argv[1])
with held_folder(root, "copy", None), held_folder(root, "train", None) as (folder, add_line):
    os.environ[HELD_FOLDER] = str(folder)
    Journal(root, "train", "one", {}, {})
    add_line("last words")
    os.kill(os.getpid(), 9)
"""


def test_the_output_outlives_a_killed_runner_and_a_store_that_refuses_it(tmp_path):
    assert subprocess.run([sys.executable, "-c", KILLED_RUNNER, tmp_path]).returncode == -9
    uploader = LinkingUploader(tmp_path)
    (in_the_way := tmp_path / "mlruns/artifacts").touch()
    with pytest.raises(OSError):
        uploader.deliver()
    in_the_way.unlink()
    uploader.deliver()
    client, runs = mlflow_runs(tmp_path)
    (run,) = [run for run in runs if run.info.run_name == "train"]
    assert (run.info.status, output_of(client, run)) == ("KILLED", "last words\n")
    assert not list(journals_folder(tmp_path).iterdir())
