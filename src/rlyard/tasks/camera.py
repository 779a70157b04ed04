"""Getting pictures from a Gymnasium or PettingZoo environment, however it renders."""

from __future__ import annotations

import contextlib
import inspect
import io
import sys
from collections.abc import Callable
from typing import Any

import gymnasium

from rlyard.system.errors import UserError
from rlyard.tasks.environment_errors import explaining_errors

_BEST_FIRST = ("rgb_array", "ansi", "human")
# The `render` of these modules' classes only passes the call on, or raises.
_PASSING_ON = ("gymnasium.core", "gymnasium.wrappers", "gymnasium.vector", "pettingzoo.utils")
_PICTURES_A_SECOND, _TEXTS_A_SECOND = 10.0, 4.0  # For an environment that declares no pace.


def renderer_of(env: Any) -> Any:
    """Return the outermost layer of an environment that has a `render` of its own, or None."""
    layers = [env]
    while isinstance(layers[-1], gymnasium.Wrapper):
        layers.append(layers[-1].env)
    for layer in (*layers, env.unwrapped):
        module = getattr(getattr(layer, "render", None), "__module__", None)
        if module and not module.startswith(_PASSING_ON):
            return layer
    return None


class Camera:
    """A camera makes a copy of an environment, as `env`, and draws it.

    `make` takes `render_mode` as a keyword, or else raises. The mode is then set on the copy.
    """

    def __init__(self, make: Callable[..., Any], name: str) -> None:
        self.env, self._name = make(), name
        if renderer_of(self.env) is None:
            self.env.close()
            raise UserError(f"{name} has no render method, so there is nothing to film.")
        metadata = getattr(self.env.unwrapped, "metadata", None) or {}
        declared = metadata.get("render_modes") or metadata.get("render.modes") or _BEST_FIRST
        known = [mode for mode in _BEST_FIRST if mode in declared]
        # The user's own choice comes first, since the observations may be drawn in that mode.
        chosen = getattr(self.env.unwrapped, "render_mode", None)
        first = [] if chosen in (None, "human") else [chosen]
        self._modes = list(dict.fromkeys([*first, *known, *declared]))
        best = self._modes[0]
        usual = _PICTURES_A_SECOND if best == "rgb_array" else _TEXTS_A_SECOND
        pace = metadata.get("render_fps")
        self.steps_per_second = pace if isinstance(pace, int | float) and pace > 0 else usual
        if best not in ("human", chosen):
            with contextlib.suppress(Exception):  # The user's factory may raise anything.
                plain, self.env = self.env, make(render_mode=best)
                plain.close()
        # In the mode `human`, an environment would draw at every step.
        self._mode_in_play = None if best == "human" else best
        self._set_mode(self._mode_in_play)

    def draw(self) -> Any:
        """Return a picture or text. The first call settles on the best mode that works."""
        failures: list[Exception] = []
        for mode in self._modes:
            if failures and mode != "ansi":  # What stops pictures may crash a window.
                continue
            try:
                drawn = self._render(mode)
            except Exception as error:  # Text may work where a missing package rules out pictures.
                failures.append(error)
                continue
            if drawn is not None:
                self._modes = [mode]
                return drawn
        if failures:
            raise failures[0]
        raise UserError(f"The render method of {self._name} gave no picture and no text.")

    def _set_mode(self, mode: str | None) -> None:
        with contextlib.suppress(AttributeError):  # It may be a property.
            self.env.unwrapped.render_mode = mode

    def _render(self, mode: str) -> Any:
        """Return what `render` returns, or else what it has shown in a window or printed."""
        render = renderer_of(self.env).render
        arguments = {"mode": mode} if "mode" in inspect.signature(render).parameters else {}
        self._set_mode(mode)
        try:
            with explaining_errors(self._name), contextlib.redirect_stdout(text := io.StringIO()):
                drawn = render(**arguments)
        finally:
            self._set_mode(self._mode_in_play)
        if drawn is None or isinstance(drawn, bool):
            drawn = _window()
        return drawn if drawn is not None else text.getvalue() if text.getvalue().strip() else None


def _window() -> Any:
    """Return what pygame's or Matplotlib's window would show if there were a screen, if any."""
    if (pygame := sys.modules.get("pygame")) and (surface := pygame.display.get_surface()):
        return pygame.surfarray.array3d(surface).swapaxes(0, 1)
    if (pyplot := sys.modules.get("matplotlib.pyplot")) and pyplot.get_fignums():
        figure = pyplot.gcf()
        for number in set(pyplot.get_fignums()) - {figure.number}:
            pyplot.close(number)  # Some environments open a new figure for each frame.
        return figure
    return None
