import os
import sys

import pytest
from hypothesis import HealthCheck, settings

from rlyard.system.cores import limit_threads
from rlyard.system.memory import make_full_collections_rarer
from rlyard.system.privacy import turn_off_analytics

turn_off_analytics()
limit_threads(1)
make_full_collections_rarer()
for name in ("MLFLOW_TRACKING_URI", "PREFECT_API_URL"):  # Tests never write to a user's servers.
    os.environ.pop(name, None)

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=60,
    suppress_health_check=[HealthCheck.too_slow, HealthCheck.function_scoped_fixture],
)
settings.load_profile("seeded")

# The groups that take longest, which start first so that both cores are busy until the end.
LONGEST_GROUPS = ("smoke", "ray", "test_tf_agents", "pipeline", "own", "plugins", "own data")


def pytest_configure(config):
    config.option.loadscopereorder = False  # xdist would start with the groups of most tests.


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    """Under xdist, keep a file's tests in one process, so that its fixtures are made only once."""
    if not hasattr(config, "workerinput"):
        return
    for item in items:
        if not item.get_closest_marker("xdist_group"):
            item.add_marker(pytest.mark.xdist_group(item.path.stem))
    places = {group: place for place, group in enumerate(LONGEST_GROUPS)}
    items.sort(key=lambda item: places.get(_group_of(item), len(places)))


def _group_of(item):
    return item.get_closest_marker("xdist_group").args[0]


@pytest.fixture(scope="module", autouse=True)
def forget_made_up_modules(tmp_path_factory):
    """Unload what a file's tests wrote and imported, since other files use the same names."""
    yield
    made_here = str(tmp_path_factory.getbasetemp())
    for name, module in list(sys.modules.items()):
        if str(getattr(module, "__dict__", {}).get("__file__")).startswith(made_here):
            del sys.modules[name]


@pytest.fixture
def schema(tmp_path):
    """The schema of a made-up district of three unlike buildings over four days."""
    from made_up import write_district

    return write_district(tmp_path / "district")
