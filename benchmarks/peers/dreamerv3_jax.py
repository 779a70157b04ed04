"""The authors' DreamerV3 in JAX, timed. `against_peers.py` runs this in that package's environment.

The package on PyPI comes without its settings file and its environments, so this script gives the
settings itself: the authors' defaults, at our sizes. Compiling is not timed.
"""

from __future__ import annotations

import json
import os
import sys
import time
import types
from typing import Any

# The older runtime is the quicker one for these small networks.
os.environ["XLA_FLAGS"] = "--xla_cpu_use_thunk_runtime=false --xla_cpu_multi_thread_eigen=false"
os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
sys.modules["embodied.envs"] = types.ModuleType("embodied.envs")


def settings_like(ours: dict[str, Any]) -> dict[str, Any]:
    """Return the authors' settings with our batch, imagination and layer sizes."""
    rssm, shape = ours["rssm"], ours["dataset"]
    layer = {"act": "silu", "norm": "rms", "winit": "trunc_normal_in"}
    head = layer | {"layers": ours["actor"]["layers"], "units": ours["actor"]["units"]}
    with_bins = head | {"output": "symexp_twohot", "outscale": 0.0, "bins": ours["bins"]}
    sizes = {key: rssm[key] for key in ("deter", "hidden", "stoch")}
    returns = {"slowtar": False, "lam": 0.95, "slowreg": 1.0}

    def coder(name: str) -> dict[str, Any]:
        widths = ours[name]["mlp_layers"]
        return {"typ": "simple", "simple": layer | {"layers": len(widths), "units": widths[0]}}

    return {
        "dyn": {"typ": "rssm", "rssm": layer | sizes | {"classes": rssm["discrete"]}},
        "enc": coder("encoder"),
        "dec": coder("decoder"),
        "rewhead": with_bins,
        "value": with_bins,
        "conhead": head | {"output": "binary"},
        "policy": head | {"minstd": 0.1, "maxstd": 1.0, "outscale": 0.01},
        "policy_dist_disc": "categorical",
        "policy_dist_cont": "bounded_normal",
        "slowvalue": {"rate": 0.02, "every": 1},
        "retnorm": {"impl": "perc", "rate": 0.01, "limit": 1.0, "debias": False},
        "valnorm": {"impl": "none"},
        "advnorm": {"impl": "none"},
        "opt": {"lr": 4e-5},
        "loss_scales": dict.fromkeys(("rec", "rew", "con", "dyn", "policy", "value"), 1.0)
        | {"rep": 0.1, "repval": 0.3},
        "imag_last": ours["imag_starts"] // shape["batch"],
        "imag_length": ours["imag_horizon"],
        "imag_loss": returns | {"actent": 3e-4},
        "repl_loss": returns,
        "horizon": 333,
        **dict.fromkeys(("contdisc", "reward_grad", "repval_loss", "repval_grad"), True),
        "ac_grads": False,
        "replay_context": 0,
        "batch_size": shape["batch"],
        "batch_length": shape["length"],
        "seed": 0,
        "logdir": ".",
        "jax": {"platform": "cpu", "compute_dtype": "float32", "transfer_guard": False}
        | {"profiler": False, "precompile": False, "enable_policy": False},
    }


def main(source: str, ours: dict[str, Any], count: int) -> dict[str, float]:
    sys.path.insert(0, source)
    import elements
    import embodied.jax.internal
    import jax
    import numpy as np
    from dreamerv3.agent import Agent

    flags, set_up = os.environ["XLA_FLAGS"], embodied.jax.internal.setup

    def set_up_with_our_flags(**options: Any) -> None:  # Its own would replace them.
        set_up(**options)
        os.environ["XLA_FLAGS"] = flags

    embodied.jax.internal.setup = set_up_with_our_flags
    seen = {"vector": elements.Space(np.float32, (3,)), "reward": elements.Space(np.float32)}
    seen |= {key: elements.Space(bool) for key in ("is_first", "is_last", "is_terminal")}
    actions = {"action": elements.Space(np.float32, (1,), -1, 1)}
    agent = Agent(seen, actions, elements.Config(settings_like(ours)))
    shape, rng = (ours["dataset"]["batch"], ours["dataset"]["length"]), np.random.default_rng(0)
    batch = {
        key: (rng.uniform(-1, 1, shape + space.shape) * (space.dtype == np.float32)).astype(
            space.dtype
        )
        for key, space in agent.spaces.items()
    }
    batch, carry = jax.device_put(batch), agent.init_train(shape[0])
    for number in range(-3, count):
        if not number:
            started = time.process_time()
        carry, _, _ = agent.train(carry, batch | {"seed": np.array([0, number + 3], np.uint32)})
        jax.block_until_ready(carry)
    trained = ("dyn/", "enc/", "dec/", "rew/", "con/", "pol/", "val/")
    weights = sum(each.size for name, each in agent.params.items() if name.startswith(trained))
    return {"rate": count / (time.process_time() - started), "weights": weights}


if __name__ == "__main__":
    print(json.dumps(main(**json.loads(sys.argv[1]))))
