"""Stochastic model-predictive control: forecast, plan a day ahead, and take the first step.

Each task has its own forecasts and solver, in a subfolder.
"""

from rlyard.agents.mpc.district import DistrictMPC
from rlyard.agents.mpc.site import SiteMPC

ALGORITHMS = (DistrictMPC().with_variants(SiteMPC()),)
