"""Analytic policy gradients: a policy trained by backpropagation through the simulator.

Each task has its own network and simulator, in a subfolder. They share the optimiser step.
"""

from rlyard.agents.apg.district import DistrictAPG
from rlyard.agents.apg.heat import HeatAPG
from rlyard.agents.apg.site import SiteAPG

ALGORITHMS = (DistrictAPG().with_variants(SiteAPG(), HeatAPG()),)
