"""Recording behaviour policies into a data set. An interrupted recording can be resumed."""

from __future__ import annotations

import itertools
import logging
import sys
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from rlyard.data.episodes import Dataset, Episode
from rlyard.data.storage import save_dataset
from rlyard.system.files import atomic_file, read_json, write_json
from rlyard.tasks.interface import BatchEnv, Context, Policy
from rlyard.tasks.rollout import Transition, transitions

log = logging.getLogger(__name__)

# The most streams played in parallel. A block of their steps is held in memory.
_MOST_STREAMS = 512


@dataclass(frozen=True)
class Behaviour:
    policy: Policy
    episodes: int
    # This makes an environment with a given number of copies, to play episodes in parallel.
    make_env: Callable[[int], BatchEnv] | None = None
    most_copies: int = _MOST_STREAMS


def collect(
    env: BatchEnv,
    behaviours: Mapping[str, Behaviour],
    path: Path,
    progress: Path,
    sequence_length: int | None = 720,
    seed: int = 0,
    conditions: dict[str, Any] | None = None,
    on_episode: Callable[[str, dict[str, Any]], None] | None = None,
    logged: Sequence[Episode] = (),
) -> dict[str, dict[str, Any]]:
    """Record each behaviour, and store its sequences as the Minari data set `path`.

    Each sequence is saved in the folder `progress` as soon as it is finished, and a later call with
    the same arguments resumes from there. `logged` episodes are stored after the recorded ones.
    Returns a summary of each behaviour.
    """
    if kept := sum(map(_sequences_in, progress.glob("*/block-*.npz"))):
        log.warning("Going on from %d sequences.", kept)
    folders: list[tuple[str, Path]] = []
    summaries = {}
    for name, behaviour in behaviours.items():
        records = []
        together = max(_MOST_STREAMS // env.context.batch_size, 1) if behaviour.make_env else 1
        together = min(together, behaviour.most_copies)
        for number in range(0, behaviour.episodes, together):
            copies = min(together, behaviour.episodes - number)
            folder = progress / f"episode-{len(folders):05}"
            folders.append((name, folder))
            if not (folder / "record.json").exists():
                # Seed by name, so that adding a behaviour doesn't change the others' data.
                own_seed = zlib.crc32(f"{seed}/{name}/{number}".encode()) >> 1
                own = behaviour.make_env(copies) if behaviour.make_env and copies > 1 else env
                with nullcontext() if own is env else closing(own):
                    _record_episode(own, behaviour.policy, own_seed, sequence_length, folder)
            for each in _by_copy(read_json(folder / "record.json"), copies):
                records.append(each)
                if on_episode:
                    on_episode(name, _summarise([each]))
        if records:
            summaries[name] = _summarise(records)
    context = env.context
    header = Dataset(
        [],
        context.observation_space,
        context.action_space,
        context.observation_names,
        dict(context.periods),
        conditions or {},
    )
    blocks = ((name, block) for name, folder in folders for block in _blocks(folder))
    recorded = (episode for name, block in blocks for episode in _episodes_of(name, block))
    save_dataset(header, path, itertools.chain(recorded, logged))
    return summaries


def record(env: BatchEnv, policy: Policy, seed: int = 0) -> list[Episode]:
    """Play one episode in each stream, and return the episodes without saving them."""
    return list(_episodes_of("", _as_arrays(list(transitions(env, policy, seed)))))


def describe(summaries: Mapping[str, Mapping[str, Any]], size: Mapping[str, int]) -> str:
    """Format the summaries that `collect` returned as a small text table."""

    def cell(value: float | None) -> str:
        return "-" if value is None else f"{value:.3f}" if isinstance(value, float) else str(value)

    columns = [
        key for key in next(iter(summaries.values()), ()) if key not in ("sequences", "steps")
    ]
    rows = [["policy", *columns]]
    rows += [[name, *(cell(own[key]) for key in columns)] for name, own in summaries.items()]
    name_width, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    lines = [
        "  ".join([name.ljust(name_width), *map(str.rjust, cells, widths)]) for name, *cells in rows
    ]
    total = (
        f"{size['sequences']:,} sequences, {size['steps']:,} steps, {size['bytes'] / 1e6:.1f} MB"
    )
    return "\n".join([*(lines if summaries else ()), total])


def _sequences_in(file: Path) -> int:
    with np.load(file) as block:
        return len(block["lengths"])


def _by_copy(record: dict[str, Any], copies: int) -> list[dict[str, Any]]:
    """Split a record among its copies, which share its steps and the agent's time evenly."""
    if copies == 1:
        return [record]
    return [
        {key: (record[key] + number) // copies for key in ("sequences", "steps")}
        | {"agent_seconds": record["agent_seconds"] / copies, "results": [result]}
        for number, result in enumerate(record["results"])
    ]


def _summarise(records: list[dict[str, Any]]) -> dict[str, Any]:
    results = [result for each in records for result in each["results"]]
    # An episode may lack a term of the score, such as the one for power outages.
    present = {term: [r[term] for r in results if r[term] is not None] for term in results[0]}
    means = {term: float(np.mean(own)) if own else None for term, own in present.items()}
    totals = ("sequences", "steps", "agent_seconds")
    return means | {"episodes": len(records)} | {k: sum(r[k] for r in records) for k in totals}


class _CatchUp:
    """Replays the saved sequences' actions, so that an episode resumes where they end.

    The policy is still called at each step, which restores its internal state.
    """

    def __init__(self, policy: Policy, kept_actions: list[np.ndarray]) -> None:
        self._policy, self._kept = policy, iter(kept_actions)

    def reset(self, context: Context) -> None:
        self._policy.reset(context)

    def act(self, observations: np.ndarray, rewards: np.ndarray) -> np.ndarray:
        return next(self._kept, self._policy.act(observations, rewards))


def _blocks(folder: Path) -> Iterator[dict[str, np.ndarray]]:
    """Yield an episode's saved blocks. Each block covers the same span of time in every stream."""
    for file in sorted(folder.glob("block-*.npz")):
        with np.load(file) as block:
            yield dict(block)


def _as_arrays(block: list[Transition]) -> dict[str, np.ndarray]:
    return {
        "observations": np.array([block[0].observations, *(t.step.observations for t in block)]),
        "actions": np.array([each.actions for each in block]),
        "rewards": np.array([each.step.rewards for each in block]),
        "terminated": block[-1].step.terminated,
        "lengths": np.sum([each.running for each in block], axis=0),
    }


def _record_episode(
    env: BatchEnv, policy: Policy, seed: int, length: int | None, folder: Path
) -> None:
    length = length or sys.maxsize
    kept = [actions for block in _blocks(folder) for actions in block["actions"]]
    block: list[Transition] = []
    totals = {"sequences": 0, "steps": 0, "agent_seconds": 0.0}

    def finish_block(index: int) -> None:
        arrays = _as_arrays(block)
        totals["sequences"] += int(np.count_nonzero(arrays["lengths"]))
        totals["steps"] += int(arrays["lengths"].sum())
        totals["agent_seconds"] += sum(each.agent_seconds for each in block)
        with atomic_file(folder / f"block-{index:06}.npz") as draft:
            np.savez(draft, allow_pickle=False, **arrays)
        block.clear()

    for step, transition in enumerate(transitions(env, _CatchUp(policy, kept), seed)):
        block.append(transition)
        if len(block) == length:
            finish_block(step // length)
    if block:
        finish_block(step // length)
    write_json(folder / "record.json", totals | {"results": env.results()})


def _episodes_of(source: str, block: dict[str, np.ndarray]) -> Iterator[Episode]:
    actions = block["actions"]
    actions = actions.astype(np.float32) if actions.dtype.kind == "f" else actions
    for stream, length in enumerate(block["lengths"]):
        if length:
            yield Episode(
                block["observations"][: length + 1, stream],
                actions[:length, stream],
                block["rewards"][:length, stream].astype(np.float32),
                bool(block["terminated"][stream]),
                source,
            )
