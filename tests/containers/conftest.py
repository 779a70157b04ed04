"""These tests need a Docker engine. `make test-containers` runs them, and nothing else does."""

import os
import re
import sys
from pathlib import Path

import pytest

sys.path.append(str(Path(__file__).parent))

import images
from engine import CHECKOUT, copy_checkout
from stack import Stack, removed_afterwards

# The shell's variables come before those of .env, and may name the user's own stack or workspace.
_COMPOSE_READS = re.findall(r"\$\{(\w+)", (CHECKOUT / "compose.yaml").read_text())
for name in list(os.environ):
    if name in _COMPOSE_READS or name.startswith(("COMPOSE_", "MLFLOW_", "AWS_")):
        del os.environ[name]


def pytest_addoption(parser):
    parser.addoption("--keep-images", action="store_true", help="Leave them for the next run.")
    parser.addoption(
        "--official-bases",
        action="store_true",
        help="Pull NVIDIA's, Ubuntu's and PostgreSQL's images, in place of making bases here.",
    )


@pytest.fixture(scope="session")
def official_bases(request):
    return request.config.getoption("--official-bases")


@pytest.fixture(scope="session")
def build(request, official_bases, tmp_path_factory):
    """A function that builds a target of the Makefile, in the copy of the checkout `.source`."""

    def build(target):
        return images.make(build.source, target, official_bases)

    build.source = copy_checkout(tmp_path_factory.mktemp("source"))
    cached_before = images.cache_entries()
    try:
        if not official_bases:
            images.make_bases()
        yield build
    finally:
        if not request.config.getoption("--keep-images"):
            images.remove(cached_before)


@pytest.fixture(scope="session")
def servers_image(build):
    build("image-servers")
    return f"{images.PREFIX}:servers"


@pytest.fixture(scope="session")
def image(build):
    build("image")
    return f"{images.PREFIX}:gpu"


@pytest.fixture(scope="module")
def stack(servers_image, official_bases, tmp_path_factory):
    """The stack of a new checkout, which has not been started."""
    root = copy_checkout(tmp_path_factory.mktemp("stack") / "checkout")
    with removed_afterwards(Stack(root, official_bases)) as stack:
        yield stack
