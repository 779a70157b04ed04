import os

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


@pytest.fixture
def schema(tmp_path):
    """The schema of a made-up district of three unlike buildings over four days."""
    from made_up import write_district

    return write_district(tmp_path / "district")
