"""Fetching and checking the district's three splits, and storing them as a prepared task."""

from __future__ import annotations

import logging
from pathlib import Path

from rlyard.system.errors import UserError
from rlyard.system.files import atomic_folder, write_json
from rlyard.tasks.contract import FORMAT_VERSION, Sizes
from rlyard.tasks.district.config import DistrictConfig, split_of
from rlyard.tasks.district.env import DistrictEnv
from rlyard.tasks.district.leaks import check_splits
from rlyard.tasks.district.own_rewards.preparing import prepared_reward
from rlyard.tasks.district.splitting import read_splits
from rlyard.tasks.district.task import DistrictTask

log = logging.getLogger(__name__)


def prepare(
    config: DistrictConfig, folder: Path, task_class: type[DistrictTask] = DistrictTask
) -> Sizes:
    """Fetch and check each split, and write the task to `folder`. Returns the splits' sizes."""
    (districts, notes), sizes = read_splits(config), {}
    shapes: dict[str, tuple[list[str], int, float]] = {}
    if config.days:
        districts = {name: each.first_days(config.days) for name, each in districts.items()}
    for note in notes:
        log.warning("%s", note)
    with atomic_folder(folder, marker="task.json") as draft:
        for split, district in districts.items():
            # Opening the environment checks the equipment.
            with DistrictEnv(district, config.rules, reward="score") as env:
                names = (env.context.observation_names, env.context.action_names)
                if split == "train":
                    train_names, reward = names, prepared_reward(config.reward, districts, env)
                _check_timetables(split, env, config)
                if not any(env.scorer.idle):
                    raise UserError(f"{district.path}: the {split} split has nothing to score.")
            if names != train_names:
                raise UserError(
                    f"{district.path}: the {split} split must have the same observations and "
                    "actions as train, in the same order."
                )
            shape = list(district.buildings), district.rows, district.hours_per_row
            if shapes.setdefault(split_of(split), shape) != shape:
                raise UserError(
                    f"{district.path}: the sets of district.{split_of(split)} must have buildings "
                    "of the same names, and the same number of rows, of the same length."
                )
            district.write(draft / split)
            sizes[split] = {"buildings": len(district.buildings), "rows": district.rows}
        check_splits(districts, config)
        task = task_class(folder, config.rules, config.engine, reward)
        stored = {"format_version": FORMAT_VERSION, "engine": config.engine} | task.conditions
        write_json(draft / "task.json", stored)
    return sizes


def _check_timetables(split: str, env: DistrictEnv, config: DistrictConfig) -> None:
    """Refuse timetables in joined sets, and mention the cars that can't be filled."""
    stays = env.cars.stays if env.cars else ()
    if (stays or env.appliances) and split_of(split) == "train" and len(config.sets("train")) > 1:
        raise UserError(
            f"{env.district.path} has {'cars' if stays else 'appliances'}, which can't be joined "
            "with another set of district.train. Put all the training buildings in one schema."
        )
    if count := sum(stay.is_out_of_reach for stay in stays):
        log.warning(
            "%s: in %d of %d stays, the car can't reach its required charge. "
            "It then counts as short only below the charge that it can reach.",
            *(split, count, len(stays)),
        )
