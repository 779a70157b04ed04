"""Playing each subject of a film. Players are loaded late, so a broken renderer shows at once."""

from __future__ import annotations

import pkgutil
from collections.abc import Iterator
from contextlib import closing
from functools import partial
from typing import Any

from rlyard.evaluation.films.job import FilmJob, Match, Solo, TeamPlay
from rlyard.learning.policy_folders import read_policy_config
from rlyard.system.errors import UserError
from rlyard.system.seeding import seed_global_generators, stream
from rlyard.tasks.camera import Camera
from rlyard.tasks.filming import Moment, moments_of
from rlyard.tasks.interface import FIRST_SEEDS, Policy

RANDOM, SCRIPTED = "random", "scripted"


def moments(job: FilmJob) -> Iterator[Moment]:
    """Play the job's episode on a new environment, with new players."""
    seed_global_generators(0, "evaluate", job.split)
    subject, seed = job.subject, FIRST_SEEDS[job.split] + job.episode
    if isinstance(subject, Solo):
        return _solo(subject, job.split, job.episode)
    return _team(subject, seed) if isinstance(subject, TeamPlay) else _match(subject, seed)


def _solo(subject: Solo, split: str, episode: int) -> Iterator[Moment]:
    from rlyard.tasks.loading import load_task

    def make() -> Policy:
        from rlyard.agents.loading import can_play, make_policy

        if not can_play(subject.policy, scene.env.context):
            raise UserError(f"{subject.policy} needs observations that this task lacks.")
        return make_policy(subject.policy)

    scene = load_task(subject.prepared).make_scene(split)
    with closing(scene.env):
        yield from moments_of(scene, make, episode)


def _team(subject: TeamPlay, seed: int) -> Iterator[Moment]:
    from rlyard.agents.marl.cross_play_agents import load_acts
    from rlyard.tasks.gymnasium.rendering import mujoco_rendering
    from rlyard.tasks.parallel import ParallelTeam, environment_factory, new_environment
    from rlyard.tasks.teams import is_over, random_actions, team_steps

    @mujoco_rendering()
    def make(**arguments: Any) -> Any:
        return new_environment(partial(environment_factory(name), **arguments), name)

    name, is_random = subject.environment, subject.policy == RANDOM
    model = {} if is_random else read_policy_config(subject.policy)["model"]
    camera, limit = Camera(make, name), model.get("time_limit", subject.time_limit)
    with closing(ParallelTeam(camera.env, model.get("algorithm") != "ippo", limit)) as team:
        team.reset(seed)
        yield Moment(camera.draw, 0.0, False, camera.steps_per_second)
        acts = (
            [random_actions(role, stream(seed, "random actions")) for role in team.roles]
            if is_random
            else load_acts(subject.policy, team.roles)
        )
        agents = sum(len(role.agents) for role in team.roles)
        for seen in team_steps(team, acts, seed):
            mean = sum(float(each.rewards.sum()) for each in seen) / agents  # As it is ranked.
            yield Moment(camera.draw, mean, is_over(seen), camera.steps_per_second)


def _match(subject: Match, seed: int) -> Iterator[Moment]:
    def player(side: str, name: str) -> Any:
        if name == SCRIPTED:
            return pkgutil.resolve_name(subject.scripted_players)[side]
        if name == RANDOM:
            return None
        from rlyard.agents.marl.tf.players import load_player

        return load_player(name, "cpu")

    players = {side: player(side, name) for side, name in subject.players.items()}
    return pkgutil.resolve_name(subject.function)(subject.game, players, seed)
