"""Drives CybORG for `Referee`, in simulation only. Runs in a side environment, without rlyard."""

from __future__ import annotations

import copy
import functools
import gc
import ipaddress
import itertools
import json
import os
import random
import sys
from collections import defaultdict
from typing import Any
from unittest.mock import Mock

# CybORG imports these two, but only to load a saved agent and to log real SSH connections.
sys.modules["stable_baselines3"] = sys.modules["paramiko"] = Mock(spec=["PPO"])

from csle_cyborg.agents import B_lineAgent, RedMeanderAgent, SleepAgent
from csle_cyborg.agents.simple_agents import b_line, meander
from csle_cyborg.agents.wrappers.challenge_wrapper import ChallengeWrapper
from csle_cyborg.main import Main
from csle_cyborg.shared import actions, observation
from csle_cyborg.shared.actions.abstract_actions import exploit_remote_service
from csle_cyborg.shared.actions.concrete_actions import exploit_action
from csle_cyborg.simulator import host as host_module

# CybORG's class for each kind of red's move, and the argument that takes its target.
KINDS = {
    "sleep": ("Sleep", None),
    "sweep": ("DiscoverRemoteSystems", "subnet"),
    "scan": ("DiscoverNetworkServices", "ip_address"),
    "exploit": ("ExploitRemoteService", "ip_address"),
    "escalate": ("PrivilegeEscalate", "hostname"),
    "impact": ("Impact", "hostname"),
}
KIND_OF_CLASS = {name: kind for kind, (name, _) in KINDS.items()}
# CybORG's attacks by its weights for them, in the order of `ATTACKED_PORTS`.
ATTACKS = {
    7.0: "FTPDirectoryTraversal",
    6.0: "HarakaRCE",
    5.0: "SQLInjection",
    4.0: "HTTPSRFI",
    3.0: "HTTPRFI",
    2.0: "EternalBlue",
    1.0: "BlueKeep",
    0.1: "SSHBruteForce",
}
PORT_OF_ATTACK = {name: 1 << place for place, name in enumerate(ATTACKS.values())}
WEIGHT_OF_PORT = {1 << place: weight for place, weight in enumerate(ATTACKS)}


class Outsider(SleepAgent):
    """This red makes the move that it was last given."""

    move: Any = None

    def get_action(self, observation: Any, action_space: Any) -> Any:
        return self.move


REDS = (B_lineAgent, RedMeanderAgent, SleepAgent, Outsider)


class LoadedDice:
    """This stands in for the module `random`, so that red's dice fall as in a given turn.

    It only picks among the options that CybORG's own rules offer.
    """

    def __init__(self, targets: tuple[Any, ...], port: int, noticed: bool) -> None:
        self._targets, self._weight, self._noticed = targets, WEIGHT_OF_PORT.get(port), noticed

    def choice(self, options: list[Any]) -> Any:
        return max(options, key=self._targets.__contains__)

    def shuffle(self, options: list[Any]) -> None:
        options.sort(key=self._targets.__contains__, reverse=True)

    def choices(self, lesser_weights: list[float]) -> list[float]:
        self._is_lesser = self._weight in lesser_weights
        return [max(lesser_weights, key=lambda weight: weight == self._weight)]

    def random(self) -> float:
        """Return the number that decides between the favourite attack and the lesser one."""
        return float(self._is_lesser)

    def notice(self) -> float:
        return float(not self._noticed)


def use_dice(dice: LoadedDice | None) -> None:
    """Give red these dice, or else CybORG's own."""
    b_line.random = meander.random = exploit_remote_service.random = dice or random
    exploit_action.random = dice.notice if dice else random.random


class Game:
    """One CybORG, inside the challenge's own wrapper, with its own state of `random`."""

    def __init__(self, scenario: dict[str, Any], red: int, is_untouched: bool) -> None:
        self.red, self._turn = red, list[Any]()
        self._main = Main(copy.deepcopy(scenario), "sim", agents={"Red": REDS[red]})
        self._controller = self._main.environment_controller
        self._env = ChallengeWrapper("Blue", self._main)
        if not is_untouched:  # At each step it would list the same 145 actions anew, twice.
            count = len(self._env.possible_actions)
            self._env.env.env.action_space_change = lambda _: count

    def start(self, seed: int, length: int) -> None:
        random.seed(seed)
        self._bits, _ = self._env.reset()
        self._random_state, self._steps_left = random.getstate(), length
        self._numbers = {
            "ip_address": self._controller.hostname_ip_map,
            "subnet": self._controller.subnet_cidr_map,
        }
        self._names = {v: name for each in self._numbers.values() for name, v in each.items()}

    def step(self, blue: int, red: list[str] | None, given: list[Any] | None) -> list[Any]:
        """Return the observation, the reward, and red's turn with its move as kind and target."""
        if not self._steps_left:
            return [self._bits.tolist(), 0.0, self._turn]
        self._steps_left -= 1
        if red and REDS[self.red] is Outsider:
            self._controller.agent_interfaces["Red"].agent.move = self._action_of(*red)
        if given:
            (_, target), port, noticed = given
            address = self._numbers["ip_address"].get(target)
            use_dice(LoadedDice((target, address), port, noticed))
        else:
            use_dice(None)
        suspects = self._count_suspects()
        random.setstate(self._random_state)
        self._bits, reward, *_ = self._env.step(blue)
        self._random_state = random.getstate()
        succeeded = self._controller.observation["Red"].action_succeeded
        self._turn = [*self._last_move(), self._count_suspects() > suspects, succeeded]
        return [self._bits.tolist(), reward, self._turn]

    def _action_of(self, kind: str, target: str) -> Any:
        name, argument = KINDS[kind]
        if argument is None:
            return actions.Sleep()
        value = self._numbers[argument][target] if argument in self._numbers else target
        return getattr(actions, name)(session=0, agent="Red", **{argument: value})

    def _last_move(self) -> tuple[tuple[str, str], int]:
        action = self._main.get_last_action("Red")
        action = getattr(action, "action", action)  # An invalid one is wrapped.
        kind = KIND_OF_CLASS[type(action).__name__]
        target = getattr(action, KINDS[kind][1] or "", "")
        attack = type(getattr(action, "sub_action", None)).__name__
        return (kind, self._names.get(target, target)), PORT_OF_ATTACK.get(attack, 0)

    def _count_suspects(self) -> int:
        """Return how many of red's processes blue has noticed in this episode."""
        return sum(map(len, self._controller.state.sessions["Blue"][0].sus_pids.values()))


class Worker:
    def open(self, scenario: dict[str, Any], counts_ids: bool, is_untouched: bool) -> None:
        self._scenario, self._is_untouched = scenario, is_untouched
        self._games: list[Game] = []
        self._spare: dict[int, list[Game]] = defaultdict(list)
        if counts_ids:  # CybORG draws the ids of processes, and the numbers of passing ports.
            numbers = itertools.count(100_000)
            host_module.randrange = lambda *_: next(numbers)
        if not is_untouched:
            cache_addresses()
            gc.set_threshold(100_000)

    def start(self, keys: list[int], reds: list[int], lengths: list[int]) -> None:
        while self._games:
            self._spare[self._games[-1].red].append(self._games.pop())
        for key, red, length in zip(keys, reds, lengths, strict=True):
            spare = self._spare[red]
            game = spare.pop() if spare else Game(self._scenario, red, self._is_untouched)
            game.start(key, length)
            self._games.append(game)

    def step(self, blue: list[int], red: list[Any], given: list[Any]) -> list[Any]:
        return list(map(Game.step, self._games, blue, red, given))


def cache_addresses() -> None:
    """Cache the standard library's work on addresses, which CybORG repeats at every step.

    Addresses can't be changed, so this alters no result.
    """
    address: Any = ipaddress.IPv4Address
    network: Any = ipaddress.IPv4Network
    observation.IPv4Address, observation.IPv4Network = map(functools.cache, (address, network))
    address._string_from_ip_int = staticmethod(functools.cache(address._string_from_ip_int))
    divide = network.subnets
    network.subnets = functools.cache(lambda whole, **size: tuple(divide(whole, **size)))


def main() -> None:
    answers, worker = os.fdopen(os.dup(1), "w", buffering=1), Worker()
    os.dup2(2, 1)  # Whatever CybORG prints stays out of the answers.
    for request in map(json.loads, sys.stdin):
        result = getattr(worker, request.pop("method"))(**request)
        answers.write(json.dumps({"result": result}) + "\n")


if __name__ == "__main__":
    main()
