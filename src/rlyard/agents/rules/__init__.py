"""Controllers that follow a rule: the baselines, and the teachers that `collect` records."""
