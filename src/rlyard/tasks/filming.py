"""What a kind of task supplies to be filmed, and playing an episode in front of the camera."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from rlyard.tasks.interface import BatchEnv, Policy
from rlyard.tasks.rollout import transitions


class Scene(NamedTuple):
    """A scene is an environment that can draw itself. `reset(n)` starts its split's episode n."""

    env: BatchEnv
    # This returns the present state as (height, width, 3) bytes, an image or text. It may show
    # what no controller sees, and it must change nothing.
    draw: Callable[[], Any]
    steps_per_second: float = 10.0  # The pace at which the film should show its steps.


class Moment(NamedTuple):
    """A moment is the state of an episode after its reset, or after a step."""

    draw: Callable[[], Any]  # As in a `Scene`. It holds until the next moment is asked for.
    reward: float
    is_last: bool
    steps_per_second: float


def moments_of(scene: Scene, make_policy: Callable[[], Policy], episode: int) -> Iterator[Moment]:
    """Play an episode of a scene. The policy is made only once the first moment has been drawn."""
    scene.env.reset(episode)
    yield Moment(scene.draw, 0.0, False, scene.steps_per_second)
    for each in transitions(scene.env, make_policy(), episode):
        is_last = bool((each.step.terminated | each.step.truncated).all())
        yield Moment(scene.draw, float(each.step.rewards.sum()), is_last, scene.steps_per_second)
