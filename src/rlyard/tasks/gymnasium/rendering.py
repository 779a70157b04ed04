"""Letting MuJoCo draw on a machine with no screen, and for many copies of an environment."""

from __future__ import annotations

import ctypes
import functools
import os
import sys
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np

from rlyard.system.triton_first import load_triton_first

_SIMULATORS = ("mujoco", "dm_control")
_VIEWERS = "gymnasium.envs.mujoco.mujoco_rendering"
_OSMESA_LIBRARIES = ("libOSMesa.so.8", "libOSMesa.so.6", "libOSMesa.so")
_EGL_PLATFORM_DEVICE, _MOST_EGL_DEVICES = 0x313F, 64


@contextmanager
def mujoco_rendering() -> Iterator[None]:
    """Surround code that imports or makes an environment, so that any MuJoCo in it can draw.

    MuJoCo reads its choice of renderer when it is imported, which a user's module may do. Nothing
    is loaded or set for an environment that doesn't import it.
    """
    if not sys.modules.keys().isdisjoint(_SIMULATORS):
        _prepare_renderer()
    _mend_any_viewers()
    sys.meta_path.insert(0, hook := _BeforeImport())
    try:
        yield
    finally:
        sys.meta_path.remove(hook)
        _mend_any_viewers()


class _BeforeImport:
    """This finds no module. It prepares the renderer just before MuJoCo is imported."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> None:
        if name in _SIMULATORS:
            _prepare_renderer()
        _mend_any_viewers()  # An environment's own module is imported after them.


@functools.cache
def _prepare_renderer() -> None:
    load_triton_first()
    has_screen = sys.platform != "linux" or os.environ.get("DISPLAY")
    if not (has_screen or os.environ.get("MUJOCO_GL")):
        os.environ["MUJOCO_GL"] = os.environ.get("PYOPENGL_PLATFORM") or _screenless_renderer()


def _screenless_renderer() -> str:
    """Return a value for MUJOCO_GL. OSMesa comes first, since its pixels don't depend on a GPU."""
    if any(map(_library, _OSMESA_LIBRARIES)):
        return "osmesa"
    return "egl" if _egl_starts() else "disable"


def _library(name: str) -> ctypes.CDLL | None:
    with suppress(OSError):
        return ctypes.CDLL(name)
    return None


def _egl_starts() -> bool:
    """Return whether EGL has a device that starts. PyOpenGL can't ask without settling on EGL."""
    if not (egl := _library("libEGL.so.1")):
        return False
    pointer, number = ctypes.c_void_p, ctypes.c_int
    egl.eglGetProcAddress.restype = pointer
    addresses = [
        egl.eglGetProcAddress(name) for name in (b"eglQueryDevicesEXT", b"eglGetPlatformDisplayEXT")
    ]
    if not all(addresses):
        return False
    list_devices = ctypes.CFUNCTYPE(number, number, pointer, pointer)(addresses[0])
    display_of = ctypes.CFUNCTYPE(pointer, number, pointer, pointer)(addresses[1])
    devices, count = (pointer * _MOST_EGL_DEVICES)(), number()
    list_devices(len(devices), devices, ctypes.byref(count))
    displays = (display_of(_EGL_PLATFORM_DEVICE, each, None) for each in devices[: count.value])
    return any(egl.eglInitialize(pointer(display), None, None) for display in displays)


def _mend_any_viewers() -> None:
    if viewer_class := getattr(sys.modules.get(_VIEWERS), "OffScreenViewer", None):
        _aim_cameras_alike(viewer_class)
        _keep_contexts_apart(viewer_class)


@functools.cache
def _aim_cameras_alike(viewer_class: Any) -> None:
    """Aim the free camera of each of Gymnasium's off-screen viewers at the model's initial pose.

    As they come, they aim at the first pose that they draw. `AddRenderObservation` reaches that by
    a reset with no seed, so each copy of an environment would see from another place.
    """
    construct = viewer_class.__init__

    def construct_and_aim(viewer: Any, *arguments: Any, **options: Any) -> None:
        import mujoco

        construct(viewer, *arguments, **options)
        mujoco.mj_kinematics(viewer.model, initial := mujoco.MjData(viewer.model))
        viewer.cam.lookat[:] = np.median(initial.geom_xpos, axis=0)

    viewer_class.__init__ = construct_and_aim


@functools.cache
def _keep_contexts_apart(viewer_class: Any) -> None:
    """Make each of Gymnasium's off-screen viewers draw in, and free, its own OpenGL context.

    As they come, they use whichever context is current. So closing one copy of an environment turns
    the others' frames black, and dropping it deletes their shapes and textures.
    """
    draw, make_current = viewer_class.render, viewer_class.make_context_current
    current = weakref.WeakSet[Any]()  # The context that was made current last, while it lasts.

    def make_context_current(viewer: Any) -> None:
        current.clear()
        current.add(viewer.opengl_context)
        make_current(viewer)

    def release(context: Any, resources: Any) -> None:
        current.discard(context)
        context.make_current()
        resources.free()
        context.free()
        for other in current:  # The garbage collector may have interrupted its drawing.
            other.make_current()

    def releaser(viewer: Any) -> weakref.finalize:
        if not hasattr(viewer, "release"):
            viewer.release = weakref.finalize(viewer, release, viewer.opengl_context, viewer.con)
        return viewer.release

    def render(viewer: Any, *arguments: Any, **options: Any) -> Any:
        releaser(viewer)
        viewer.make_context_current()
        return draw(viewer, *arguments, **options)

    def free(viewer: Any) -> None:
        if hasattr(viewer, "con"):  # Otherwise it found no renderer.
            releaser(viewer)()

    viewer_class.render, viewer_class.free = render, free
    viewer_class.make_context_current = make_context_current
