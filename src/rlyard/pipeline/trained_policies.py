"""Finding the policies that a workspace has trained."""

from __future__ import annotations

from pathlib import Path

from rlyard.pipeline.params.stage_kinds import special_trainers
from rlyard.pipeline.paths import LEADERBOARD, TaskPaths
from rlyard.system.errors import UserError, suggestion
from rlyard.system.files import read_json


def policy_path(task: str, agent: str, seed: int | None) -> Path:
    """Return the folder of the policy behind a row of the leaderboard."""
    trainer = special_trainers().get(agent)
    return TaskPaths(task).policy(trainer.folder if trainer else agent, seed)


def trained_policies(root: Path | None, task: str) -> dict[str, Path]:
    """Return the folder of each trained agent's policy, with the lowest seed."""
    if root is None:
        return {}
    configs = (root / "models" / task).glob("**/config.json")
    by_falling_seed = sorted(configs, key=lambda path: (len(str(path)), path), reverse=True)
    found = {c.relative_to(root / "models" / task).parts[0]: c.parent for c in by_falling_seed}
    for shared in {trainer.folder for trainer in special_trainers().values()} & found.keys():
        folder = found.pop(shared)  # Any of several algorithms may have written it.
        found[read_json(folder / "config.json").get("algorithm")] = folder
    return found


def best_policy(root: Path | None, agent: str, task: str | None = None) -> Path:
    """Return the folder of the seed that is best on validation, or of the lowest if unscored."""
    tasks = [path.name for path in sorted((root / "models").glob("*"))] if root else []
    policies = {each: trained_policies(root, each) for each in tasks if task in (None, each)}
    owners = [each for each in policies if agent in policies[each]]
    if not (root and owners):
        names = dict.fromkeys(name for own in policies.values() for name in own)
        hint = suggestion(agent, names) if names else "Type `rlyard run` in a workspace first."
        if rows := sorted(name for name in names if name.startswith(f"{agent}-")):
            hint = f"Name one of that sweep's rows: {', '.join(rows)}."
        where = f" for {task}" if task else ""
        raise UserError(f"{agent} is no folder, and no policy that was trained here{where}. {hint}")
    if len(owners) > 1:
        raise UserError(f"Several tasks have a {agent}. Give --task: {', '.join(owners)}.")
    for row in read_json(root / LEADERBOARD) if (root / LEADERBOARD).exists() else ():
        if (row["task"], row["agent"], row["split"]) == (owners[0], agent, "validation"):
            scores = dict(zip(row["seeds"], row["scores"], strict=False))  # A rule has no seed.
            best = (min if row["lower_is_better"] else max)(
                scores, key=scores.__getitem__, default=None
            )
            return root / policy_path(owners[0], agent, best)
    return policies[owners[0]][agent]
