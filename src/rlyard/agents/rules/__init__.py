"""Controllers that follow a rule: the baselines, and the teachers that `collect` records.

Each task has its own tuned rule, in a subfolder.
"""

from rlyard.agents.rules.cage2 import Restore, Sleep
from rlyard.agents.rules.district import Hourly
from rlyard.agents.rules.heat import PlainThermostat, TunedThermostat
from rlyard.agents.rules.simple import Greedy, Idle, Random
from rlyard.agents.rules.site import ChargeTargets, NoBattery, SelfConsumption

ALGORITHMS = (
    Idle(),
    Greedy(),
    Random(),
    Hourly().with_variants(ChargeTargets(), TunedThermostat()),
    NoBattery(),
    SelfConsumption(),
    PlainThermostat(),
    Sleep(),
    Restore(),
)
