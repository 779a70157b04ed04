"""Modules that `real_worker.py` imports in a side environment, where there is no rlyard."""
