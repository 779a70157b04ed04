"""Play each learned player against scripted, random and other learned ones.

Reads: data/TASK/marl/ and models/TASK/marl/
Writes: results/TASK/cross_play/
"""

from rlyard.stages.entry import main

main("cross_play")
