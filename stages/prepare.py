"""Fetch and check a task's data, and store its three splits and its logs.

Reads: the task's block of params.yaml, and the files that it names
Writes: data/TASK/prepared/ and data/TASK/logs/
"""

from rlyard.stages.entry import main

main("prepare")
