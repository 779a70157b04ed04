"""Multi-agent PPO on RLlib. Its policies act without Ray."""

import warnings

from rlyard.system.triton_first import load_triton_first

load_triton_first()
# RLlib imports dm_control where that is installed, which then looks for a screen.
warnings.filterwarnings("ignore", ".*The DISPLAY environment variable is missing", module="glfw")
