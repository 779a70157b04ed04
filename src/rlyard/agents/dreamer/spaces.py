"""Which observations the world model gets, and in what form. Stored with a policy."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
from gymnasium import Space, spaces
from PIL import Image
from pydantic import Field

from rlyard.agents.dreamer.config import DreamerConfig, EncoderConfig
from rlyard.learning.scaling import Actions, Columns
from rlyard.learning.spaces import check_bounded
from rlyard.system.errors import UnsupportedSpaceError, UserError, suggestion
from rlyard.system.settings import Settings
from rlyard.tasks.interface import Context, Part

# What the replay holds beside the observations.
STEP_KEYS = ("action", "reward", "is_first", "is_last", "is_terminal", "is_unseen")


def _is_image(space: Space) -> bool:
    """Return whether the space is (height, width, channels), or bytes of (height, width)."""
    rank = len(space.shape or ()) if isinstance(space, spaces.Box) else 0
    return rank == 3 or (rank == 2 and space.dtype == np.uint8)


def _channels(image: Space) -> int:
    return math.prod((image.shape or ())[2:])


def _vector_shape(space: Space) -> tuple[int, ...]:
    return (int(space.n),) if isinstance(space, spaces.Discrete) else space.shape or ()


def _by_key(space: Space) -> dict[str, Space]:
    if isinstance(space, spaces.Dict):
        return dict(space.spaces)
    return {"image" if _is_image(space) else "vector": space}


def _has_images(context: Context) -> bool:
    return any(part.is_image for part in context.observation_parts)


def _space_of(context: Context) -> Space:
    """Return the observation space. A flat one with images becomes the `Dict` that it was."""
    if not _has_images(context):
        return context.observation_space
    return spaces.Dict([(_key_of(part), _box_of(part)) for part in context.observation_parts])


def _box_of(part: Part) -> spaces.Box:
    if part.is_image:
        return spaces.Box(0, 255, part.shape, np.uint8)
    return spaces.Box(-np.inf, np.inf, part.shape)


def _key_of(part: Part) -> str:
    name = re.sub(r"\W", "_", part.name)
    return f"observed_{name}" if name in STEP_KEYS else name


def image_shapes(context: Context) -> list[tuple[int, ...]]:
    """Return the shape of each image that an environment gives."""
    return [space.shape or () for space in _by_key(_space_of(context)).values() if _is_image(space)]


def _wants(network: EncoderConfig, key: str, image: bool) -> bool:
    pattern = network.cnn_keys if image else network.mlp_keys
    return not key.startswith("log_") and re.match(pattern, key) is not None


class Observations(Settings):
    """Describes the observations that the world model gets, by key."""

    vectors: dict[str, Columns]
    images: dict[str, tuple[int, int, int]]  # The shape after resizing.
    choices: dict[str, tuple[int, int]]  # For a Discrete one, which is one-hot: first, how many.
    parts: dict[str, Part] = Field(default_factory=dict)  # Where each is, in a flat observation.
    replayed: Columns | None = None  # The columns of the one vector that are not predicted.

    @classmethod
    def of(cls, context: Context, config: DreamerConfig) -> Observations:
        vectors, images, choices = {}, {}, {}
        for key, space in _by_key(_space_of(context)).items():
            image, shape = _is_image(space), _vector_shape(space)
            if not (_wants(config.encoder, key, image) or _wants(config.decoder, key, image)):
                continue
            if key in STEP_KEYS:
                raise UnsupportedSpaceError(f"Rename the observation {key}: the replay uses it.")
            if image:
                if shape[0] <= 4 < _channels(space):
                    raise UnsupportedSpaceError(
                        f"The image {key} has shape {shape}. Put its channels last."
                    )
                images[key] = (*config.render_size, _channels(space))
                continue
            if isinstance(space, spaces.Discrete):
                choices[key] = (int(space.start), int(space.n))
            elif not isinstance(space, spaces.Box | spaces.MultiBinary) or len(shape) > 3:
                raise UnsupportedSpaceError(
                    f"Dreamer can't read the observation {space} ({key!r}). It takes a Box of "
                    "up to three axes, Discrete, MultiBinary, or one Dict of those. Flatten it, "
                    "or leave it out of encoder.mlp_keys and decoder.mlp_keys."
                )
            vectors[key] = Columns.choose(
                shape, context.observation_names, context.periods, config.observations
            )
        parts = {_key_of(part): part for part in context.observation_parts if _has_images(context)}
        replayed, names = None, context.observation_names
        seen = config.observations or names
        if predicted := [name for name in config.predicted or () if name in seen]:
            choose = partial(Columns.choose, (len(names),), names, context.periods)
            others = [name for name in seen if name not in predicted]
            vectors, replayed = {"vector": choose(predicted)}, choose(others) if others else None
        if unknown := [name for name in config.predicted or () if name not in names]:
            hint = suggestion(unknown[0], names) if names else "Set predicted to null."
            raise UserError(f"predicted: the data has no observation {unknown[0]}. {hint}")
        result = cls(
            vectors=vectors, images=images, choices=choices, parts=parts, replayed=replayed
        )
        if not any(result.keys_for(config.encoder)):
            keys = ", ".join(_by_key(_space_of(context)))
            raise UserError(f"encoder.mlp_keys and encoder.cnn_keys match no observation: {keys}.")
        return result

    def fits(self, context: Context) -> bool:
        """Return whether an environment gives these observations. Its images may have any size."""
        if self.parts:
            return tuple(self.parts.values()) == context.observation_parts
        given = _by_key(context.observation_space)
        if not isinstance(context.observation_space, spaces.Dict):
            given = dict.fromkeys([*self.vectors, *self.images][:1], context.observation_space)
        if not {*self.vectors, *self.images} <= set(given):
            return False
        return all(
            columns.suits(_vector_shape(given[key]), context.observation_names)
            for key, columns in self.vectors.items()
        ) and all(
            _is_image(given[key]) and _channels(given[key]) == shape[-1]
            for key, shape in self.images.items()
        )

    def keys_for(self, network: EncoderConfig) -> tuple[list[str], list[str]]:
        """Return the keys of the vectors and the images that the encoder or the decoder handles."""
        return (
            [key for key in self.vectors if _wants(network, key, False)],
            [key for key in self.images if _wants(network, key, True)],
        )

    def prepare(self, observations: Any) -> dict[str, np.ndarray]:
        """Convert a batch to the form that the replay keeps: flat vectors, and resized images."""
        if self.parts:
            flat, observations = np.asarray(observations), {}
            for key, (_, start, shape, is_image) in self.parts.items():
                own = flat[:, start : start + math.prod(shape)].reshape(-1, *shape)
                observations[key] = own.astype(np.uint8 if is_image else np.float32)
        elif not isinstance(observations, Mapping):
            observations = dict.fromkeys([*self.vectors, *self.images], observations)
        prepared = {}
        for key, columns in self.vectors.items():
            values = np.asarray(observations[key])
            if key in self.choices:
                first, count = self.choices[key]
                values = values.reshape(-1, 1) == np.arange(first, first + count)
            elif values.dtype == np.uint8:  # Bytes are scaled as an image's are.
                values = values / 255 - 0.5
            size = math.prod(columns.observation_shape)
            prepared[key] = values.astype(np.float32).reshape(-1, size)
        for key, shape in self.images.items():
            prepared[key] = np.stack([resize(image, shape[:2]) for image in observations[key]])
        for key, values in prepared.items():
            if values.dtype.kind == "f" and not np.isfinite(values).all():
                raise UserError(f"The observation {key} holds a value that is not finite.")
        return prepared


def resize(image: np.ndarray, size: tuple[int, ...]) -> np.ndarray:
    """Resize a (height, width, channels) image. Shrinking averages, to keep thin objects."""
    image = np.atleast_3d(image if image.dtype == np.uint8 else image.astype(np.float32))
    if image.shape[:2] == size:
        return image
    planes = (Image.fromarray(plane) for plane in np.moveaxis(image, -1, 0))
    resized = (plane.resize((size[1], size[0]), Image.Resampling.BOX) for plane in planes)
    return np.dstack([np.asarray(plane) for plane in resized])


def describe_actions(space: Space, config: DreamerConfig) -> Actions:
    actions = Actions.in_space(space)
    check_bounded(Context(space, space), "Dreamer")
    if config.actor.dist == ("trunc_normal" if actions.action_choices else "onehot"):
        raise UserError(f"actor.dist {config.actor.dist} doesn't suit {space}. Set it to auto.")
    return actions
