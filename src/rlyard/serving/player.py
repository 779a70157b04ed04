"""Answering a model's requests, each of which is one step of some caller's episode."""

from __future__ import annotations

import pkgutil
import threading
import warnings
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from gymnasium.spaces import Discrete

from rlyard.agents.loading import policy_from
from rlyard.agents.registry import OWN
from rlyard.api.episodes import MissingRewards
from rlyard.api.isolation import keeping_random_state
from rlyard.learning.policy_folders import read_policy_config
from rlyard.serving import states
from rlyard.serving.description import CARRIED_IN, FORMAT_VERSION, Description, Start
from rlyard.serving.inputs import Inputs
from rlyard.serving.memory import attribute_hashes, read_memory, restore_memory, undeclared_policies
from rlyard.system.errors import UserError, suggestion
from rlyard.system.files import read_versioned
from rlyard.tasks.interface import Policy
from rlyard.tasks.rollout import legal_actions

_START_KEYS = ("seed", "batteries", "buildings")
KEYS = ("observations", "rewards", "masks", "reset", "state", *_START_KEYS)
_NEEDS_REWARDS = "This policy needs `rewards`: the reward of each row's last action."
_NEEDS_MASKS = "This policy learned under an action mask. Give `masks`: each row's allowed actions."


class _Step(NamedTuple):
    """A request's checked inputs."""

    observations: np.ndarray
    rewards: np.ndarray | None
    masks: np.ndarray | None


class _Episode:
    """An episode of one policy, which is reset when this is made."""

    def __init__(self, policy: Policy, task: Description, start: Start) -> None:
        self.policy, self.start, self.is_new = policy, start, True
        self._masks: np.ndarray | None = None
        self._context = replace(task.context_of(start), action_mask=lambda: self._masks)
        self._advice = task.advice_on(self._context.buildings)
        try:
            policy.reset(self._context)
        except UserError as error:
            raise UserError(f"{error}{self._advice}") from None

    def act(self, step: _Step) -> np.ndarray:
        rewards: Any = np.zeros(self.start.rows) if self.is_new else step.rewards
        if rewards is None:
            if getattr(self.policy, "needs_rewards", False):
                raise UserError(_NEEDS_REWARDS)
            rewards = MissingRewards(_NEEDS_REWARDS)
        is_discrete = isinstance(self._context.action_space, Discrete)
        self._masks = step.masks if is_discrete else None
        answer, self.is_new = self.policy.act(step.observations.copy(), rewards), False
        try:
            actions = legal_actions(answer, self._context)
        except UserError as error:
            raise UserError(f"{error}{self._advice}") from None
        is_single = getattr(answer, "dtype", None) == np.float32 and not is_discrete
        return actions.astype(np.float32) if is_single else actions


def _load(folder: Path) -> Policy:
    config = read_policy_config(folder)
    if CARRIED_IN and config["algorithm"] == OWN:
        from rlyard.agents.own import offer_class  # Here, since only such a model carries it.

        config["learner"] = offer_class(pkgutil.resolve_name(CARRIED_IN + config["learner"]))
    with keeping_random_state():
        return policy_from(folder, config, "cpu")


class Player:
    """Plays a policy for any number of callers and threads.

    A request that has the key `state`, or that comes from a server, is answered from its own
    content alone. Other requests go on with the one episode that this object remembers.
    """

    def __init__(self, policy: Path, task: Path) -> None:
        stored = read_versioned(task, FORMAT_VERSION)
        self._task, self._model = Description(stored), stored["model"]
        self._inputs, self._lock = Inputs(self._task), threading.Lock()
        # The first is reset for each request. The second plays the remembered episode.
        self._policy, self._remembering_policy = _load(policy), _load(policy)
        self._remembered: _Episode | None = None

    def warm_up(self) -> None:
        """Take a made-up step, so that all that acting needs is imported and compiled."""
        buildings = list(self._task.buildings.values())
        start = Start(rows=len(buildings) or 1, buildings=buildings or None)
        space = self._task.spaces.observation
        episode = _Episode(self._policy, self._task, start)
        read_memory(self._policy)
        observations = np.ones((start.rows, *(space.shape or ())), space.dtype)
        with suppress(Exception):  # A user's own policy need not act on what can never be seen.
            episode.act(_Step(observations, None, None))

    def predict(self, request: Any, is_served: bool = False) -> Any:
        """Return the actions, or a dict of `actions` and `state` if the state travels."""
        request = request if isinstance(request, Mapping) else {"observations": request}
        if unknown := [str(key) for key in request if key not in KEYS]:
            raise UserError(f"A request has no key {unknown[0]}. {suggestion(unknown[0], KEYS)}")
        if request.get("reset") is not None and not _is_flag(request["reset"]):
            raise UserError("reset must be true or false.")
        rows = self._inputs.rows_of(request.get("observations"))
        rewards = None if request.get("reset") else request.get("rewards")
        step = _Step(
            self._inputs.observations(rows),
            None if rewards is None else self._inputs.rewards(rewards, len(rows)),
            self._inputs.masks(request.get("masks"), rows),
        )
        with self._lock:
            if is_served or "state" in request:
                return self._answer_alone(request, step)
            return self._go_on(request, step)

    def _go_on(self, request: Mapping[str, Any], step: _Step) -> np.ndarray:
        if self._task.has_mask and step.masks is None:
            warnings.warn(_NEEDS_MASKS, stacklevel=1)
        rows, episode = len(step.observations), self._remembered
        if request.get("reset") or episode is None or rows != episode.start.rows:
            start = _start_of(request, rows)
            _Episode(self._policy, self._task, start).act(step)  # A failure here loses nothing.
            episode = self._remembered = _Episode(self._remembering_policy, self._task, start)
        else:
            _check_same_start(request, rows, episode.start)
        return episode.act(step)

    def _answer_alone(self, request: Mapping[str, Any], step: _Step) -> dict[str, Any]:
        if self._task.has_mask and step.masks is None:
            raise UserError(_NEEDS_MASKS)
        episode = self._episode_of(request, len(step.observations))
        before = [(each, attribute_hashes(each)) for each in undeclared_policies(self._policy)]
        actions: Any = episode.act(step)
        for policy, hashes in before:
            if changed := sorted(
                {name for name, _ in hashes.items() ^ attribute_hashes(policy).items()}
            ):
                raise UserError(
                    f"{type(policy).__name__}.act changes {', '.join(changed)}, which a state "
                    "doesn't hold. Name what it keeps between steps in its class's `remembers`."
                )
        if nested := self._inputs.nested_actions:
            masks = [None] * len(actions) if step.masks is None else step.masks
            actions = [nested.nested(*each) for each in zip(actions, masks, strict=True)]
        state = states.State(episode.start.model_dump(exclude_none=True), read_memory(self._policy))
        return {"actions": actions, "state": states.encode(state, self._model)}

    def _episode_of(self, request: Mapping[str, Any], rows: int) -> _Episode:
        if request.get("reset"):
            episode = _Episode(self._policy, self._task, _start_of(request, rows))
            states.check_size(read_memory(self._policy))
            return episode
        if request.get("state") is None:
            raise UserError(f"The request has no state. {states.ADVICE}")
        state = states.decode(request["state"], self._model)
        start = Start.parse(state.start, "state")
        _check_same_start(request, rows, start)
        episode = _Episode(self._policy, self._task, start)
        try:
            restore_memory(self._policy, state.memory)
        except (LookupError, TypeError, ValueError, RuntimeError) as error:
            raise UserError(f"state doesn't fit the policy ({error}). {states.ADVICE}") from None
        episode.is_new = False
        return episode


def _is_flag(value: Any) -> bool:
    return isinstance(value, int | np.integer | np.bool_) and value in (0, 1)


def _start_of(request: Mapping[str, Any], rows: int) -> Start:
    given = {key: request[key] for key in _START_KEYS if request.get(key) is not None}
    if hasattr(given.get("batteries"), "__array__"):
        given["batteries"] = np.asarray(given["batteries"]).tolist()
    if isinstance(buildings := given.get("buildings"), list | tuple):
        given["buildings"] = [{"name": b} if isinstance(b, str) else b for b in buildings]
    return Start.parse(given | {"rows": rows}, "The request")


def _check_same_start(request: Mapping[str, Any], rows: int, start: Start) -> None:
    again = _start_of(request, rows)
    for key in sorted(again.model_fields_set):
        if getattr(again, key) != getattr(start, key):
            raise UserError(f"{key} can't change within an episode. Start one with reset: true.")
