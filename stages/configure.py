"""Check params.yaml, and write each later stage's settings to a file of its own.

Reads: params.yaml
Writes: data/_settings/
"""

from rlyard.stages.entry import main

main("configure")
