"""Train a multi-agent task: a team on RLlib, a game on TF-Agents, and your own on either.

Reads: data/TASK/marl/
Writes: models/TASK/marl/ and results/TASK/marl/
"""

from rlyard.stages.entry import main

main("train_marl")
