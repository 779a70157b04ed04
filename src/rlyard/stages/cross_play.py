"""Play each learned player against scripted, random and other learned ones."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from rlyard.agents.marl.cross_play_agents import line_ups
from rlyard.agents.marl.params import CrossPlay, MarlOwn
from rlyard.evaluation import cross_tables
from rlyard.evaluation.films.job import FILM, IN_A_RUN, FilmJob, TeamPlay, film_if_possible
from rlyard.evaluation.leaderboard import rank
from rlyard.pipeline.stage.context import Stage
from rlyard.stages.marl_settings import (
    MARL_FOLDER,
    CrossPlaySettings,
    cross_play_folder,
    prepared_folder,
)
from rlyard.system.files import atomic_folder, write_json, write_text
from rlyard.system.side_envs import call_in_side
from rlyard.tasks.contract import read_task
from rlyard.tasks.multi_agent import caveat_of, has_renderer
from rlyard.tasks.reporting import Row

Folders = Sequence[tuple[int, str]]  # Each seed, with the folder of its players.
_NETWORKS = {"trained": "On the network of training", "unseen": "On a ring that none has seen"}


def run(stage: Stage, settings: CrossPlaySettings) -> None:
    config, output = settings.block("cross_play", CrossPlay), cross_play_folder(stage.paths.task)
    seeds = settings.params["seeds"]
    folders = [(seed, str(stage.paths.policy(MARL_FOLDER, seed))) for seed in seeds]
    with atomic_folder(output) as draft:
        if settings.scripted_players:
            _play_game(stage, settings.scripted_players, folders, config.episodes, draft)
        else:
            own = settings.block(settings.block_key, MarlOwn)
            _play_own_environment(own, folders, config.own_episodes, draft)
    stage.artifact(output)


def _play_game(
    stage: Stage, scripted_players: str, folders: Folders, episodes: int, draft: Path
) -> None:
    matches = call_in_side(
        "tf-agents",
        "rlyard.agents.marl.tf.matches:cross_play_saved",
        game=read_task(prepared_folder(stage.paths.task))["game"],
        folders=folders,
        scripted_players=scripted_players,
        episodes=episodes,
        animation=str(draft / FILM),
    )
    cells = cross_tables.cells(matches, ("network", "red", "blue"))
    cross_tables.write_cells(draft / "table.csv", cells)
    write_json(draft / "evaluation.json", cross_tables.game_records(matches))
    for network, where in _NETWORKS.items():
        if own := [cell for cell in cells if cell["network"] == network]:
            cross_tables.print_cells(own, "red", "blue", f"{where}: red's mean return")
    pooled = [cell for cell in cells if cell["seed"] == "all"]
    means = {f"{c['network']}/red_{c['red']}/blue_{c['blue']}": c["mean"] for c in pooled}
    stage.log(0, means, quiet=True)


def _play_own_environment(own: MarlOwn, folders: Folders, episodes: int, draft: Path) -> None:
    if own.backend == "rllib":
        matches = line_ups(own.environment, folders, episodes)
        caveat = caveat_of(own.environment, episodes, own.seedable)
    else:
        job = "rlyard.agents.marl.cross_play_agents:line_ups"
        matches = call_in_side(
            "tf-agents", job, environment=own.environment, folders=folders, episodes=episodes
        )
        job = "rlyard.tasks.multi_agent:caveat_of"
        caveat = call_in_side(
            "tf-agents", job, environment=own.environment, episodes=episodes, seedable=own.seedable
        )
    cells = cross_tables.cells(matches, ("learned", "agent"))
    cross_tables.write_cells(draft / "table.csv", cells)
    records = cross_tables.team_records(matches, own.algorithm)
    write_json(draft / "evaluation.json", records)
    title = "Mean returns. The agents that are not learned play at random"
    cross_tables.print_cells(cells, "learned", "agent", title)
    if caveat:
        write_text(draft / "caveat.txt", caveat)
        print(caveat)
    if own.backend != "rllib" or has_renderer(own.environment):
        _film_chosen(own, dict(folders), records, draft / FILM)


def _film_chosen(own: MarlOwn, folders: dict[int, str], records: list[Row], file: Path) -> None:
    """Film the team that is best on validation, in the first episode of test."""
    best = rank("", records, lambda agent, seed: None, lower_is_better=False)[0]["agent"]
    runs = [each for each in records if (each["agent"], each["split"]) == (best, "validation")]
    seed = max(runs, key=lambda run: run["score"])["seed"]
    policy, title = (best, best) if seed is None else (folders[seed], f"{best} (seed {seed})")
    team = TeamPlay(environment=own.environment, policy=policy, time_limit=own.time_limit)
    side = None if own.backend == "rllib" else "tf-agents"
    film_if_possible(
        FilmJob(subject=team, title=title, file=file, limits=IN_A_RUN, side_environment=side)
    )
