"""Time and memory to read meter files of 5-minute rows, for one year and for ten.

    python benchmarks/meter_scale.py DIR

The files are the tests' made-up home, in each layout. It fails if ten times the rows take over 12
times as long, or as much memory.
"""

from __future__ import annotations

import os
import subprocess
import sys
from pathlib import Path

from figures import checking, new_parser

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))
import meter_layouts as layouts

MOST_GROWTH = 12
WRITE = (
    "import sys, pathlib, meter_layouts as layouts\n"
    "folder, name, zone, days = sys.argv[1:]\n"
    "home = layouts.Home(minutes=5, first_day='2015-01-01', zone=zone, days=int(days))\n"
    "layouts.write(pathlib.Path(folder), getattr(layouts, name), home)"
)
NAMES = ("import_and_export", "rows_by_direction", "history_of_changes", "day_rows", "nem12")


def measure(folder: Path, name: str, days: int) -> tuple[float, float]:
    """Return the CPU seconds and the megabytes that reading the file takes."""
    folder.mkdir(parents=True, exist_ok=True)
    zone = "Australia/Brisbane" if name == "nem12" else "Europe/Brussels"
    # Another process writes it, since a child's peak memory starts at its parent's.
    writer = [sys.executable, "-c", WRITE, str(folder.resolve()), name, zone, str(days)]
    subprocess.run(writer, cwd=Path(layouts.__file__).parent, check=True)
    (path,) = folder.iterdir()
    command = [sys.executable, "-m", "rlyard", "data", "meters", str(path), "--json"]
    child = subprocess.Popen([*command, "-S", f"timezone={zone}"], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    if status:
        sys.exit(f"{path} was not read.")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def main() -> None:
    parser = new_parser(__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("layouts", nargs="*", default=[*NAMES, "green_button_xml"])
    arguments = parser.parse_args()
    with checking(__file__, arguments.publish) as figures:
        for name in arguments.layouts:
            lengths = {"x1": 365, "x10": 3652}
            sizes = {key: measure(arguments.folder / name, name, n) for key, n in lengths.items()}
            figures.growth(name, sizes, MOST_GROWTH)


if __name__ == "__main__":
    main()
