"""Check a multi-agent task, and store all that training on it depends on.

Reads: the task's block of params.yaml, and the files that it names
Writes: data/TASK/marl/
"""

from rlyard.stages.entry import main

main("prepare_marl")
