"""A script that tries a policy in a new process, and lists the code that playing it loaded.

Its arguments are the policy's folder, the task's description, and the JSON file to write.
"""

from __future__ import annotations

import sys
from pathlib import Path

from rlyard.serving.player import Player
from rlyard.system.errors import exit_on_user_error
from rlyard.system.files import write_json
from rlyard.system.plugins import local_source


def own_files() -> dict[str, str]:
    """Return the source file of each loaded module of rlyard or of the user's, by its name."""
    tops = {name.partition(".")[0] for name in sys.modules}
    local = {top: local_source(top) for top in tops}
    found = {}
    for name, module in list(sys.modules.items()):
        top, file = name.partition(".")[0], str(getattr(module, "__dict__", {}).get("__file__"))
        place = local[top]
        if file.endswith(".py") and (
            top == "rlyard" or (place and Path(file).is_relative_to(place))
        ):
            found[name] = file
    return found


if __name__ == "__main__":
    policy, task, result = map(Path, sys.argv[1:])
    with exit_on_user_error():
        Player(policy, task).warm_up()
    write_json(result, {"files": own_files(), "modules": sorted(sys.modules)})
