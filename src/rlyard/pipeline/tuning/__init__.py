"""`rlyard tune`: searching a learner's settings."""
