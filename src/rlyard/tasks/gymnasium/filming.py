"""A Gymnasium task as a scene to film."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from rlyard.tasks.camera import Camera
from rlyard.tasks.filming import Scene
from rlyard.tasks.gymnasium.env import GymBatch


def scene_of(make: Callable[..., Any], name: str, action_repeat: int, **options: Any) -> Scene:
    """Return a scene of one copy that `make` makes. `options` are for its `GymBatch`."""
    camera = Camera(make, name)
    env = GymBatch(lambda: camera.env, name=name, **options)
    return Scene(env, camera.draw, camera.steps_per_second / action_repeat)
