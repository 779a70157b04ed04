"""Record the mix of behaviour policies on the training split, and add the user's logs.

Reads: data/TASK/prepared/, data/TASK/logs/ and the teachers' policies
Writes: data/TASK/offline/ and results/TASK/collect.json
"""

from rlyard.stages.entry import main

main("collect")
