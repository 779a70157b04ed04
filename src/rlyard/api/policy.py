"""`rlyard.load_policy`, and the policy that it and `rlyard.train` return."""

from __future__ import annotations

import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from rlyard.agents.loading import policy_from
from rlyard.agents.registry import OWN
from rlyard.agents.stored_spaces import SPACES, Spaces
from rlyard.api.isolation import keeping_random_state
from rlyard.learning.policy_folders import CONFIG, read_policy_config
from rlyard.learning.starting import EXPERIENCE, Experience
from rlyard.system.errors import DamagedFileError, UserError
from rlyard.tasks import interface
from rlyard.tasks.interface import Context
from rlyard.tasks.logs.choices import ValuedPolicy

if TYPE_CHECKING:
    from rlyard.agents.own import Learner
    from rlyard.api.starting import Player
    from rlyard.learning.diagnosis.findings import Finding


def load_policy(
    path: str | os.PathLike[str], device: str = "cpu", *, learner: type[Learner] | str | None = None
) -> Policy:
    """Open a policy's folder: one from `policy.save`, or from a workspace's `models/`.

    Args:
        path: The folder, which holds `config.json`.
        device: Where the networks compute: `cpu`, `cuda` or `auto`.
        learner: For an algorithm of your own, its class or `module:Class`. It is needed only if
            the class that the folder names is neither known to this program nor in a module of
            the current folder or workspace. A folder holds no code.

    Raises:
        UserError: The folder holds no policy, or a damaged one.

    Example:
        >>> policy = rlyard.load_policy("models/CartPole-v1/ppo/seed-0")
    """
    folder, config = Path(path), read_policy_config(path)
    is_own = config.get("algorithm") == OWN
    if learner is not None and not is_own:
        raise UserError(f"{path} is a {config.get('algorithm')} policy, so it takes no learner.")
    if is_own:
        from rlyard.agents import own  # Here, since it imports all that a learner trains with.

        if learner := learner or own.imported_class(str(config.get("learner"))):
            config["learner"] = own.offer_class(learner)
    with keeping_random_state():
        controller = policy_from(folder, config, device)
    write: Callable[[Path], None] = partial(_save_controller, controller)
    if is_own:
        stored = {"reference": config["learner"], "weights": own.read_weights(folder)}
        stored |= {key: config[key] for key in ("settings", "conditions")}
        write = partial(own.save_policy, **stored)
    try:
        spaces = Spaces.from_json(config[SPACES]) if SPACES in config else None
    except (LookupError, TypeError, ValueError, AssertionError) as error:
        raise DamagedFileError(folder / CONFIG, repr(error)) from None
    return Policy(controller, config, spaces, write)


def _save_controller(controller: Any, folder: Path) -> None:
    inner: Any = controller.policy if isinstance(controller, ValuedPolicy) else controller
    inner.save(folder)


@dataclass(frozen=True)
class _Play:
    """This holds what `predict` remembers between its calls."""

    env: Any = None  # The environment that the latest `reset` was given, if any.
    context: Context | None = None  # The context that it was given, if any.
    seed: int = 0
    player: Player | None = None  # None until an episode's first observation.


class Policy:
    """A trained policy of any algorithm.

    `reset` and `predict` play an environment, one observation at a time. `reset(context)` and `act`
    play a batch. Any other attribute, such as `conditions` or the Decision Transformer's
    `target_return`, is that of the algorithm's own policy, and can be set too.

    Example:
        >>> observation, info = env.reset()
        >>> policy.reset()
        >>> reward, is_over = None, False
        >>> while not is_over:
        ...     action = policy.predict(observation, reward)
        ...     observation, reward, terminated, truncated, info = env.step(action)
        ...     is_over = terminated or truncated
    """

    _controller: interface.Policy
    _config: dict[str, Any]
    _spaces: Spaces | None
    _write: Callable[[Path], None]
    _play: _Play

    def __init__(
        self,
        controller: interface.Policy,
        config: dict[str, Any],
        spaces: Spaces | None,
        write: Callable[[Path], None],
    ) -> None:
        vars(self).update(_controller=controller, _config=config, _spaces=spaces, _write=write)
        self._play = _Play()

    @property
    def findings(self) -> tuple[Finding, ...]:
        """Return what went wrong in the `rlyard.train` that made it. A loaded policy has none.

        Each has the name of its `check`, the `problem` in words, and the `settings` to try.
        """
        return vars(self).get("_findings", ())

    def reset(self, context: Any = None, *, seed: int = 0) -> None:
        """Forget the last episode. Call this whenever the environment is reset.

        Args:
            context: Usually nothing. Give the environment if its mask comes from an
                `action_masks()` method, or if `predict` asks for it. It is remembered for later
                episodes. Give a `Context` to play a batch with `act`.
            seed: The seed of the policy's own random draws, such as Dreamer's latent states.
        """
        if isinstance(context, Context):
            self._controller.reset(context)
            self._play = _Play(self._play.env, context, seed)
        else:
            self._play = _Play(self._play.env if context is None else context, seed=seed)

    def predict(self, observation: Any, reward: Any = None, *, mask: Any = None) -> Any:
        """Return the action for one observation, as the environment's `step` takes it.

        Args:
            observation: What the environment's `reset` or `step` gave, in its own space. For a
                PettingZoo environment, the observation, action and mask are dicts by agent.
            reward: The reward of the last action. It is ignored at an episode's first step. Only
                the Decision Transformer, and perhaps an algorithm of your own, needs it.
            mask: The allowed actions, such as `info["action_mask"]`. A mask within the observation
                is obeyed without this.

        Raises:
            UserError: The observation doesn't fit, or the policy needs a reward that is missing.
        """
        play = self._play
        if play.player is None:
            from rlyard.api.starting import start_episode  # Here, so that loading stays quick.

            stored = self._controller, self._config, self._spaces
            player = start_episode(*stored, observation, play.context or play.env, play.seed)
            self._play = replace(play, player=player)
            return player.predict(observation, reward, mask)
        return play.player.predict(observation, reward, mask)

    def act(self, observations: np.ndarray, *rewards: Any, **named: Any) -> np.ndarray:
        """Return an action for each row of a batch, after `reset(context)`.

        The observations and actions are flat, as the context describes them. The second argument,
        `rewards`, has the reward of each row's last action, and zeros at the start.
        """
        context = self._play.context
        if context is None:
            raise UserError(
                "act plays a batch, after reset(context). For one observation, call predict."
            )
        if context.batch_size > 1 or np.shape(observations) != context.observation_space.shape:
            return self._controller.act(observations, *rewards, **named)
        # One observation without its batch axis, as `FlatSpaces` gives it.
        given = [np.reshape(each, 1) for each in (*rewards, *named.values())]
        actions = self._controller.act(np.asarray(observations)[None], *given)
        space = context.action_space
        return np.reshape(actions, space.shape or ()).astype(space.dtype)[()]

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the policy to a folder, which must be new, empty or another policy's.

        `rlyard.load_policy`, `rlyard export` and a workspace's `evaluate.controllers` all take it.
        """
        self._write(Path(path))
        if self._spaces:
            self._spaces.add_to_policy(Path(path))
        if EXPERIENCE in self._config:
            Experience.of(self._config).add_to_policy(Path(path))

    def __getattr__(self, name: str) -> Any:
        if "_controller" not in vars(self):  # A copy that is still being built.
            raise AttributeError(name)
        return getattr(self._controller, name)

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "_play":
            vars(self)[name] = value
        else:
            setattr(self._controller, name, value)

    def __repr__(self) -> str:
        algorithm = self._config.get("learner") or self._config["algorithm"]
        task = (self._config.get("conditions") or {}).get("task")
        return f"<rlyard policy: {algorithm}{f' on {task}' if task else ''}>"
