"""The checks of nights.py. None of them uses the code that promotes a version or records a run."""

from __future__ import annotations

import shutil
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

import rlyard
from rlyard.pipeline.dvc.graph import plan_run
from rlyard.pipeline.nightly.restoring import restore
from rlyard.system.errors import UserError
from rlyard.system.files import file_md5, files_in

# A champion may be worse than the baseline by the noise of a few validation days, but not by this.
CLEARLY_WORSE = 1.03
_COMPARED = ("inputs/home.csv", "params.yaml", "dvc.yaml", "stages", "flows", "controllers")
_OUTPUTS = ("data/site/prepared", "models", "results/site/evaluation.json")
Files = dict[str, str]  # The MD5 of each file, by its path in the workspace.


def files_of(root: Path) -> Files:
    """Return a workspace's data, params, code and outputs."""
    found = (file for name in (*_COMPARED, *_OUTPUTS) for file in files_in(root / name))
    return {str(file.relative_to(root)): file_md5(file) for file in found}


def play_champion(model: str, site: Mapping[str, Any]) -> tuple[float, float]:
    """Return the mean cost of a validation day under `@champion`, and under the baseline.

    The champion is loaded and asked as any caller would. An action that isn't finite is an error.
    """
    import mlflow.pyfunc

    champion = mlflow.pyfunc.load_model(f"models:/{model}@champion")
    with rlyard.make_env("site", split="validation", **site) as env:
        observations, info = env.reset(seed=0)
        request, is_over = {"reset": True}, False
        while not is_over:
            actions = np.asarray(champion.predict({"observations": observations} | request))
            if not np.isfinite(actions).all():
                raise ValueError(f"it answered {actions}")
            observations, _, terminated, truncated, info = env.step(actions)
            request, is_over = {"rewards": info["rewards"]}, terminated or truncated
        baseline = rlyard.evaluate("self_consumption", env, measure="score").mean()
    return float(info["score"]), float(baseline)


def restoring_faults(
    model: str, versions: Mapping[int, Files], source: Path, scratch: Path
) -> Iterator[str]:
    """Restore each version from `source`, and yield how it differs from what its night had."""
    for number, expected in versions.items():
        try:
            restored = restore(f"{model}/{number}", scratch, source)
        except UserError as error:
            yield f"Version {number} can't be restored from {source.name}: {error}"
            continue
        if wrong := sorted({path for path, _ in files_of(scratch).items() ^ expected.items()}):
            yield f"Version {number}, restored from {source.name}, differs in {', '.join(wrong)}."
        yield from (f"Version {number}: {warning}" for warning in restored.warnings)
        if number == min(versions) and (stale := stale_stages(scratch)):
            yield f"In the clone of version {number}, these are stale: {', '.join(stale)}."
        shutil.rmtree(scratch)


def stale_stages(root: Path) -> list[str]:
    return list(plan_run(root).with_work())
