"""Opening a prepared task of any kind."""

from __future__ import annotations

from pathlib import Path

from rlyard.system.files import read_json
from rlyard.tasks.district.task import DistrictTask
from rlyard.tasks.gymnasium_task import GymnasiumTask

Task = DistrictTask | GymnasiumTask


def load_task(folder: Path) -> Task:
    is_district = read_json(folder / "task.json").get("task") == "district"
    return DistrictTask.load(folder) if is_district else GymnasiumTask.load(folder)
