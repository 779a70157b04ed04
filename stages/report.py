"""Rank the controllers: the leaderboard, the report's page, and DVC's metrics and plots.

Reads: results/
Writes: reports/
"""

from rlyard.stages.entry import main

main("report")
