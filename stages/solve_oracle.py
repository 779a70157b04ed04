"""Plan each split's actions with perfect foresight, and bound its score, if the task can.

Reads: data/TASK/prepared/
Writes: models/TASK/oracle/ and results/TASK/oracle/
"""

from rlyard.stages.entry import main

main("solve_oracle")
