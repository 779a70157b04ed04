"""Score every controller on every split. One whose scores are kept is not played again.

Reads: data/TASK/prepared/, models/TASK/ and controllers/
Writes: results/TASK/evaluation.json and results/TASK/amounts.json
"""

from rlyard.stages.entry import main

main("evaluate")
