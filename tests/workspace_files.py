"""Run this after changing a file that `rlyard init` makes, for `rlyard upgrade` to know it."""

import hashlib
import json
import subprocess

from rlyard.compat.upgrade import KNOWN_FILES, fingerprint, template_files


def git(*arguments):
    return subprocess.run(["git", *arguments], cwd=KNOWN_FILES.parent, capture_output=True).stdout


def committed_versions(name):
    """Returns each text that the file has had, by fingerprint."""
    commits = git("log", "--format=%H", "--", f":/{name}").decode().split()
    contents = (git("show", f"{commit}:{name}") for commit in commits)
    return {hashlib.sha256(each).hexdigest()[:16]: each.decode() for each in contents}


if __name__ == "__main__":
    known = json.loads(KNOWN_FILES.read_text())
    for name, versions in known.items():
        if isinstance(versions, list):  # The file is from a commit that kept only fingerprints.
            committed = committed_versions(name)
            known[name] = {key: committed[key] for key in versions if key in committed}
    for name, file in template_files().items():
        known.setdefault(name, {})[fingerprint(file)] = file.read_text()
    KNOWN_FILES.write_text(json.dumps(dict(sorted(known.items())), indent=1) + "\n")
