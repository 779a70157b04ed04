"""Hash the teachers that collect.mix names, so that no other learner makes `collect` stale.

Reads: data/TASK/teachers/
Writes: data/TASK/teachers.json
"""

from rlyard.stages.entry import main

main("select_teachers")
