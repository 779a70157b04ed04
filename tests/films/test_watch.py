"""`rlyard watch`, and the film of a run's chosen controller."""

import json
import os
import shutil
import sys
from pathlib import Path
from unittest import mock

import film_toys
import numpy as np
import pytest
from in_process import run_command, run_stages
from PIL import Image, ImageSequence

import rlyard
from rlyard.cli.watching.jobs import film_job
from rlyard.cli.watching.request import Request
from rlyard.evaluation.films import job, shooting
from rlyard.evaluation.films.job import FilmJob, Limits, make_film
from rlyard.pipeline.params.file import ParamsEdit
from rlyard.pipeline.workspace import create_workspace
from rlyard.system.errors import UserError
from rlyard.system.films.encoding import caption_of
from rlyard.system.films.reel import short
from rlyard.system.local_ray import local_ray


@pytest.fixture(autouse=True)
def toys_can_be_imported(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(film_toys.__file__).parent), prepend=os.pathsep)
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    yield
    if pygame := sys.modules.get("pygame"):  # A real film has a process of its own.
        pygame.display.quit()


@pytest.fixture
def watch(tmp_path):
    """Return `rlyard watch`, which films in the test's own process, since that is quicker."""

    def run(*arguments, folder=tmp_path, code=0):
        with mock.patch.object(job, "make_film", lambda film, folder: shooting.shoot(film)):
            return run_command(folder, "watch", *arguments, code=code)

    return run


def job_for(toy, folder, **limits) -> FilmJob:
    request = Request("film_toys:Right", f"film_toys:{toy}", None, None, None, folder)
    return film_job(request, file=folder / "episode.gif", limits=Limits(**limits))[0]


def places_in(file):
    """Return where the corridor's red block is in each frame."""
    with Image.open(file) as film:
        rows = [np.asarray(each.convert("RGB"))[20] for each in ImageSequence.Iterator(film)]
    return [int(row[20::40, 1].argmin()) for row in rows]


@pytest.mark.parametrize("toy", ["Drawn", "Undeclared", "OldStyle", "Windowed"])
def test_the_film_shows_the_episode_that_is_scored(watch, tmp_path, toy):
    printed = watch("film_toys:Right", "--task", f"film_toys:{toy}", "--episode", 2)
    assert places_in(tmp_path / "episode.gif") == [*range(7)]
    scored = rlyard.evaluate(film_toys.Right(), film_toys.Blind, episodes=3)[2]
    assert f"in episode 2 of the test split: a return of {short(scored)} in 6 steps." in printed


@pytest.mark.parametrize(
    "task", ["film_toys:Printing", "film_toys:LacksPictures", "film_toys:cart_pole", "Taxi-v3"]
)
def test_text_and_pygame_give_a_moving_picture(watch, tmp_path, task, monkeypatch):
    if task == "Taxi-v3":  # Without pygame, it has only its text.
        monkeypatch.setitem(sys.modules, "pygame", None)
    watch("film_toys:Right", "--task", task, "--to", "new/a.gif")
    with Image.open(tmp_path / "new/a.gif") as film:
        above_strip = {
            np.asarray(e.convert("RGB"))[:-24].tobytes() for e in ImageSequence.Iterator(film)
        }
    assert len(above_strip) > 1


def test_a_team_and_the_game_are_filmed(watch, tmp_path):
    assert "a mean return of" in watch("random", "--task", "film_toys:Pair")
    assert len(places_in(tmp_path / "episode.gif")) == 7
    assert "red_random against blue_scripted" in watch("blue_scripted", "--against", "red_random")


def test_a_folder_is_filmed_on_the_task_and_wrappers_that_it_was_trained_with(watch, tmp_path):
    wrappers = [{"FrameStackObservation": {"stack_size": 2}}]
    env = rlyard.make_env(
        "CartPole-v1", wrappers=wrappers, episodes={"train": 1, "validation": 1, "test": 1}
    )
    policy = rlyard.train("bc", env, updates=2, width=4, collect={"episodes": 2}, progress=False)
    policy.save(tmp_path / "mine")
    assert f"a return of {short(rlyard.evaluate(policy, env)[0])} in" in watch("mine")
    assert "other observations" in watch("mine", "--task", "film_toys:Drawn", code=2)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("random --task film_toys:Blind", "has no render method"),
        ("random --task film_toys:Silent", "gave no picture and no text"),
        ("random --task district", "The task district draws nothing"),
        ("random --task CartPol-v1", "is not a Gymnasium environment"),
        ("random", "Give --task"),
        ("ppo --task CartPole-v1", "ppo has not been trained"),
        ("randon --task CartPole-v1", "Did you mean random?"),
        ("no/such", "not a policy's folder"),
        ("models:/a@b", "nothing has been registered"),
        ("greedy_rule --task film_toys:Drawn", "greedy_rule needs observations"),
        ("film_toys:Right --task film_toys:Pair", "has several agents"),
        ("red_random --against red_scripted", "both play red"),
        ("random --task CartPole-v1 --split all", "should be train, validation or test"),
    ],
)
def test_watch_says_why_there_is_no_film(watch, tmp_path, arguments, message):
    assert message in watch(*arguments.split(), code=2)
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("toy", "message"),
    [
        ("Raising", r"film_toys.py, line \d+, in render, raised ZeroDivisionError"),
        ("Hanging", "took more than 1 seconds"),
    ],
)
def test_a_faulty_renderer_is_reported_and_leaves_the_old_film(tmp_path, toy, message):
    (file := tmp_path / "episode.gif").write_text("old")
    with pytest.raises(UserError, match=message):
        make_film(job_for(toy, tmp_path, seconds_a_step=1 if toy == "Hanging" else 60))
    assert file.read_text() == "old"


def test_a_slow_renderer_gives_the_start_of_the_episode(tmp_path):
    assert "in its first" in shooting.shoot(job_for("Slow", tmp_path, seconds=0.2))


@pytest.mark.system
@pytest.mark.parametrize("task", ["InvertedPendulum-v5", "dm_control/cartpole-balance-v0"])
def test_mujoco_is_filmed_with_no_screen_or_names_the_missing_library(tmp_path, monkeypatch, task):
    monkeypatch.delenv("DISPLAY", raising=False)
    request = Request("random", task, None, None, None, tmp_path)
    monkeypatch.setenv("MUJOCO_GL", "disable")
    film = film_job(request, file=tmp_path / "a.gif", limits=Limits(frames=3))[0]
    with pytest.raises(UserError, match="apt-get install libosmesa6"):
        make_film(film)
    monkeypatch.delenv("MUJOCO_GL")
    make_film(film)
    with Image.open(film.file) as made:
        assert made.n_frames > 1 and np.asarray(made.convert("L"))[:-24].std() > 5


def test_a_run_films_the_chosen_controller_and_survives_any_renderer(tmp_path, watch, capsys):
    create_workspace(root := tmp_path / "study")
    shutil.copy(film_toys.__file__, root / "inputs")
    toys = {name.lower(): f"film_toys:{name}" for name in ("Drawn", "Crashing", "Blind")}
    values = {
        f"{stage}.enabled": False for stage in ("train_dt", "train_world_model", "train_mbmpo")
    }
    values |= {"tasks": [*toys], "gymnasium.environments": toys, "train_marl.tasks": []}
    values |= {"gymnasium.episodes": {"train": 2, "validation": 2, "test": 2}}
    ParamsEdit(root, values | {"evaluate.controllers": {"<i>": "film_toys:Right"}}).write()
    logs, printed = run_stages(root), capsys.readouterr().out

    assert [name for name, log in logs.items() if "episode.gif" in log.artifacts] == [
        "evaluate@drawn"
    ]
    assert places_in(film := root / "results/drawn/film/episode.gif") == [*range(7)]
    assert printed.count("There is no film") == 1 and "crashed (Segmentation fault)" in printed
    page = (root / "reports/report.html").read_text()
    assert page.count("data:image/gif") == 1 and "&lt;i&gt;, in episode 0 of the test" in page
    scores = [json.loads((root / f"results/{name}/evaluation.json").read_text()) for name in toys]
    assert scores[0] == scores[1] == scores[2]

    assert caption_of(film) in watch("--task", "drawn", folder=root)
    assert "Give --task: drawn, crashing, blind" in watch("random", folder=root, code=2)


@pytest.mark.system
def test_a_team_that_goes_on_from_its_policy_is_counted_and_filmed(tmp_path, watch):
    create_workspace(root := tmp_path / "study")
    shutil.copy(film_toys.__file__, root / "inputs")
    team = {"environment": "film_toys:Pair", "iterations": 2, "environments": 2, "steps": 12}
    values = {"tasks": [], "train_marl.tasks": ["pair"], "cross_play.own_episodes": 2}
    ParamsEdit(root, values | {"train_marl.pair": team | {"width": 8}}).write()
    with local_ray():
        run_stages(root, "train_marl")
        shutil.copytree(root / "models/pair/marl/seed-0", root / "first")
        steps = json.loads((root / "first/config.json").read_text())["experience"]["env_steps"]
        ParamsEdit(root, {"train_marl.pair.starts_from": "first"}).write()
        run_stages(root)
    rows = json.loads((root / "reports/leaderboard.json").read_text())
    assert {row["env_steps"] - steps > 0 for row in rows if row["agent"] == "mappo"} == {True}
    assert caption_of(root / "results/pair/cross_play/episode.gif") in watch(folder=root)
    assert "mappo (seed 0), in episode 0" in watch("mappo", folder=root)
    assert "data:image/gif" in (root / "reports/report.html").read_text()


@pytest.mark.system
def test_a_player_from_tf_agents_is_filmed_in_its_side_environment(tmp_path):
    red = Path(film_toys.__file__).with_name("released") / "2/teams/netdefence/policy/red"
    assert "against blue_scripted" in run_command(tmp_path, "watch", red)
