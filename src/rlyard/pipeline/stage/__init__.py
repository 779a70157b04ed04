"""One stage's process: its lifecycle, supervision, resuming, and running on a cluster."""
