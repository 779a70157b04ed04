"""rlyard's speed beside its peers', on one core, at the same model size and batch.

    python benchmarks/against_peers.py [WORK ...] [--rounds 3] [--keep DIR]

Each peer is installed into a throwaway environment with our torch, and is timed inside its own
process by a script in peers/. The two sides take turns, and each figure is the median of its
rounds. Sizes are those of params.yaml.

An update includes sampling its batch, except for Dreamer. The DreamerV3 peer's compilation is not
timed. Ours asks glibc to keep freed memory, as a training stage does, and the peers stay as they
ship. RLlib gets a thin wrapper of CityLearn, whose own fails on Gymnasium 1.
"""

from __future__ import annotations

import statistics
import tempfile
import time
from collections.abc import Callable
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
from figures import Figures, Reference, checking, new_parser
from peer_environments import Peers, Timer
from runs import ROOT

from rlyard.agents.registry import find_algorithm
from rlyard.agents.rules.district.hourly import HourlyRule
from rlyard.agents.rules.noise import Perturbed
from rlyard.data.collection import Behaviour, collect, record
from rlyard.data.episodes import Dataset
from rlyard.learning.job import TrainingJob
from rlyard.learning.metrics import no_log
from rlyard.pipeline.params.by_task import collect_config
from rlyard.pipeline.params.file import read_params
from rlyard.pipeline.params.task_learners import learners_of
from rlyard.system.cores import limit_threads
from rlyard.system.memory import keep_freed_memory
from rlyard.system.side_envs import side_python
from rlyard.tasks.district.env import DistrictEnv
from rlyard.tasks.features.definition import without_features
from rlyard.tasks.rollout import transitions

PARAMS = read_params(ROOT)
CONFIGS = {  # The peers have no features.
    each.name: type(each.config).parse(without_features(each.config.model_dump()), each.name)
    for each in learners_of(PARAMS, "district")
}
COLLECT = collect_config(PARAMS, "district")
TRAIN, ALL_17 = "citylearn_challenge_2022_phase_1", "citylearn_challenge_2022_phase_all"
HOURLY, NOISE = 0.1 * np.sin(np.arange(24) * np.pi / 12 - 1.6), 0.03


def rate_of(
    step: Callable[[], object], count: int, clock: Callable[[], float] = time.perf_counter
) -> float:
    for _ in range(3):
        step()
    started = clock()
    for _ in range(count):
        step()
    return count / (clock() - started)


def recorded_days(file: Path) -> Dataset:
    """Record a year of a noisy rule as episodes of a day, and save them in `file` for d3rlpy."""
    env = DistrictEnv(TRAIN)
    context, recorded = env.context, record(env, Perturbed(HourlyRule(HOURLY), NOISE))
    days = [day for each in recorded for day in each.pieces(CONFIGS["dt"].horizon)]
    np.savez(
        file,
        observations=np.concatenate([day.observations[:-1] for day in days]),
        actions=np.concatenate([day.actions for day in days]),
        rewards=np.concatenate([day.rewards for day in days]),
        terminals=np.concatenate([np.arange(len(day)) == len(day) - 1 for day in days]),
    )
    spaces = context.observation_space, context.action_space
    return Dataset(days, *spaces, context.observation_names, {})


def offline_timers(peers: Peers, name: str) -> tuple[Timer, Timer]:
    """Return our timer and d3rlpy's for `bc` or `iql`, on all observations."""
    algorithm, file = find_algorithm(name), peers.folder / "days.npz"
    config, data = algorithm.Config(**algorithm.defaults), recorded_days(file)
    job = TrainingJob(0, "cpu", None, lambda: data, peers.folder, peers.folder, no_log)
    trainer = algorithm.trainer(config, job)
    arguments = {"name": name, "data": str(file), "settings": config.model_dump(), "count": 600}
    theirs = peers.timer(peers.python("d3rlpy", "d3rlpy==2.8.1"), "d3rlpy_offline.py", **arguments)
    return lambda: {"rate": rate_of(trainer.step, 600)}, theirs


def dt_timers(peers: Peers, work: str) -> tuple[Timer, Timer]:
    from rlyard.agents.dt.policy import DecisionTransformerPolicy
    from rlyard.agents.dt.training import SteppedTrainer

    config, file = CONFIGS["dt"], peers.folder / "days.npz"
    trainer = SteppedTrainer(recorded_days(file), config, device="cpu")

    def ours() -> dict[str, float]:
        weights = {"weights": sum(each.numel() for each in trainer.model.parameters())}
        if work == "updates":
            return {"rate": rate_of(trainer.update, 60)} | weights
        district, policy = DistrictEnv(ALL_17), DecisionTransformerPolicy(trainer.model, 1.0)
        seconds = sum(each.agent_seconds for each in transitions(district, policy))
        return {"rate": district.steps * district.context.batch_size / seconds} | weights

    # Every action costs d3rlpy the same, so a fortieth of the year's gives its rate.
    count, python = 60 if work == "updates" else 3720, peers.python("d3rlpy", "d3rlpy==2.8.1")
    arguments = {"data": str(file), "settings": config.model_dump(), "count": count}
    return ours, peers.timer(python, "d3rlpy_dt.py", work=work, **arguments)


def our_dreamer(config: Any) -> Timer:
    """Return a timer of Dreamer's update on Pendulum's spaces, by the CPU's clock."""
    import gymnasium
    import torch

    from rlyard.agents.dreamer.agent import Agent, Learners
    from rlyard.tasks.interface import Context

    env = gymnasium.make("Pendulum-v1")
    agent = Agent(config, Context(env.observation_space, env.action_space), torch.device("cpu"))
    shape, rng = (config.dataset.length, config.dataset.batch), np.random.default_rng(0)
    sizes = {next(iter(agent.model.features_of)): (3,), "action": (1,), "reward": ()}
    batch = {k: rng.uniform(-1, 1, shape + size).astype(np.float32) for k, size in sizes.items()}
    batch |= dict.fromkeys(("is_first", "is_terminal"), np.zeros(shape, bool))
    trained = (*agent.model.parameters(), *agent.behaviour.parameters())
    weights = sum(each.numel() for each in trained if each.requires_grad)
    update = partial(agent.learn, batch, 1, Learners(explorer=False))
    return lambda: {"rate": rate_of(update, 40, time.process_time), "weights": weights}


def authors_dreamer_timers(peers: Peers, like_theirs: bool) -> tuple[Timer, Timer]:
    """Return our timer and that of the authors' DreamerV3, with the same batch and imagination.

    Ours has the defaults of a Gymnasium task. With `like_theirs`, it has their categorical latents,
    critic with bins, REINFORCE and Adam instead.
    """
    from rlyard.agents.dreamer import Dreamer

    adam = {f"{name}_opt": {"opt": "adam"} for name in ("model", "actor", "critic")}
    alike = {"setting": "small", "actor_grad": "reinforce", "loss_scales": {"replay_critic": 0.3}}
    values = adam | alike if like_theirs else Dreamer().defaults_given({"version": 3})
    config = Dreamer.Config.parse({**values, "version": 3}, "the benchmark")
    theirs = config.model_dump()
    if not config.rssm.discrete:  # They have no Gaussian latents, so theirs get as many logits.
        theirs["rssm"] |= {"stoch": config.rssm.stoch // 2, "discrete": 4}
    packages = [
        "jax==0.4.33",
        "numpy<2",
        "chex",
        "einops",
        "elements",
        "ninjax",
        "optax",
        "portal",
        "scope",
    ]
    python = peers.python("dreamerv3", *packages)
    source = str(peers.source("dreamer==3.3.1"))
    timer = peers.timer(python, "dreamerv3_jax.py", source=source, ours=theirs, count=100)
    return our_dreamer(config), timer


def dreamer_timers(peers: Peers) -> tuple[Timer, Timer]:
    """Return our timer and sheeprl's for DreamerV2.

    sheeprl imagines from every state, so ours is set to do that too.
    """
    from rlyard.agents.dreamer.config import DreamerConfig

    config = DreamerConfig(setting="small", imag_starts=0, imag_horizon=8, pred_discount=False)
    rssm, model = config.rssm, "algo.world_model"
    overrides = {
        "algo.per_rank_batch_size": config.dataset.batch,
        "algo.per_rank_sequence_length": config.dataset.length,
        "algo.horizon": config.imag_horizon,
        "algo.dense_units": config.actor.units,
        "algo.mlp_layers": config.actor.layers,
        "algo.dense_act": "torch.nn.SiLU",
        f"{model}.encoder.mlp_layers": len(config.encoder.mlp_layers),
        f"{model}.stochastic_size": rssm.stoch,
        f"{model}.discrete_size": rssm.discrete,
        f"{model}.recurrent_model.recurrent_state_size": rssm.deter,
    }
    for part in ("recurrent", "transition", "representation"):
        overrides[f"{model}.{part}_model.layer_norm"] = rssm.norm == "layer"
        if part != "recurrent":
            overrides[f"{model}.{part}_model.hidden_size"] = rssm.hidden
    python = peers.python("sheeprl", "sheeprl==0.8.4")
    theirs = peers.timer(python, "sheeprl_dreamer.py", overrides=overrides, count=40)
    return our_dreamer(config), theirs


def ppo_timers(peers: Peers) -> tuple[Timer, Timer]:
    """Return our timer and RLlib's for sampling and learning together, without start-up.

    Both run under CityLearn 3's rules.
    """
    from rlyard.agents.marl.rllib.training import train

    config = CONFIGS["mappo"].model_copy(update={"iterations": 6})
    district = DistrictEnv(TRAIN).district

    def ours() -> dict[str, float]:
        marks: list[tuple[int, float]] = []
        train(
            lambda: DistrictEnv(district, "citylearn-3", copies=config.copies),
            config,
            device="cpu",
            log=lambda steps, _: marks.append((steps, time.perf_counter())),
        )
        steps, seconds = np.subtract(marks[-1], marks[0])
        return {"rate": steps / seconds}

    # CityLearn's pins would refuse RLlib, and it never imports these three.
    unused = (f"{name}; python_version<'3'" for name in ("openstudio", "doe_xstock", "torchvision"))
    python = peers.python(
        "rllib",
        *(f"ray[rllib]=={version('ray')}", "citylearn==3.0.2", "torch", "platformdirs", "requests"),
        overrides="\n".join(
            [
                *(f"{n}=={version(n)}" for n in ("gymnasium", "numpy")),
                "scikit-learn==1.6.1",
                *unused,
            ]
        ),
    )
    schema = str(district.write(peers.folder / "citylearn-3"))
    settings = config.model_dump() | {"buildings": len(district.buildings)}
    return ours, peers.timer(
        python, "rllib_citylearn.py", schema=schema, settings=settings, count=1
    )


def collect_timers(peers: Peers, years: int = 100) -> tuple[Timer, Timer]:
    district = DistrictEnv(TRAIN).district

    def ours() -> dict[str, float]:
        with tempfile.TemporaryDirectory(dir=peers.folder) as work:
            started = time.perf_counter()
            behaviours = {"hourly": Behaviour(Perturbed(HourlyRule(HOURLY), NOISE), 1)}
            env, length = DistrictEnv(district, copies=years), COLLECT.sequence_length
            collect(env, behaviours, Path(work, "data"), Path(work, "progress"), length)
            return {"rate": years / (time.perf_counter() - started)}

    schema = str(district.write(peers.folder / "citylearn-2022", old_spelling=True))
    python, arguments = side_python("citylearn-2022"), {"hourly": HOURLY.tolist(), "noise": NOISE}
    return ours, peers.timer(python, "citylearn_loop.py", schema=schema, **arguments)


# Each work's goal, as a multiple of its peer's speed, and its two timers.
WORKS: dict[str, tuple[float, Callable[[Peers], tuple[Timer, Timer]]]] = {
    "bc": (1.5, partial(offline_timers, name="bc")),
    "iql": (1.5, partial(offline_timers, name="iql")),
    "dt-updates": (2.5, partial(dt_timers, work="updates")),
    "dt-actions": (10, partial(dt_timers, work="actions")),
    "dreamer": (2.5, dreamer_timers),
    "dreamer-3": (1, partial(authors_dreamer_timers, like_theirs=False)),
    "dreamer-3-alike": (1, partial(authors_dreamer_timers, like_theirs=True)),
    "ppo": (2.5, ppo_timers),
    "collect": (50, collect_timers),
}


def compare(work: str, peers: Peers, count: int, figures: Figures) -> None:
    goal, make_timers = WORKS[work]
    timers = make_timers(peers)
    rounds = [[timer() for timer in timers] for _ in range(count)]
    ours, theirs = (statistics.median(each[side]["rate"] for each in rounds) for side in (0, 1))
    figures.speed(f"{work}/ours", ours, Reference("the peer", theirs))
    figures.note(f"{work}/peer", theirs)
    ratio = ours / theirs
    figures.score(f"{work}/ratio", ratio, Reference("the goal", goal), margin=ratio / 3)
    if "weights" in rounds[0][0]:
        print(f"{work}: {' against '.join(str(side['weights']) for side in rounds[0])} weights")


def main() -> None:
    parser = new_parser(__doc__)
    parser.add_argument("works", nargs="*", help=f"of {', '.join(WORKS)}; by default, all")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--keep", type=Path, help="a folder in which the peers stay installed")
    arguments = parser.parse_args()
    if unknown := set(arguments.works) - set(WORKS):
        parser.error(f"there is no work {unknown.pop()}")
    limit_threads(1)
    keep_freed_memory()  # As a training stage does.
    with checking(__file__, arguments.publish) as figures, tempfile.TemporaryDirectory() as folder:
        peers = Peers((arguments.keep or Path(folder)).resolve())
        peers.folder.mkdir(parents=True, exist_ok=True)
        for work in arguments.works or WORKS:
            compare(work, peers, arguments.rounds, figures)


if __name__ == "__main__":
    main()
