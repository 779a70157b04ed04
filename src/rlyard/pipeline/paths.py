"""Where stages put things, relative to the workspace. dvc.yaml names the same paths."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from rlyard.system import locations

SETTINGS = Path("data/_settings")  # No task's name starts with an underscore.
STARTS = SETTINGS / "_starts"  # A copy of each policy that a learner starts from, by its hash.
STATE = Path(".rlyard")
LOGS, RESUME = STATE / "logs", STATE / "resume"
FORCED, EARLIER_PARAMS = STATE / "forced", STATE / "earlier-params"
EARLIER_FILES = STATE / "earlier-files"  # What an upgrade has replaced.
STUDIES, SCORES = STATE / "studies.db", STATE / "scores"
LOADED = "_loaded"  # Stages list their records among their outputs, in folders of this name.
REPORTS = Path("reports")
LEADERBOARD = REPORTS / "leaderboard.json"
DIAGNOSIS = REPORTS / "diagnosis.json"
PAGE = REPORTS / "report.html"
LIBRARY = Path("src/rlyard")


@dataclass(frozen=True)
class TaskPaths:
    task: str

    @property
    def prepared(self) -> Path:
        return Path("data", self.task, "prepared")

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

    @property
    def film(self) -> Path:
        """Return the folder of the chosen controller's film. It is empty if there is none."""
        return Path("results", self.task, "film")

    @property
    def red(self) -> Path:
        """Return the folder of the red that was trained against the chosen controller."""
        return Path("results", self.task, "red")

    def policy(self, folder: str, seed: int | None = None) -> Path:
        return self._of("models", folder, seed)

    def training(self, folder: str, seed: int | None = None) -> Path:
        """Return the file of what a policy cost. It is kept apart, since timings vary by run."""
        return self._of("results", folder, seed) / "training.json"

    def levels(self, folder: str, seed: int | None = None) -> Path:
        """Return the folder of the improving policies of a learner that can teach."""
        return Path("data", self.task, "teachers", folder, "" if seed is None else f"seed-{seed}")

    def _of(self, top: str, folder: str, seed: int | None) -> Path:
        return Path(top, self.task, folder, "" if seed is None else f"seed-{seed}")


def file_of(key: str) -> Path:
    """Return the file that a key of a stage's `code` names.

    A key in src/rlyard names a file of the running package. Any other is a path in the workspace.
    """
    inside = key.removeprefix(f"{LIBRARY}/")
    return Path(key) if inside == key else locations.PACKAGE / inside


def is_in_models(path: Path, task: str) -> bool:
    """Return whether a path is in the task's folder of models/, which stages rewrite."""
    return path.resolve().is_relative_to(Path("models", task).resolve())


def was_skipped(output: Path) -> bool:
    """Return whether an output is the empty folder or file of a stage that had nothing to do."""
    if output.is_dir():
        return not any(output.iterdir())
    return output.is_file() and not output.stat().st_size
