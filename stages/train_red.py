"""Train a red against the chosen defender, on a task of defence, and report the harm that it does.

Reads: data/TASK/prepared/, results/TASK/evaluation.json and models/TASK/
Writes: results/TASK/red/
"""

from rlyard.stages.entry import main

main("train_red")
