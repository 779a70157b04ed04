"""Thirty nights of the unattended loop on a growing meter file, with all that can go wrong.

    python benchmarks/nights.py FOLDER [--nights 30]

Each night is a run of `rlyard serve`'s deployment, with an MLflow server, a DVC remote, a bare git
remote and a webhook. A made-up home's file gains a day each night: through the remotes in the first
half, and by appending in the second. Among the nights are a bad file, a dead tracker, a kill, a new
tariff that the champion is wrong for, a rollback, its release and a clean-up. `--nights 10` has
them all too.

It fails if a wrong champion is served, a notice is missing or needless, a run touches the user's
branch or index, a version can't be restored exactly, or a night's overhead grows.
"""

from __future__ import annotations

import contextlib
import logging
import os
import signal
import statistics
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from figures import Figures, Reference, checking, new_parser
from nights_checks import (
    CLEARLY_WORSE,
    Files,
    files_of,
    play_champion,
    restoring_faults,
    stale_stages,
)
from nights_servers import Schedule, mlflow_server

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))
from made_up_sites import write_home
from webhook import webhook

from rlyard.pipeline.dvc.repository import open_repo
from rlyard.pipeline.params.file import ParamsEdit
from rlyard.pipeline.paths import LOGS
from rlyard.pipeline.workspace import create_workspace
from rlyard.system.cores import limit_threads
from rlyard.system.files import folder_bytes, read_json
from rlyard.system.privacy import turn_off_analytics

BAD_NIGHTS = BAD_FILE, DEAD_TRACKER, KILL = "bad file", "dead tracker", "kill"
NEW_TARIFF, ROLLBACK, RELEASE, CLEAN_UP = "new tariff", "rollback", "release", "clean-up"
EVENTS = (*BAD_NIGHTS, NEW_TARIFF, ROLLBACK, RELEASE, CLEAN_UP)
LARGEST_GROWTH = 1.25  # Of the late nights' overhead over the early nights'.
FIRST_DAYS, METER, MODEL = 56, "inputs/home.csv", "home-site"
BATTERY = {"capacity": 6, "power": 3}
CHEAP_NIGHTS = {"00:00": 0.10, "06:00": 0.30}
DEAR_NIGHTS = {"00:00": 0.45, "06:00": 0.30, "10:00": 0.05, "16:00": 0.30}
PARAMS = {
    "seeds": [0],
    "site.data": METER,
    "site.battery": BATTERY,
    "site.import_price": CHEAP_NIGHTS,
    "tune_rules.generations": 10,
    "tune_rules.population": 16,
    "fit_mpc.enabled": False,
    "train_apg.enabled": False,
    "solve_oracle.enabled": False,
    "nightly.name": "home",
    "nightly.dvc_remote": "storage",
    "nightly.git_remote": "origin",
    "nightly.notify": ["custom-webhook/team"],
}


@dataclass
class Night:
    number: int
    event: str
    state: str
    champion: int | None
    cost: float
    baseline: float
    stage_seconds: float
    overhead_seconds: float
    megabytes: float


def events_by_night(nights: int) -> dict[int, str]:
    """Spread the events over the middle, which leaves a sixth at each end to compare overheads."""
    margin = max(nights // 6, 1)
    places = np.linspace(margin + 2, nights - margin, len(EVENTS)).round().astype(int)
    return dict(zip(places.tolist(), EVENTS, strict=True))


def git(folder: Path, *arguments: str) -> str:
    identity = ["-c", "user.name=Benchmark", "-c", "user.email=benchmark@localhost"]
    command = ["git", "--no-optional-locks", *identity, *arguments]
    return subprocess.run(command, cwd=folder, check=True, capture_output=True, text=True).stdout


class Team:
    """This plays the people and the meter, and notes each fault of the loop in `faults`."""

    def __init__(self, folder: Path, nights: int, notices: list[dict[str, str]]) -> None:
        self.folder, self.nights, self.notices = folder, nights, notices
        self.root, self.origin, self.meter = (folder / n for n in ("home", "origin.git", "meter"))
        self.faults: list[str] = []
        self.versions: dict[int, Files] = {}  # What each version's night had.
        self._champions: list[int] = []
        self._held: int | None = None
        self._tariff = CHEAP_NIGHTS
        whole = write_home(folder / "whole.csv", FIRST_DAYS + nights)
        self._rows = Path(whole).read_text().splitlines(keepends=True)
        self._make_repositories()
        self.tracker, self.schedule = mlflow_server(folder / "mlflow"), Schedule(self.root)

    def _make_repositories(self) -> None:
        create_workspace(self.root, "site")
        (self.root / METER).write_text(self._meter_text(0))
        ParamsEdit(self.root, PARAMS).write()
        with open_repo(self.root) as repo:
            with repo.config.edit() as config:
                config["remote"]["storage"] = {"url": str(self.folder / "storage")}
            repo.add(METER)
        git(self.root, "add", ".")
        git(self.root, "commit", "-m", "Describe the home")
        git(self.folder, "clone", "--bare", str(self.root), str(self.origin))
        git(self.root, "remote", "add", "origin", str(self.origin))
        git(self.folder, "clone", str(self.origin), str(self.meter))

    def _meter_text(self, night: int) -> str:
        return "".join(self._rows[: 1 + 24 * (FIRST_DAYS + night)])

    def _send_readings(self, night: int, is_bad: bool) -> None:
        text = self._meter_text(night)
        if is_bad:  # The meter's portal has sent its error page in place of the export.
            text = "<html><body>Service unavailable</body></html>\n"
        if night > self.nights // 2:
            with (self.root / METER).open("a") as file:
                file.write(text.removeprefix(self._meter_text(night - 1)))
            return
        (self.meter / METER).write_text(text)
        with open_repo(self.meter) as repo:
            repo.add(METER)
            repo.push(f"{METER}.dvc", remote="storage")
        git(self.meter, "commit", "-am", f"Add the readings of night {night}")
        git(self.meter, "push")

    def _type(self, *arguments: str) -> None:
        command = [sys.executable, "-m", "rlyard", *arguments]
        done = subprocess.run(command, cwd=self.root, capture_output=True, text=True)
        if done.returncode:
            self.faults.append(f"`rlyard {' '.join(arguments)}` failed: {done.stderr.strip()}")

    def _prepare(self, night: int, event: str) -> None:
        self._send_readings(night, is_bad=event == BAD_FILE)
        (self.root / "controllers/draft.py").write_text(f"NIGHT = {night}\n")  # Never committed.
        ParamsEdit(self.root, {"nightly.keep_days": 0 if event == CLEAN_UP else None}).write()
        if event == DEAD_TRACKER:
            self.tracker.stop()
        elif event == NEW_TARIFF:
            self._tariff = DEAR_NIGHTS
            ParamsEdit(self.root, {"site.import_price": DEAR_NIGHTS}).write()
            git(self.root, "commit", "-m", "Change the tariff", "params.yaml")
        elif event == ROLLBACK:  # The first champion is wrong for the new tariff, yet must stay.
            self._held = self._champions[0]
            self._type("champion", "rollback", str(self._held))
            self._champions.append(self._held)
        elif event == RELEASE:
            self._held = None
            self._type("champion", "release")

    def play(self, night: int, event: str) -> Night:
        self._prepare(night, event)
        users_work = [git(self.root, "rev-parse", "HEAD"), git(self.root, "ls-files", "--stage")]
        size, began, cpu_before = self._megabytes(), time.time(), self._cpu_seconds()
        self.notices.clear()

        def is_training() -> bool:
            log = self.root / LOGS / "tune_rules@site.log"
            return log.stat().st_mtime > began

        state = self.schedule.run(is_training if event == KILL else None)
        cpu = self._cpu_seconds() - cpu_before
        usages = (f for f in (self.root / LOGS).glob("*/usage.json") if f.stat().st_mtime > began)
        in_stages = sum(read_json(file)["cpu_seconds"] for file in usages)
        if event == DEAD_TRACKER:
            self.tracker.start()

        def expect(condition: object, fault: str) -> None:
            if not condition:
                self.faults.append(f"Night {night}: {fault}")
                print(self.faults[-1], file=sys.stderr, flush=True)

        is_bad = event in BAD_NIGHTS
        expect(state.is_completed() != is_bad, f"the run ended as {state.name}: {state.message}")
        now = [git(self.root, "rev-parse", "HEAD"), git(self.root, "ls-files", "--stage")]
        expect(now == users_work, "the run changed the user's branch or index.")
        if not is_bad:
            used = (self.root / METER).read_text()
            expect(used == self._meter_text(night), "the run didn't take in the new readings.")
            expect(not stale_stages(self.root), "stages are stale after the run.")
        if event == CLEAN_UP:
            expect(self._megabytes() < size, "the clean-up freed less than one night adds.")
        champion, cost, baseline = self._check_champion(night, event, expect)
        self._check_notices(champion, is_bad, expect)
        self._champions += [champion] if champion else []
        times = (in_stages, cpu - in_stages)
        return Night(night, event, state.name, champion, cost, baseline, *times, self._megabytes())

    def _check_champion(self, night: int, event: str, expect: Any) -> tuple[Any, float, float]:
        from mlflow import MlflowClient

        client = MlflowClient()
        numbers = {int(each.version) for each in client.search_model_versions(f"name='{MODEL}'")}
        expect(numbers >= self.versions.keys(), "a version is gone.")
        new = numbers - self.versions.keys()
        expect(not (new and event in BAD_NIGHTS), "a version was registered.")
        self.versions |= dict.fromkeys(new, files_of(self.root))

        # The workspace's own file may be the bad one.
        (data := self.folder / "tonight.csv").write_text(self._meter_text(night))
        site = {"data": str(data), "battery": BATTERY, "import_price": self._tariff}
        try:
            champion = int(client.get_model_version_by_alias(MODEL, "champion").version)
            cost, baseline = play_champion(MODEL, site)
        except Exception as error:
            expect(False, f"the champion can't be served: {error}")
            return None, np.nan, np.nan
        if event in BAD_NIGHTS:
            expect([champion] == self._champions[-1:], "the champion changed.")
        if self._held:
            expect(champion == self._held, "the run undid the rollback.")
            expect(cost > CLEARLY_WORSE * baseline, "the rollback tests nothing: it is harmless.")
        else:
            worse = f"the champion costs {cost:.3f} a day, and the baseline {baseline:.3f}."
            expect(cost <= CLEARLY_WORSE * baseline, worse)
        if event in (NEW_TARIFF, RELEASE):
            expect([champion] != self._champions[-1:], "the champion didn't change.")
        return champion, cost, baseline

    def _check_notices(self, champion: int | None, is_bad: bool, expect: Any) -> None:
        wanted = ["a run failed"] * is_bad
        wanted += ["there is a new champion"] * ([champion] != self._champions[-1:])
        deadline = time.monotonic() + 120  # A killed run's notice comes from a watcher.
        while len(self.notices) < len(wanted) and time.monotonic() < deadline:
            time.sleep(1)
        got = [notice["subject"].rpartition(": ")[2] for notice in self.notices]
        expect(got == wanted, f"the notices were {got}, and should be {wanted}.")

    def _cpu_seconds(self) -> float:
        return self.schedule.cpu_seconds() + self.tracker.cpu_seconds()

    def _megabytes(self) -> float:
        """Return the size of DVC's cache and of MLflow's artifacts."""
        folders = (self.root / ".dvc/cache", self.folder / "mlflow/files")
        return sum(map(folder_bytes, folders)) / 1e6

    def restore_versions(self) -> None:
        """Restore each version from the remotes alone, and then from the workspace alone."""
        scratch = self.folder / "restored"
        self.faults += restoring_faults(MODEL, self.versions, self.origin, scratch)
        for remote in (self.origin, self.folder / "storage"):
            remote.rename(remote.with_name(f"away-{remote.name}"))
        self.faults += restoring_faults(MODEL, self.versions, self.root, scratch)


def print_night(night: Night) -> None:
    cells = [night.number, night.event, night.state, night.champion]
    cells += [f"{night.cost:.3f}", f"{night.baseline:.3f}", f"{night.stage_seconds:.1f}"]
    cells += [f"{night.overhead_seconds:.1f}", f"{night.megabytes:.1f}"]
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def play_nights(folder: Path, count: int, figures: Figures) -> None:
    events, nights = events_by_night(count), []
    with webhook() as (address, notices), contextlib.ExitStack() as stack:
        team = Team(folder, count, notices)
        for server in (team.tracker, team.schedule):
            stack.callback(server.stop)
            server.start()
        team.schedule.connect(address)
        print("| Night | Event | Run | Champion | Its cost | Baseline | Stages | Overhead | MB |")
        print("|---" * 9 + "|")
        for number in range(1, count + 1):
            nights.append(team.play(number, events.get(number, "")))
            print_night(nights[-1])
        team.restore_versions()

    # The first night also compiles the simulator, and creates the registry's model.
    ends = (nights[1 : min(events) - 1], nights[max(events) :])
    early, late = (statistics.median(night.overhead_seconds for night in end) for end in ends)
    figures.note(f"{count}/versions", len(team.versions))
    figures.cost(f"{count}/early_overhead", early)
    figures.cost(f"{count}/late_overhead", late, Reference("the early nights", early))
    figures.require(late <= LARGEST_GROWTH * early, "A night's overhead has grown.")
    where = f"The workspace and the servers' logs are in {folder}."
    figures.require(not team.faults, "\n".join([*team.faults, where]))


def main() -> None:
    parser = new_parser(__doc__)
    parser.add_argument("folder", type=Path, help="a new folder")
    parser.add_argument("--nights", type=int, default=30)
    arguments = parser.parse_args()
    folder, count = arguments.folder.resolve(), arguments.nights
    if count < len(EVENTS) + 3 or folder.exists():
        parser.error(f"Give a new folder, and at least {len(EVENTS) + 3} nights.")
    folder.mkdir(parents=True)
    for name in [name for name in os.environ if name.startswith(("MLFLOW_", "PREFECT_"))]:
        del os.environ[name]  # Nothing here may reach a server of yours.
    os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    os.environ["MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR"] = "false"
    turn_off_analytics()
    limit_threads(1)
    logging.disable(logging.WARNING)  # DVC and the meter reader would print between the rows.
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that the servers are stopped.

    with checking(__file__, arguments.publish) as figures:
        play_nights(folder, count, figures)


if __name__ == "__main__":
    main()
