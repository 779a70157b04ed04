"""Where stages put things, relative to the workspace. dvc.yaml names the same paths."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from rlyard.agents.marl.config import NAMES as MARL_LEARNERS
from rlyard.system import locations
from rlyard.system.errors import UserError, suggestion
from rlyard.system.files import read_json

TEAM_FOLDER = "marl"  # Of `train_marl`, whichever algorithm it trains.
SETTINGS = Path("data/_settings")  # No task's name starts with an underscore.
STATE = Path(".rlyard")
LOGS, RESUME = STATE / "logs", STATE / "resume"
FORCED, EARLIER_PARAMS = STATE / "forced", STATE / "earlier-params"
STUDIES, SCORES = STATE / "studies.db", STATE / "scores"
LOADED = "_loaded"  # Stages list their records among their outputs, in folders of this name.
REPORTS = Path("reports")
LEADERBOARD = REPORTS / "leaderboard.json"
PAGE = REPORTS / "report.html"
LIBRARY = Path("src/rlyard")


@dataclass(frozen=True)
class TaskPaths:
    task: str

    @property
    def prepared(self) -> Path:
        return Path("data", self.task, "prepared")

    @property
    def prepared_marl(self) -> Path:
        return Path("data", self.task, "marl")

    @property
    def cross_play(self) -> Path:
        return Path("results", self.task, "cross_play")

    def best_response(self, against: str, seed: int) -> Path:
        return Path("results", self.task, "best_response", f"against-{against}-seed-{seed}.json")

    @property
    def offline(self) -> Path:
        return Path("data", self.task, "offline")

    @property
    def logs(self) -> Path:
        return Path("data", self.task, "logs")

    @property
    def teachers_used(self) -> Path:
        return Path("data", self.task, "teachers.json")

    @property
    def amounts(self) -> Path:
        return Path("results", self.task, "amounts.json")

    @property
    def collection(self) -> Path:
        return Path("results", self.task, "collect.json")

    @property
    def evaluation(self) -> Path:
        return Path("results", self.task, "evaluation.json")

    def policy(self, agent: str, seed: int | None = None) -> Path:
        return self._of("models", agent, seed)

    def training(self, agent: str, seed: int | None = None) -> Path:
        """What making the controller cost. Apart from it, as timings differ between runs."""
        return self._of("results", agent, seed) / "training.json"

    def levels(self, agent: str, seed: int | None = None) -> Path:
        """The improving policies of a learner that can teach."""
        return Path("data", self.task, "teachers", agent, "" if seed is None else f"seed-{seed}")

    def _of(self, top: str, agent: str, seed: int | None) -> Path:
        agent = TEAM_FOLDER if agent in MARL_LEARNERS else agent
        return Path(top, self.task, agent, "" if seed is None else f"seed-{seed}")


def is_from_earlier_release(root: Path) -> bool:
    """True if the workspace's stages read params.yaml themselves, and have no settings files."""
    graph = root / "dvc.yaml"
    text = graph.read_text(encoding="utf-8", errors="replace") if graph.exists() else ""
    return "stages/collect.py" in text and str(SETTINGS) not in text


def file_of(key: str) -> Path:
    """Return the file that a key of a stage's `code` names.

    A key in src/rlyard names a file of the running package. Any other is a path in the workspace.
    """
    inside = key.removeprefix(f"{LIBRARY}/")
    return Path(key) if inside == key else locations.PACKAGE / inside


def is_in_models(path: Path, task: str) -> bool:
    """True for a path that the task's stages rewrite."""
    return path.resolve().is_relative_to(Path("models", task).resolve())


def was_skipped(output: Path) -> bool:
    """A stage that doesn't suit the task leaves an empty folder."""
    return output.is_dir() and not any(output.iterdir())


def trained_policies(root: Path | None, task: str) -> dict[str, Path]:
    """The policies that a workspace holds, by agent. Of a learner's seeds, the lowest."""
    if root is None:
        return {}
    configs = (root / "models" / task).glob("**/config.json")
    by_falling_seed = sorted(configs, key=lambda path: (len(str(path)), path), reverse=True)
    found = {c.relative_to(root / "models" / task).parts[0]: c.parent for c in by_falling_seed}
    if marl := found.pop(TEAM_FOLDER, None):  # The one folder that either of two learners writes.
        found[read_json(marl / "config.json").get("algorithm")] = marl
    return found


def best_policy(root: Path | None, agent: str, task: str | None = None) -> Path:
    """The seed that is best on validation, or the lowest if there is no score."""
    tasks = [path.name for path in sorted((root / "models").glob("*"))] if root else []
    policies = {each: trained_policies(root, each) for each in tasks if task in (None, each)}
    owners = [each for each in policies if agent in policies[each]]
    if not (root and owners):
        names = dict.fromkeys(name for own in policies.values() for name in own)
        hint = suggestion(agent, names) if names else "Type `rlyard run` in a workspace first."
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
            return root / TaskPaths(owners[0]).policy(agent, best)
    return policies[owners[0]][agent]
