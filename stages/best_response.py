"""Train a new opponent against one final player of the game, to see how exploitable it is.

Reads: models/TASK/marl/
Writes: results/TASK/best_response/
"""

from rlyard.stages.entry import main

main("best_response")
