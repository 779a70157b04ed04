"""One-line messages for the mistakes that commonly make an environment raise an exception."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager

from gymnasium.error import DependencyNotInstalled

from rlyard.system.errors import UserError

OLD_INTERFACE = (
    "doesn't follow Gymnasium's interface, which differs from old Gym's. Its reset must take seed "
    "and options and return (observation, info), and its step must return (observation, reward, "
    "terminated, truncated, info)."
)
_OLD_INTERFACE_ERRORS = re.compile(
    r"not enough values to unpack \(expected 5, got 4\)"
    r"|reset\(\) got an unexpected keyword argument '(seed|options)'"
)
# What MuJoCo, dm-control, Gymnasium and PyOpenGL each say when nothing can draw.
_RENDERER_ERRORS = re.compile(
    r"MUJOCO_GL|gladLoadGL|OpenGL (platform library|rendering backend|backend|library)"
    r"|EGL (library|device display)|Failed to (create|initialize) .*(GLFW|OSMesa)"
)


def explanation(name: str, error: Exception) -> UserError | None:
    """Return the message for an error that the environment `name` raised, if it is a known one."""
    if not isinstance(error, UserError) and _RENDERER_ERRORS.search(str(error)):
        return UserError(f"{name} can't draw its frames. {_renderer_remedy(error)}")
    if isinstance(error, ImportError | DependencyNotInstalled):
        cause = " ".join(str(error).split()).rstrip(".")
        return UserError(f"{name} needs a package that is not installed: {cause}.")
    if isinstance(error, TypeError | ValueError) and _OLD_INTERFACE_ERRORS.search(str(error)):
        return UserError(f"{name} {OLD_INTERFACE}")
    return None


def _renderer_remedy(error: Exception) -> str:
    install = "install OSMesa (on Debian or Ubuntu: apt-get install libosmesa6)"
    if (renderer := os.environ.get("MUJOCO_GL")) == "disable":
        return f"MuJoCo has no renderer, so {install}, and leave MUJOCO_GL unset."
    cause = " ".join(str(error).split()).rstrip(".")
    return (
        f"MuJoCo's renderer ({renderer or 'glfw'}) failed: {cause}. Without a screen, {install}, "
        "and set MUJOCO_GL=osmesa before MuJoCo is imported."
    )


@contextmanager
def explaining_errors(name: str) -> Iterator[None]:
    """Turn a missing package or renderer, or old Gym's interface, into a `UserError`."""
    try:
        yield
    except Exception as error:
        if known := explanation(name, error):
            raise known from None
        raise
