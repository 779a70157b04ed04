"""Run this after changing a file that `rlyard init` makes, for `rlyard upgrade` to know it."""

import json

from rlyard.migrations.old_scripts import KNOWN_FILES
from rlyard.migrations.plan import fingerprint, template_files

if __name__ == "__main__":
    known = json.loads(KNOWN_FILES.read_text())
    for name, file in template_files().items():
        known.setdefault(name, {})[fingerprint(file)] = file.read_text()
    KNOWN_FILES.write_text(json.dumps(dict(sorted(known.items())), indent=1) + "\n")
