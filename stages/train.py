"""Train one learner of any algorithm, on one task with one seed.

Reads: data/TASK/prepared/, and data/TASK/offline/ if the learner needs data
Writes: models/TASK/LEARNER/ and results/TASK/LEARNER/
"""

from rlyard.stages.entry import main

main("train")
