"""Building the images on bases that are made here, and removing all that a build leaves."""

import json
import os
import subprocess
import tempfile
from pathlib import Path

from commands import call
from engine import OWNER, docker

PREFIX = "rlyard-test"
BASE, POSTGRES = f"{PREFIX}:base", f"{PREFIX}:postgres"


def make_bases():
    """Make a plain Debian, and one with PostgreSQL, from Debian's packages alone."""
    if not docker("images", "--quiet", BASE):
        with tempfile.TemporaryDirectory() as folder:
            call(folder, "debootstrap", "--variant=minbase", "bookworm", "debian")
            call(folder, "sh", "-c", "rm debian/var/cache/apt/archives/*.deb")
            call(folder, "sh", "-c", f"tar -C debian -c . | docker import - {BASE}")
    recipe = Path(__file__).with_name("postgres")
    docker("buildx", "build", "--build-arg", f"BASE={BASE}", "--tag", POSTGRES, recipe)


def make(source, target, official_bases=False):
    """Type `make image` or `make image-servers`, and return what the build printed."""
    values = {"UID": OWNER[0], "GID": OWNER[1]}
    values |= {} if official_bases else {"BASE": BASE, "SERVERS_BASE": BASE}
    options = [f"--build-arg {name}={value}" for name, value in values.items()]
    if bundle := os.environ.get("SSL_CERT_FILE"):
        options.append(f"--secret id=certificates,src={bundle}")
    options.append(f"--progress plain --label {PREFIX}")
    return call(source, "make", target, f"RLYARD_IMAGE={PREFIX}", f"ARGS={' '.join(options)}")


def cache_entries():
    printed = subprocess.check_output(["docker", "buildx", "du", "--format", "json"], text=True)
    return {json.loads(line)["ID"] for line in printed.splitlines()}


def remove(cached_before):
    """Remove the tests' images, and the entries that their builds added to the engine's cache."""
    for name in docker("images", "--format", "{{.Repository}}:{{.Tag}}", PREFIX).split():
        docker("image", "rm", name)
    docker("image", "prune", "--force", "--filter", f"label={PREFIX}")
    if added := cache_entries() - cached_before:
        docker("buildx", "prune", "--all", "--force", "--filter", f"id~={'|'.join(added)}")
    assert not docker("images", "--quiet", PREFIX) and cache_entries() <= cached_before
