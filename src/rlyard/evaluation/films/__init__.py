"""Filming an episode, for `rlyard watch` and for the report."""
