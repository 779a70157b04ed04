"""Run this after changing a file that `rlyard init` makes, for `rlyard upgrade` to know it."""

import json

from rlyard.compat.upgrade import KNOWN_FILES, fingerprint, template_files

if __name__ == "__main__":
    known = json.loads(KNOWN_FILES.read_text())
    for name, file in template_files().items():
        known[name] = list(dict.fromkeys([*known.get(name, []), fingerprint(file)]))
    lines = (f"  {json.dumps(name)}: {json.dumps(known[name])}" for name in sorted(known))
    KNOWN_FILES.write_text("{\n" + ",\n".join(lines) + "\n}\n")
